"""The formats of texts with spans. Their readers are imported on use, since every file is offered to these."""

import os
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from gmcrf.errors import DataError
from gmcrf.io.annotations import recognition
from gmcrf.io.compression import plain_name
from gmcrf.io.files import Output, Source, name_of
from gmcrf.io.formats.base import Chunk, Examples, Format, ReadOptions
from gmcrf.io.formats.plain import in_batches, json_lines_chunk
from gmcrf.io.streams import is_folder

if TYPE_CHECKING:
    from gmcrf.io.annotations.record import PredictedSpan, Record
    from gmcrf.io.json_values import RecordWriter

Predictions = Sequence[Sequence["PredictedSpan"]]


class AnnotatedText(Format):
    """Texts with spans, which a subclass reads as records."""

    holds = "texts"
    options: ClassVar[tuple[str, ...]] = ("labels",)
    in_folders: ClassVar[bool] = True  # whether a corpus may be a folder of files
    is_file_per_text: ClassVar[bool] = False

    @abstractmethod
    def records(self, source: Source, options: ReadOptions) -> Iterator["Record"]:
        """Read every record, annotated or not."""

    def chunks(self, source: Source, options: ReadOptions) -> Iterator[Chunk]:
        from gmcrf.io.json_values import RecordWriter

        writer = RecordWriter()
        for batch in in_batches(self.records(source, options), lambda record: record.text):
            texts = [record.text for record in batch]
            # Some records of a folder or of a document mean nothing in one stream.
            chosen = json_lines_chunk(texts).write_chosen if self.in_folders else partial(_write_chosen, writer, batch)
            yield Chunk(
                texts,
                partial(_write, writer, batch),
                write_files=partial(_files, batch, source) if self.in_folders else None,
                write_chosen=chosen,
                write_chosen_files=partial(_chosen_files, batch, source) if self.is_file_per_text else None,
                labelled=partial(_labelled, batch),
            )
        yield Chunk([], writer.close, write_files=lambda spans: {}, write_chosen=writer.close)

    def read(self, source: Source, options: ReadOptions) -> Examples:
        from gmcrf.io.annotations.documents import read_annotations

        records = self.records(source, options)
        return read_annotations(records, name_of(source), options.labels, options.classes, options.reports_unread)


class Exports(AnnotatedText):
    """The JSON and JSON Lines of any annotation tool. A subclass reads the same, and writes its own tool's."""

    name = "json"
    suffixes: ClassVar[tuple[str, ...]] = (".jsonl",)
    in_folders = False
    is_array: ClassVar[bool] = False

    def recognises(self, head: str, filename: str) -> bool:
        return recognition.is_json(head, filename)

    def records(self, source: Source, options: ReadOptions) -> Iterator["Record"]:
        from gmcrf.io.annotations.tools import exports

        return exports.records(source, options.encoding, options.classes)

    def write(self, X: Sequence[Any], y: Sequence[Any], output: Output, encoding: str = "utf-8") -> None:
        from gmcrf.io.annotations.tools.exports import new_records
        from gmcrf.io.json_values import write_records

        write_records(new_records(self.name, X, y), output, encoding, self.is_array)


class Prodigy(Exports):
    name = "prodigy"


class Doccano(Exports):
    name = "doccano"


class LabelStudio(Exports):
    name, suffixes, is_array = "label-studio", (".json",), True


class SpacyPairs(Exports):
    name, suffixes, is_array = "spacy", (".json",), True


class Dataturks(Exports):
    name = "dataturks"


class Brat(AnnotatedText):
    """A folder in which each NAME.txt has its spans in NAME.ann."""

    name, is_file_per_text = "brat", True

    def recognises(self, head: str, filename: str) -> bool:
        return filename.lower().endswith(".ann")

    def records(self, source: Source, options: ReadOptions) -> Iterator["Record"]:
        from gmcrf.io.annotations.tools import brat

        return brat.records(source, options.encoding)

    def chunks(self, source: Source, options: ReadOptions) -> Iterator[Chunk]:
        for chunk in super().chunks(source, options):
            # The lines of several .ann files mean nothing in one stream.
            yield chunk._replace(write=json_lines_chunk(chunk.inputs).write) if is_folder(source) else chunk

    def write(self, X: Sequence[Any], y: Sequence[Any], output: Output, encoding: str = "utf-8") -> None:
        from gmcrf.io.annotations.tools import brat

        brat.write(X, y, output, encoding)


class XmlRecords(AnnotatedText):
    """XML with an element for each text, and in that an element for each span."""

    name = "xml"
    options = ("labels", "inputs")
    suffixes = (".xml",)

    def recognises(self, head: str, filename: str) -> bool:
        return filename.lower().endswith(".xml") or head.startswith("<?xml ")

    def records(self, source: Source, options: ReadOptions) -> Iterator["Record"]:
        from gmcrf.io.annotations import xml_records

        return xml_records.records(source, options.encoding, options.inputs, options.classes)

    def write(self, X: Sequence[Any], y: Sequence[Any], output: Output, encoding: str = "utf-8") -> None:
        from gmcrf.io.annotations import xml_records

        xml_records.write(X, y, output, encoding)


class InlineTags(AnnotatedText):
    """A file or a folder of text with tags such as <name>Ann</name>."""

    name, is_file_per_text = "inline", True

    def recognises(self, head: str, filename: str) -> bool:
        return recognition.has_inline_tags(head)

    def records(self, source: Source, options: ReadOptions) -> Iterator["Record"]:
        from gmcrf.io.annotations import inline

        return inline.records(source, options.encoding, options.classes)

    def read(self, source: Source, options: ReadOptions) -> Examples:
        texts, spans = super().read(source, options)
        if not any(spans) and options.labels is None:
            raise DataError(f"{name_of(source)}: found neither JSON records nor tags such as <name>Ann</name>")
        return texts, spans

    def write(self, X: Sequence[Any], y: Sequence[Any], output: Output, encoding: str = "utf-8") -> None:
        from gmcrf.io.annotations import inline

        inline.write(X, y, output, encoding)


def _write(writer: "RecordWriter", records: list["Record"], spans: Predictions) -> bytes:
    """The records with predicted spans as their only ones."""
    texts = (record.with_spans(predicted) for record, predicted in zip(records, spans))
    return writer.write((record.frame, text) for record, text in zip(records, texts) if text is not None)


def _write_chosen(
    writer: "RecordWriter", records: list["Record"], spans: Mapping[int, Sequence["PredictedSpan"]]
) -> bytes:
    """The records at these places, with predicted spans to correct."""
    texts = ((records[place].frame, records[place].to_correct(spans[place])) for place in spans)
    return writer.write((frame, text) for frame, text in texts if text is not None)


def _chosen_files(
    records: list["Record"], source: Source, spans: Mapping[int, Sequence["PredictedSpan"]]
) -> dict[str, bytes]:
    return _files([records[place] for place in spans], source, list(spans.values()))


def _labelled(records: list["Record"]) -> list[int]:
    return [place for place, record in enumerate(records) if record.is_labelled()]


def _files(records: list["Record"], source: Source, spans: Predictions) -> dict[str, bytes]:
    """The records' files with these spans, by their paths within the source."""
    folder = name_of(source) if is_folder(source) else os.path.dirname(name_of(source))
    return {
        plain_name(os.path.relpath(path, folder or ".")): content.encode()
        for record, predicted in zip(records, spans)
        for path, content in record.files_with_spans(predicted).items()
    }
