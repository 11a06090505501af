"""The command that fits a model."""

import time
from functools import partial
from typing import Any

import click

from gmcrf.cli import options
from gmcrf.errors import DataError

COUNT, PENALTY = click.IntRange(1), click.FloatRange(0)
PAIRS = ["seen", "all", "all-states", "all-transitions"]
OF_MODEL = ("template", "emitter", "vectors", "max_length", "candidates")
OF_TAGGING = (*OF_MODEL, "inputs", "labels", "unknown", "either", "format")


@click.command()
@click.argument("data", nargs=-1, required=True)
@click.option(
    "-o", "--output", required=True, metavar="MODEL", help="The model file to write, or - for standard output."
)
@click.option(
    "--task", type=click.Choice(["tag", "nodes", "functions", "roles", "parse"]), default="tag", help="[default: tag]"
)
@click.option("--template", metavar="FILE", help="CRF++ or Wapiti templates, instead of the built-in features.")
@click.option(
    "--structure",
    metavar="NAME",
    help="chain, skip or segments; for trees: independent, parent-child, siblings or triangles.",
)
@click.option("--max-length", type=COUNT, metavar="N", help="Of a segment.  [default: the longest in DATA]")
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
@click.option("--tune", is_flag=True, help="Search for the best c1 and c2, or for the one that is not given.")
@click.option("--pairs", type=click.Choice(PAIRS), help="Which (feature, label) pairs get weights.")
@click.option("--min-count", type=COUNT, metavar="N", help="Drop features that occur less often.")
@click.option("--candidates", type=COUNT, metavar="N", help="Limit words seen N times to the labels that they had.")
@click.option("--scheme", metavar="NAME", help="auto, plain, IOB2, ...  [default: auto; plain with --template]")
@click.option("--trainer", metavar="NAME", help="lbfgs, sgd, adagrad, perceptron, passive-aggressive, arow or adam.")
@click.option("--seed", "random_state", type=click.IntRange(0), metavar="N", help="[default: 0]")
@click.option("--checkpoint", metavar="FILE", help="Keep the state of training here, and resume from it.")
@click.option("--from", "earlier", metavar="MODEL", help="Go on from this model, and keep what it has learnt.")
@click.option("--scheduler", metavar="ADDRESS", help="Train on the workers of this Dask scheduler.")
@click.option("--memory", metavar="SIZE", help="The most that training may take, such as 4GB.  [default: all]")
@click.option("--max-iter", type=COUNT, metavar="N", help="[default: the trainer's; 1000 for lbfgs]")
@click.option("--tol", type=PENALTY, metavar="X", help="Stop when ten iterations gain less than this fraction.")
@click.option("--dev", metavar="FILE", help="Development data, scored at each iteration.")
@click.option("--patience", type=COUNT, metavar="N", help="Stop N iterations after the best dev score, and keep it.")
@click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
@options.labels
@options.unknown
@options.either
@options.file_format
@options.encoding
@options.threads
@options.as_json
def train(
    data: tuple[str, ...],
    output: str,
    task: str,
    dev: str | None,
    earlier: str | None,
    tune: bool,
    scheduler: str | None,
    quiet: bool,
    encoding: str,
    threads: int | None,
    as_json: bool,
    **params: Any,
) -> None:
    """Train on DATA: columns, CoNLL-U, an annotation tool's export, or text with inline tags.

    Several column or CoNLL-U files make one corpus. Ctrl-C saves the best weights so far, beside any earlier MODEL.
    """
    from gmcrf.cli import outputs
    from gmcrf.tasks.recipes import TASKS, fitted, task_named

    began = time.perf_counter()
    if params["patience"] and not dev:
        raise click.UsageError("--patience needs --dev")
    _check_outputs(output, params["checkpoint"], [*data, dev, params["template"], params["vectors"]], earlier)
    of_tagging = {name: params.pop(name) for name in OF_TAGGING}
    of_task = {name: params.pop(name) for name in ("structure", "label")}
    params = {name: value for name, value in params.items() if value is not None}
    params |= {"n_jobs": threads, "verbose": not quiet}
    fit = partial(fitted, client=scheduler, method="partial_fit" if earlier else "fit")
    if tune:
        options.refuse("--tune", **{"from": earlier})
        fit = partial(fit, method="tune", **{name: [params[name]] for name in ("c1", "c2") if name in params})
    if task == "tag":
        from gmcrf.tasks.training import train_tagger

        sources = list(map(options.source, data))
        own: dict[str, Any] = of_tagging | of_task | {"encoding": encoding, "earlier": earlier}
        model = train_tagger(sources, dev, fit, params, on_workers=scheduler is not None, **own)
    else:
        params |= {name: of_task.pop(name) for name in TASKS[task]}
        options.refuse(f"--task {task}", **of_tagging, **of_task, **{"from": earlier})
        if len(data) > 1:
            raise click.UsageError(f"--task {task} reads one file or folder")
        params |= options.given_encoding(encoding)
        model = task_named(task).train(options.source(data[0]), dev, fit=fit, **params)
    output = outputs.save_model(model, output)

    report = {key: value for key, value in model.report_.items() if key != "history"}
    if dev is not None:
        report["dev"] = model.history_[report["kept"]].get("dev")
    report |= {"converged": model.converged_, "seconds": time.perf_counter() - began, "model": output}
    outputs.finish_training(model, output, report if as_json else _sentence(report))


def _check_outputs(output: str, checkpoint: str | None, inputs: list[str | None], earlier: str | None) -> None:
    from gmcrf.cli import outputs
    from gmcrf.io.overwriting import CHECKPOINT, MODEL

    outputs.check(output, MODEL, *inputs)  # it may replace the earlier model, which it goes on from
    if checkpoint:
        if outputs.is_standard(checkpoint) or outputs.are_same(checkpoint, output):
            raise DataError(f"{checkpoint}: the checkpoint needs a file of its own")
        outputs.check(checkpoint, CHECKPOINT, *inputs, earlier)


def _sentence(report: dict[str, Any]) -> str:
    stop = {"early": "stopped early", "max_iter": "not converged", "stalled": "not converged"}
    dev = f", dev score {report['dev']:.4f}" if report.get("dev") is not None else ""
    dev += ", with c1 {c1:g} and c2 {c2:g}".format_map(report["params"]) if "search" in report else ""
    return (
        f"{report['model']}: {report['active']:,} of {report['weights']:,} weights active, "
        f"objective {report['objective']:.2f}{dev}; {stop.get(report['stop'], report['stop'])} "
        f"after {report['iterations']} iterations, {report['seconds']:.1f} s"
    )
