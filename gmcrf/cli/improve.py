"""The commands that calibrate a tagger, and that choose what to label next."""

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
@options.unknown
@options.either
@options.file_format
@options.encoding
@options.threads
@options.as_json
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
    from gmcrf.improve.calibration_report import calibrate_on_file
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
    options.show(report.as_dict() if as_json else f"{report}\nSaved as {output}")


@click.command()
@click.argument("model")
@click.argument("pool", default="-")
@click.option(
    "-n", type=click.IntRange(1), metavar="N", help="The most texts to choose.  [default: 100, unless --tokens]"
)
@click.option("--tokens", type=click.IntRange(1), metavar="N", help="The most tokens to choose.")
@click.option("--exclude", multiple=True, metavar="FILE", help="Never choose this file's texts. May be repeated.")
@click.option("-o", "--output", default="-", metavar="FILE", help="A new file.  [default: standard output]")
@click.option("--to", metavar="NAME", help="The output's format, such as label-studio.  [default: the pool's]")
@click.option("--text", is_flag=True, help="Read raw text, one text a line.")
@click.option("--whole", is_flag=True, help="With --text, a file is one text.")
@options.file_format
@options.encoding
@options.threads
def select(model: str, pool: str, output: str, threads: int | None, **settings: Any) -> None:
    """Choose from POOL what to label next, and write it with predictions to correct."""
    from gmcrf.cli import outputs
    from gmcrf.display.console import log
    from gmcrf.improve.pools import select_file
    from gmcrf.model.loading import load

    crf = load(model, encoding=settings["encoding"]).set_params(n_jobs=threads)
    target = options.standard_output() if outputs.is_standard(output) else output
    numbers, tokens, size, skipped = select_file(crf, options.source(pool), target, **settings)
    log(
        f"Chose {len(numbers):,} of {size:,} inputs, with {tokens:,} tokens; "
        f"skipped {skipped:,} as duplicates, labelled, excluded or empty"
    )
