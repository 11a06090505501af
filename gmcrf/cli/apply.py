"""The commands that tag with a saved model, and that describe one."""

from functools import partial
from typing import IO, TYPE_CHECKING, Any

import click

from gmcrf.cli import options

if TYPE_CHECKING:
    from gmcrf.model.crf import CRF


@click.command()
@click.argument("model")
@click.argument("data", default="-")
@click.option("-o", "--output", metavar="FILE", help="Replace this file in one step.  [default: standard output]")
@click.option("--confidence", is_flag=True, help="Add each label's marginal probability.")
@click.option("--n-best", type=click.IntRange(1), metavar="N", help="Write the N best labellings of each sequence.")
@options.threshold
@click.option("--text", is_flag=True, help="Read raw text, one text a line, and write its spans as JSON Lines.")
@click.option("--whole", is_flag=True, help="With --text, a file is one text.")
@options.file_format
@options.encoding
@options.threads
def tag(model: str, data: str, output: str | None, encoding: str, threads: int | None, **settings: Any) -> None:
    """Write DATA, or standard input, back with predicted labels."""
    from gmcrf.model.loading import load
    from gmcrf.tasks import commands

    crf = load(model, encoding=encoding).set_params(n_jobs=threads)
    source, target = options.source(data), _check_output(output, crf, model, data, encoding)
    commands.tag(crf, source, target, **settings, **options.given_encoding(encoding))


def _check_output(output: str | None, crf: "CRF", model: str, data: str, encoding: str) -> str | IO[bytes]:
    """Return where tagged text goes: standard output, or a file that it may replace."""
    if output is None:
        return options.standard_output()
    from gmcrf.cli import outputs
    from gmcrf.io.new_files import names_folder
    from gmcrf.io.overwriting import FileKind
    from gmcrf.tasks.commands import is_earlier_output

    if crf.task_ is None and names_folder(output):  # it must be new or empty, which `tag` checks
        return output
    recognises = partial(is_earlier_output, model=crf, source=options.source(data), encoding=encoding)
    outputs.check(output, FileKind("recognised as tagged output", recognises), model, data)
    return options.standard_output() if outputs.is_standard(output) else output


@click.command()
@click.argument("model")
@click.option("--top", type=click.IntRange(0), default=20, metavar="N", help="Weights to list per template.")
@options.encoding
@options.as_json
def inspect(model: str, top: int, encoding: str, as_json: bool) -> None:
    """Show a model's labels, templates, sizes and strongest weights."""
    from gmcrf.model.loading import load
    from gmcrf.tasks.summary import as_text, summary

    report = summary(load(model, encoding=encoding), top)
    options.show(report if as_json else as_text(report))
