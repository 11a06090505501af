"""The command that writes a model in another format."""

import click

from gmcrf.cli import options


@click.command()
@click.argument("model")
@click.option("-o", "--output", required=True, metavar="FILE", help="The model file to write.")
@click.option("--format", type=click.Choice(["crfsuite", "gmcrf"]), default="crfsuite", help="[default: crfsuite]")
@options.encoding
def export(model: str, output: str, format: str, encoding: str) -> None:
    """Write a plain chain as a CRFsuite file, or another tool's model as one of gmcrf's."""
    from gmcrf.formats.files import is_among
    from gmcrf.model.saving import load

    crf = load(model, encoding=encoding)
    if is_among(output, model):
        raise click.ClickException(f"{output}: the new file would overwrite the model")
    crf.save(output, format)
