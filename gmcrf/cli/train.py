"""The command that fits a model."""

import re
import time
from typing import Any

import click

from gmcrf.cli import options
from gmcrf.errors import DataError
from gmcrf.tasks.base import DEFAULT, TASKS

COUNT, PENALTY = click.IntRange(1), click.FloatRange(0)
WEIGHT = click.FloatRange(0, min_open=True)
PAIRS = ["seen", "all", "all-states", "all-transitions"]


def _class_weight(context: click.Context, option: click.Parameter, text: str | None) -> dict[str, float] | str | None:
    """Parse `balanced`, or LABEL=WEIGHT pairs between commas. A label may itself hold commas and equals signs."""
    if text is None or text == "balanced":
        return text
    weights = {}
    rest = text
    while pair := re.match(r" *(.+?)=([-+]?[\d.]+(?:e[-+]?\d+)?)(?:,|$)", rest):
        weights[pair[1]] = WEIGHT(pair[2], option, context)
        rest = rest[pair.end() :]
    if rest or not weights:
        raise click.BadParameter(f"{text!r} is neither balanced nor a list such as PER=3,LOC=2")
    return weights


@click.command()
@click.argument("data", nargs=-1, required=True)
@click.option(
    "-o", "--output", required=True, metavar="MODEL", help="The model file to write, or - for standard output."
)
@click.option("--task", type=click.Choice(list(TASKS)), default=DEFAULT, help=f"[default: {DEFAULT}]")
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
@click.option("--emitter", metavar="NAME", help="A Hugging Face encoder, by name or folder; or bilstm.")
@click.option("--fine-tune", is_flag=True, help="Train the encoder too.  [default: it is frozen]")
@click.option("--device", metavar="NAME", help="Where the emitter runs, such as cuda.  [default: cpu]")
@click.option(
    "--vectors", metavar="NAME", help="Word vectors to add: word2vec or GloVe text, a folder, or an encoder's name."
)
@click.option(
    "--label", metavar="COLUMN", help="Such as 1, UPOS+FEATS or an XML attribute.  [default: the last, or UPOS]"
)
@click.option("--inputs", metavar="COLUMNS", help="Such as 0,1 or FORM,LEMMA.  [default: the others, or FORM]")
@options.trust_columns
@click.option("--c1", type=PENALTY, metavar="X", help="The L1 penalty.  [default: 0.02; 0 with --template]")
@click.option("--c2", type=PENALTY, metavar="X", help="The L2 penalty.  [default: 0.15; 1 with --template]")
@click.option(
    "--class-weight", callback=_class_weight, metavar="A=3,B=2", help="Weights of labels or span types, or balanced."
)
@click.option("--tune", is_flag=True, help="Search for the best c1 and c2, or for the one that is not given.")
@click.option("--pairs", type=click.Choice(PAIRS), help="Which (feature, label) pairs get weights.")
@click.option("--min-count", type=COUNT, metavar="N", help="Drop features that occur less often.")
@click.option("--candidates", type=COUNT, metavar="N", help="Limit words seen N times to the labels that they had.")
@click.option("--scheme", metavar="NAME", help="auto, plain, IOB2, ...  [default: auto; plain with --template]")
@click.option(
    "--trainer",
    metavar="NAME",
    help="lbfgs, sgd, adagrad, perceptron, passive-aggressive, arow, svm, adam or fine-tuning.",
)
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
@options.for_labelled_data
def train(
    data: tuple[str, ...], output: str, quiet: bool, encoding: str, threads: int | None, as_json: bool, **settings: Any
) -> None:
    """Train on DATA: columns, CSV, CoNLL-U, an annotation tool's export, or text with inline tags.

    Several files make one corpus. Ctrl-C saves the best weights so far, beside any earlier MODEL.
    """
    from gmcrf.cli import outputs
    from gmcrf.tasks import commands

    began, dev = time.perf_counter(), settings["dev"]
    inputs = [*data, dev, settings["template"], settings["vectors"], settings["emitter"]]
    _check_outputs(output, settings["checkpoint"], inputs, settings["earlier"])
    settings |= {"n_jobs": threads, "verbose": not quiet, **options.given_encoding(encoding)}
    model = commands.train(sources=list(map(options.source, data)), **settings)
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
