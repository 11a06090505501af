"""Annotation tools' exports, and text with inline tags, as formats."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from gmcrf.io.annotations import recognition
from gmcrf.io.files import Output, Source
from gmcrf.io.formats.base import Chunk, Examples, Format, ReadOptions
from gmcrf.io.formats.plain import in_batches

if TYPE_CHECKING:
    from gmcrf.io.annotations.record import PredictedSpan, Record


class AnnotatedText(Format):
    """Texts with spans. The readers are imported on use, since every file is offered to these formats."""

    holds = "texts"
    options = ("labels",)
    reader: str

    def chunks(self, source: Source, options: ReadOptions) -> Iterator[Chunk]:
        from gmcrf.io.annotations import documents

        records, writer = documents.records(source, self.reader, options.encoding, options.classes), _Writer(self.name)
        for batch in in_batches(records, lambda record: record.text):
            texts, write_chosen = [record.text for record in batch], partial(writer.write_chosen, batch)
            yield Chunk(
                texts, partial(writer.write, batch), write_chosen=write_chosen, labelled=partial(_labelled, batch)
            )
        yield Chunk([], lambda spans: writer.closing, write_chosen=lambda spans: writer.closing)

    def read(self, source: Source, options: ReadOptions) -> Examples:
        from gmcrf.io.annotations.documents import read_spans

        labels, encoding = options.labels, options.encoding
        return read_spans(source, labels=labels, format=self.reader, encoding=encoding, known=options.classes)


class Exports(AnnotatedText):
    """The JSON and JSON Lines of doccano, Label Studio and Prodigy."""

    name = reader = "json"
    suffixes: tuple[str, ...] = (".jsonl",)
    is_array = False

    def recognises(self, head: str, filename: str) -> bool:
        return recognition.is_json(head, filename)

    def write(self, X: Sequence[Any], y: Sequence[Any], output: Output, encoding: str = "utf-8") -> None:
        from gmcrf.io.annotations.exports import new_records
        from gmcrf.io.json_values import write_records

        write_records(new_records(self.name, X, y), output, encoding, self.is_array)


class Prodigy(Exports):
    name = "prodigy"


class Doccano(Exports):
    name = "doccano"


class LabelStudio(Exports):
    name = "label-studio"
    suffixes = (".json",)
    is_array = True


class InlineTags(AnnotatedText):
    """A file or a folder of text with tags such as <name>Ann</name>."""

    name = reader = "inline"

    def recognises(self, head: str, filename: str) -> bool:
        return recognition.has_inline_tags(head)


def _labelled(records: list["Record"]) -> list[int]:
    return [place for place, record in enumerate(records) if record.is_labelled()]


class _Writer:
    """Writes one file's records back in UTF-8, with predicted spans as their only ones."""

    def __init__(self, format: str) -> None:
        self._is_inline, self._before = format == InlineTags.name, ""
        self.closing = b""  # what must follow the records so far

    def write(self, records: list["Record"], spans: Sequence[Sequence["PredictedSpan"]]) -> bytes:
        return self._join((record, record.with_spans(predicted)) for record, predicted in zip(records, spans))

    def write_chosen(self, records: list["Record"], spans: Mapping[int, Sequence["PredictedSpan"]]) -> bytes:
        return self._join((records[place], records[place].to_correct(spans[place])) for place in spans)

    def _join(self, records: Iterable[tuple["Record", str | None]]) -> bytes:
        parts = []
        for record, text in records:
            if text is None:
                continue
            if record.in_array:
                parts += [",\n" if self.closing else "[\n", text]
                self.closing = b"\n]\n"
            elif self._is_inline:
                parts += [self._before, text]
                self._before = "" if text.endswith(("\n", "\r")) else "\n"
            else:
                parts += [text, "\n"]
        return "".join(parts).encode(errors="backslashreplace")  # a lone surrogate becomes its JSON escape
