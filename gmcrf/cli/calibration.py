"""The command that calibrates a tagger."""

from typing import Any

import click

from gmcrf.cli import options


@click.command()
@click.argument("model")
@click.argument("dev")
@click.option("-o", "--output", metavar="FILE", help="Save the calibrated model here.  [default: MODEL]")
@click.option(
    "--precision",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="P",
    help="Also find the --threshold that gives this precision.",
)
@options.for_labelled_data
def calibrate(
    model: str,
    dev: str,
    output: str | None,
    precision: float | None,
    threads: int | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Make a tagger's probabilities true of DEV, which it was not trained on."""
    from gmcrf.cli import outputs
    from gmcrf.improve.calibration.report import calibrate_on_file
    from gmcrf.io.overwriting import MODEL, head_of
    from gmcrf.model.loading import load

    crf = load(model, encoding=reading["encoding"]).set_params(n_jobs=threads)
    output = output or model
    if outputs.is_standard(output):
        raise click.UsageError("the report goes to standard output, so -o must name a file")
    if outputs.are_same(output, model) and not head_of(model).startswith(b"PK"):
        raise click.UsageError(f"{model} is not a file of gmcrf's own, so it stays as it is; name a new file with -o")
    outputs.check(output, MODEL, dev)
    report = calibrate_on_file(crf, options.source(dev), precision, **reading)
    crf.save(output)
    options.show(report.to_dict() if as_json else f"{report}\nSaved as {output}")
