"""The command that writes labelled data in another format."""

from typing import Any

import click

from gmcrf.cli import options


@click.command()
@click.argument("data")
@click.option("-o", "--output", required=True, metavar="PATH", help="A new file or folder, or - for standard output.")
@click.option("--to", metavar="NAME", help="The format to write.  [default: by the output's name]")
@click.option("--inputs", metavar="COLUMNS", help="The columns or fields of the tokens, as for train.")
@click.option("--label", metavar="COLUMN", help="The column or field of the tags, as for train.")
@options.trust_columns
@options.labels
@options.tag_names
@click.option("--longest", is_flag=True, help="Of spans that overlap, keep only the longest.")
@click.option("--split-at-spaces", is_flag=True, help="Split texts into tokens only at spaces, and at spans' edges.")
@options.file_format
@options.encoding
def convert(data: str, output: str, split_at_spaces: bool, **settings: Any) -> None:
    """Write the labelled DATA, or standard input for -, in another format, as UTF-8."""
    from gmcrf.cli import outputs
    from gmcrf.io import conversion

    target = options.standard_output() if outputs.is_standard(output) else output
    conversion.convert(options.source(data), target, tokenizer=str.split if split_at_spaces else None, **settings)
