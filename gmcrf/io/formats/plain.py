"""Plain text as a format. Its spans are written as JSON Lines."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from functools import partial
from typing import Any, TypeVar

from gmcrf._kernels import token_lines
from gmcrf.errors import DataError
from gmcrf.io.annotations import plain
from gmcrf.io.annotations.recognition import UNCHECKED
from gmcrf.io.files import Source, blocks
from gmcrf.io.formats.base import Chunk, Examples, Format, ReadOptions
from gmcrf.io.streams import is_folder

Item = TypeVar("Item")
BATCH_CHARACTERS = 1 << 18

_encode = json.JSONEncoder(ensure_ascii=False, default=str).encode


class PlainText(Format):
    """A text on each line, or in each file of a folder."""

    name = "plain"
    holds = "texts"

    def chunks(self, source: Source, options: ReadOptions) -> Iterator[Chunk]:
        batches: Iterable[Sequence[str]]
        if options.whole or is_folder(source):
            batches = in_batches(plain.files(source, options.encoding), lambda text: text)
        else:
            batches = read_lines(source, options.encoding)
        return map(json_lines_chunk, batches)

    def read(self, source: Source, options: ReadOptions) -> Examples:
        raise DataError("--format plain is for gmcrf tag --text")


def read_lines(source: Source, encoding: str = "utf-8") -> Iterator[list[str]]:
    """Read a file's lines in batches: of half a megabyte, or from a pipe, of as many as have arrived.

    Args:
        source: A path or a binary file.
        encoding: Text that is not in it is a `DataError`, which gives the line.

    Returns:
        Lists of lines, without their endings or a byte-order mark.
    """
    for block in blocks(source, encoding, lambda text, seen: text.rfind(b"\n", seen) + 1):
        yield [line.decode() for line, _ in token_lines.each_line(block.text)]


def in_batches(items: Iterable[Item], text_of: Callable[[Item], Sized]) -> Iterator[list[Item]]:
    """Group items so that each group has enough text to be worth a thread."""
    batch: list[Item] = []
    size = 0
    for item in items:
        batch.append(item)
        size += len(text_of(item)) + 1
        if size >= BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    yield batch


def json_lines_chunk(texts: Sequence[str]) -> Chunk:
    """Make a chunk that is written as a line of JSON for each text, whatever format the texts came in."""
    return Chunk(texts, partial(_write, texts), write_chosen=partial(_write_chosen, texts))


def _write(texts: Sequence[str], spans: list[list[Any]]) -> bytes:
    return "".join(map(_json_line, texts, spans)).encode(errors="backslashreplace")


def _write_chosen(texts: Sequence[str], spans: Mapping[int, list[Any]]) -> bytes:
    lines = (_json_line(texts[place], spans[place], **{UNCHECKED: True}) for place in spans)
    return "".join(lines).encode(errors="backslashreplace")


def _json_line(text: str, spans: list[Any], **more: Any) -> str:
    record = {"text": text, "spans": [span._asdict() | {"probability": round(span.probability, 6)} for span in spans]}
    record |= more
    return _encode(record | {"source": place} if (place := getattr(text, "place", "")) else record) + "\n"
