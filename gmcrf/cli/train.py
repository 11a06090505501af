"""The command that fits a model."""

import os
import time
from typing import Any

import click

from gmcrf.cli import options

COUNT, PENALTY = click.IntRange(1), click.FloatRange(0)


@click.command()
@click.argument("data")
@click.option("-o", "--output", required=True, metavar="MODEL", help="The model file to write.")
@click.option("--task", type=click.Choice(["tag", "nodes", "functions", "roles"]), default="tag", help="[default: tag]")
@click.option("--template", metavar="FILE", help="CRF++ or Wapiti templates, instead of the built-in features.")
@click.option(
    "--structure", metavar="NAME", help="chain or skip; for trees: independent, parent-child, siblings or triangles."
)
@click.option(
    "--objective", type=click.Choice(["likelihood", "piecewise", "pseudolikelihood"]), help="[default: likelihood]"
)
@click.option("--emitter", type=click.Choice(["bilstm"]), help="A network in place of the built-in features.")
@click.option("--vectors", metavar="PATH", help="Word vectors to add: word2vec or GloVe text, or a folder.")
@click.option(
    "--label", metavar="COLUMN", help="Such as 1, UPOS+FEATS or an XML attribute.  [default: the last, or UPOS]"
)
@click.option("--inputs", metavar="COLUMNS", help="Such as 0,1 or FORM,LEMMA.  [default: the others, or FORM]")
@click.option("--c1", type=PENALTY, metavar="X", help="The L1 penalty.  [default: 0.02; 0 with --template]")
@click.option("--c2", type=PENALTY, metavar="X", help="The L2 penalty.  [default: 0.15; 1 with --template]")
@click.option("--pairs", type=click.Choice(["seen", "all"]), help="Which (feature, label) pairs get weights.")
@click.option("--min-count", type=COUNT, metavar="N", help="Drop features that occur less often.")
@click.option("--scheme", metavar="NAME", help="auto, plain, IOB2, ...  [default: auto; plain with --template]")
@click.option("--trainer", metavar="NAME", help="lbfgs, sgd, adagrad, perceptron, passive-aggressive or arow.")
@click.option("--seed", "random_state", type=click.IntRange(0), metavar="N", help="[default: 0]")
@click.option("--checkpoint", metavar="FILE", help="Keep the state of training here, and resume from it.")
@click.option("--max-iter", type=COUNT, metavar="N", help="[default: the trainer's; 1000 for lbfgs]")
@click.option("--tol", type=PENALTY, metavar="X", help="Stop when ten iterations gain less than this fraction.")
@click.option("--dev", metavar="FILE", help="Development data, scored at each iteration.")
@click.option("--patience", type=COUNT, metavar="N", help="Stop N iterations after the best dev score, and keep it.")
@click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
@options.labels
@options.file_format
@options.encoding
@options.threads
@options.as_json
def train(
    data: str,
    output: str,
    task: str,
    structure: str | None,
    template: str | None,
    emitter: str | None,
    vectors: str | None,
    label: str | None,
    inputs: str | None,
    dev: str | None,
    quiet: bool,
    labels: str | None,
    format: str | None,
    encoding: str,
    threads: int | None,
    as_json: bool,
    **params: Any,
) -> None:
    """Train on DATA: columns, CoNLL-U, an annotation tool's export, or text with inline tags.

    Ctrl-C saves the best weights so far.
    """
    from gmcrf.formats.files import check_writable
    from gmcrf.tasks.examples import Reading
    from gmcrf.tasks.recipes import fitted, task_named
    from gmcrf.tasks.tagging import tagger

    began = time.perf_counter()
    if params["patience"] and not dev:
        raise click.UsageError("--patience needs --dev")
    check_writable(output)
    for path in (data, template, vectors, dev):
        if path and os.path.exists(path) and os.path.exists(output) and os.path.samefile(path, output):
            raise click.ClickException(f"{output}: the model would overwrite an input")
    params = {name: value for name, value in params.items() if value is not None}
    params |= {"n_jobs": threads, "verbose": not quiet}
    if task == "tag":
        reading = Reading(format, encoding, inputs, label, labels, documents=structure == "skip")
        X, y = reading.examples(options.source(data))
        held_out = () if dev is None else reading.examples(dev, like=X)
        own = reading.templates(template, X, vectors=vectors, structure=structure == "skip", emitter=emitter)
        model = fitted(tagger(own, vectors, structure or "chain", emitter, **params), X, y, *held_out)
    else:
        options.refuse(
            f"--task {task}", template=template, vectors=vectors, inputs=inputs, labels=labels, format=format
        )
        options.refuse(f"--task {task}", emitter=emitter)
        recipe = task_named(task)
        params |= options.given_encoding(encoding)
        model = recipe.train(options.source(data), dev, structure=structure, label=label, **params)
    model.save(output)

    report = {key: value for key, value in model.report_.items() if key != "history"}
    if dev is not None:
        report["dev"] = model.history_[report["kept"]].get("dev")
    report |= {"converged": model.converged_, "seconds": time.perf_counter() - began}
    options.show(report if as_json else _sentence(report, output))
    if report["stop"] == "interrupted":
        raise SystemExit(130)


def _sentence(report: dict[str, Any], output: str) -> str:
    stop = {"early": "stopped early", "max_iter": "not converged", "stalled": "not converged"}
    dev = f", dev score {report['dev']:.4f}" if report.get("dev") is not None else ""
    return (
        f"{output}: {report['active']:,} of {report['weights']:,} weights active, "
        f"objective {report['objective']:.2f}{dev}; {stop.get(report['stop'], report['stop'])} "
        f"after {report['iterations']} iterations, {report['seconds']:.1f} s"
    )
