"""The command that chooses what to label next."""

from typing import Any

import click

from gmcrf.cli import options


@click.command()
@click.argument("model")
@click.argument("pool", default="-")
@click.option(
    "-n", type=click.IntRange(1), metavar="N", help="The most texts to choose.  [default: 100, unless --tokens]"
)
@click.option("--tokens", type=click.IntRange(1), metavar="N", help="The most tokens to choose.")
@click.option("--exclude", multiple=True, metavar="FILE", help="Never choose this file's texts. May be repeated.")
@click.option("-o", "--output", default="-", metavar="PATH", help="A new file or folder/.  [default: standard output]")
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
    from gmcrf.improve.selection.pools import select_file
    from gmcrf.model.loading import load

    crf = load(model, encoding=settings["encoding"]).set_params(n_jobs=threads)
    target = options.standard_output() if outputs.is_standard(output) else output
    numbers, tokens, size, skipped = select_file(crf, options.source(pool), target, **settings)
    log(
        f"Chose {len(numbers):,} of {size:,} inputs, with {tokens:,} tokens; "
        f"skipped {skipped:,} as duplicates, labelled, excluded or empty"
    )
