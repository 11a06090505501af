"""The commands that use a saved model."""

from typing import IO, TYPE_CHECKING, Any

import click

from gmcrf.cli import options

if TYPE_CHECKING:
    from gmcrf.io.files import FilePath
    from gmcrf.model.crf import CRF


@click.command()
@click.argument("model")
@click.argument("data", default="-")
@click.option("-o", "--output", metavar="FILE", help="Replace this file in one step.  [default: standard output]")
@click.option("--confidence", is_flag=True, help="Add each label's marginal probability.")
@click.option("--n-best", type=click.IntRange(1), metavar="N", help="Write the N best labellings of each sequence.")
@click.option("--text", is_flag=True, help="Read raw text, one text a line, and write its spans as JSON Lines.")
@click.option("--whole", is_flag=True, help="With --text, a file is one text.")
@options.file_format
@options.encoding
@options.threads
def tag(
    model: str,
    data: str,
    output: str | None,
    confidence: bool,
    n_best: int | None,
    text: bool,
    whole: bool,
    format: str | None,
    encoding: str,
    threads: int | None,
) -> None:
    """Write DATA, or standard input, back with predicted labels."""
    from gmcrf.io.writing import writer
    from gmcrf.model.serialize.saving import load
    from gmcrf.tasks.examples import Reading
    from gmcrf.tasks.tagging import tag_file

    if confidence and n_best:
        raise click.UsageError("--n-best gives each labelling's probability; leave out --confidence")
    if whole and not text:
        raise click.UsageError("--whole needs --text")
    crf = load(model, encoding=encoding).set_params(n_jobs=threads)
    source, target = options.source(data), _checked_output(output, crf, model, data, encoding)
    if crf.task_ is not None:
        from gmcrf.tasks.recipes import task_named

        options.refuse("a model of trees", n_best=n_best, text=text, format=format)
        task_named(crf.task_["name"]).tag(
            crf, source, target, confidence=confidence, **options.given_encoding(encoding)
        )
        return
    reading = Reading(format, encoding)
    with writer(target, source) as write:
        if text:
            from gmcrf.tasks.entities import tag_text

            options.refuse("--text, whose spans have their own probabilities", n_best=n_best)
            found, source = ("plain", source) if whole or format == "plain" else reading.recognised(source)
            tag_text(crf, source, write, found if found == "json" else format, encoding, whole)
            return
        found, source = reading.recognised_for(crf, source)
        if found == "columns":
            tag_file(crf, source, write, encoding, confidence, n_best)
        elif found == "crfsuite":
            from gmcrf.tasks.attributes import tag_attributes

            tag_attributes(crf, source, write, encoding, confidence, n_best, guessed=format is None)
        else:
            from gmcrf.tasks.entities import tag_records

            options.refuse("annotated text", n_best=n_best)
            tag_records(crf, source, write, found, encoding)


def _checked_output(output: str | None, crf: "CRF", model: str, data: str, encoding: str) -> str | IO[bytes]:
    """Where tagged text goes: standard output, or a file that it may replace."""
    if output is None:
        return options.standard_output()
    from gmcrf.cli import outputs
    from gmcrf.errors import DataError
    from gmcrf.io.overwriting import Kind

    def is_earlier_output(path: "FilePath") -> bool:
        from gmcrf.io.tagged_output import is_tagged_output
        from gmcrf.tasks.tagging import layout_of

        try:
            layout = layout_of(crf) if crf.task_ is None else None
        except DataError:  # the model reads no column files
            layout = None
        labels = {str(label) for layer in crf.fitted_.structure.layers for label in layer.classes}
        return is_tagged_output(path, options.source(data), labels, layout, encoding)

    outputs.check(output, Kind("recognised as tagged output", is_earlier_output), model, data)
    return options.standard_output() if outputs.is_standard(output) else output


@click.command("eval")
@click.argument("model")
@click.argument("data")
@click.option("--strict", is_flag=True, help="Discard ill-formed spans, as seqeval's strict mode does.")
@click.option("--background", metavar="LABEL", help="The plain tag that precision, recall and F1 leave out.")
@click.option("--confusion", is_flag=True, help="Also show what was taken for what.")
@options.labels
@options.unknown
@options.either
@options.file_format
@options.encoding
@options.threads
@options.as_json
def evaluate(
    model: str,
    data: str,
    strict: bool,
    background: str | None,
    confusion: bool,
    labels: str | None,
    unknown: str | None,
    either: str | None,
    format: str | None,
    encoding: str,
    threads: int | None,
    as_json: bool,
) -> None:
    """Score a model against the gold labels of DATA."""
    from gmcrf.metrics.tags import report
    from gmcrf.model.serialize.saving import load
    from gmcrf.tasks.examples import Reading
    from gmcrf.tasks.tagging import evaluate_file

    crf, reading = load(model, encoding=encoding).set_params(n_jobs=threads), Reading(format, encoding, labels=labels)
    scoring: dict[str, Any] = {} if background is None else {"background": background}
    if crf.task_ is not None:
        from gmcrf.tasks.recipes import task_named

        options.refuse("a model of trees", strict=strict, labels=labels, unknown=unknown, either=either, format=format)
        if crf.task_["name"] != "nodes":
            options.refuse(f"the task {crf.task_['name']}", background=background)
        task = task_named(crf.task_["name"])
        scores = task.evaluate(crf, options.source(data), **options.given_encoding(encoding), **scoring)
    else:
        found, source = reading.recognised_for(crf, options.source(data))
        if found == "columns":
            scores = evaluate_file(crf, source, encoding, strict, unknown=unknown, either=either, **scoring)
        elif found == "crfsuite":
            from gmcrf.tasks.attributes import evaluate_attributes

            scores = evaluate_attributes(crf, source, encoding, strict, guessed=format is None, **scoring)
        else:
            from gmcrf.tasks.entities import evaluate_records

            options.refuse("annotated text", background=background)
            scores = evaluate_records(crf, source, found, encoding, labels)
    options.show(scores if as_json else report(scores, confusion))


@click.command()
@click.argument("model")
@click.option("--top", type=click.IntRange(0), default=20, metavar="N", help="Weights to list per template.")
@options.encoding
@options.as_json
def inspect(model: str, top: int, encoding: str, as_json: bool) -> None:
    """Show a model's labels, templates, sizes and strongest weights."""
    from gmcrf.model.serialize.saving import load
    from gmcrf.tasks.summary import as_text, summary

    found = summary(load(model, encoding=encoding), top)
    options.show(found if as_json else as_text(found))
