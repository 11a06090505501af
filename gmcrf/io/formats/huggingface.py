"""JSON records with a list of tokens and a list of tags, as Hugging Face's data sets have them."""

from collections.abc import Iterator, Sequence
from typing import Any

from gmcrf.io.annotations import recognition
from gmcrf.io.files import Output, Source
from gmcrf.io.formats.base import Chunk, Examples, Format, ReadOptions


class TokenRecords(Format):
    """A sequence in each record. The reader is imported on use, since every file is offered to this format."""

    name = "huggingface"
    options = ("inputs", "label", "unknown", "either", "tag_names")
    suffixes = (".jsonl", ".json")

    def recognises(self, head: str, filename: str) -> bool:
        return recognition.is_json(head, filename) and recognition.has_token_lists(head)

    def chunks(self, source: Source, options: ReadOptions) -> Iterator[Chunk]:
        from gmcrf.io.formats import token_records

        return token_records.chunks(source, options)

    def read(self, source: Source, options: ReadOptions) -> Examples:
        from gmcrf.io.formats import token_records

        return token_records.read(source, options)

    def write(self, X: Sequence[Any], y: Sequence[Any], output: Output, encoding: str = "utf-8") -> None:
        from gmcrf.io.formats import token_records

        token_records.write(X, y, output, encoding)
