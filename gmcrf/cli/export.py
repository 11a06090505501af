"""The command that writes a model in another format."""

import click

from gmcrf.cli import options


@click.command()
@click.argument("model")
@click.option(
    "-o", "--output", required=True, metavar="FILE", help="The model file to write, or - for standard output."
)
@click.option(
    "--format", type=click.Choice(["crfsuite", "gmcrf", "onnx"]), help="[default: crfsuite; onnx for FILE.onnx]"
)
@options.encoding
def export(model: str, output: str, format: str | None, encoding: str) -> None:
    """Write a model as ONNX or as a CRFsuite file, or another tool's model as one of gmcrf's.

    ONNX takes a chain that was trained with --emitter, and CRFsuite a plain chain.
    """
    from gmcrf.cli import outputs
    from gmcrf.display.console import log
    from gmcrf.io.overwriting import MODEL, ONNX
    from gmcrf.model.loading import load
    from gmcrf.model.serialize.saving import format_for

    format = format or format_for(output, "crfsuite")
    outputs.check(output, ONNX if format == "onnx" else MODEL, model)
    crf = load(model, encoding=encoding)
    outputs.write(output, crf.to_bytes(format))
    if format == "onnx":
        from gmcrf.nn.onnx.tagger import notice

        if text := notice(crf):
            log(text)
