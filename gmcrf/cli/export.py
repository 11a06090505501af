"""The command that writes a model in another format."""

import click

from gmcrf.cli import options


@click.command()
@click.argument("model")
@click.option(
    "-o", "--output", required=True, metavar="FILE", help="The model file to write, or - for standard output."
)
@click.option("--format", type=click.Choice(["crfsuite", "gmcrf"]), default="crfsuite", help="[default: crfsuite]")
@options.encoding
def export(model: str, output: str, format: str, encoding: str) -> None:
    """Write a plain chain as a CRFsuite file, or another tool's model as one of gmcrf's."""
    from gmcrf.cli import outputs
    from gmcrf.io.overwriting import MODEL
    from gmcrf.model.loading import load

    outputs.check(output, MODEL, model)
    outputs.write(output, load(model, encoding=encoding).to_bytes(format))
