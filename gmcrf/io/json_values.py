"""Reading and writing files of JSON records: JSON Lines, or one array."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

from gmcrf._kernels import token_lines
from gmcrf.errors import DataError
from gmcrf.io import files
from gmcrf.io.files import Output, Source
from gmcrf.io.new_files import suffix_of, write_pieces

_BLANK = re.compile(r"\s*")

_decode = json.JSONDecoder().raw_decode
encode = json.JSONEncoder(ensure_ascii=False, default=str).encode


class Frame(NamedTuple):
    """What a file has before its records, between them and after them."""

    opening: str
    separator: str
    closing: str


ARRAY = Frame("[\n", ",\n", "\n]\n")
LINES = Frame("", "", "")  # each record ends its own line


class RecordWriter:
    """Writes one file's records in UTF-8, a few at a time."""

    def __init__(self) -> None:
        self._separator: str | None = None  # what must come between the last record and another
        self._closing = ""

    def write(self, records: Iterable[tuple[Frame, str]]) -> bytes:
        parts = []
        for frame, text in records:
            parts += [frame.opening if self._separator is None else self._separator, text, "\n" * (frame is LINES)]
            self._separator, self._closing = "" if text.endswith(("\n", "\r")) else frame.separator, frame.closing
        return "".join(parts).encode(errors="backslashreplace")  # a lone surrogate becomes its JSON escape

    def close(self, _: object = None) -> bytes:
        """What must follow the records. It takes a prediction, so as to write a last, empty chunk."""
        return self._closing.encode()


def read_values(source: Source, encoding: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value with its first line. JSON Lines are given as they arrive."""
    blocks = files.blocks(source, encoding, lambda text, seen: text.rfind(b"\n", seen) + 1)
    for block in blocks:
        lines = [line for line, _ in token_lines.each_line(block.text)]
        for index, line in enumerate(map(bytes.decode, lines)):
            try:
                value, end = _decode(line)
            except (RecursionError, ValueError):
                end = -1
            if end == len(line):
                yield block.line + index, value
            elif _goes_on(line):
                rest = b"".join([b"\n".join(lines[index:]), b"\n", *(later.text for later in blocks)])
                yield from _parse_records(rest.decode(), block.line + index, files.name_of(source))
                return
            else:
                yield from _parse_records(line, block.line + index, files.name_of(source))


def _goes_on(line: str) -> bool:
    """Whether the line opens a value of many lines."""
    line = line.strip()
    return line.startswith("[") or (line.startswith("{") and line.endswith(("{", "[", ",")))


def _parse_records(text: str, first_line: int, name: str) -> Iterator[tuple[int, Any]]:
    line, start, end = first_line, 0, 0
    while (blank := _BLANK.match(text, end)) and blank.end() < len(text):
        line, start = line + text.count("\n", start, blank.end()), blank.end()
        try:
            value, end = _decode(text, start)
        except json.JSONDecodeError as error:
            place = f"{name}, line {first_line + error.lineno - 1}, column {error.colno}"
            rest = text[error.pos : error.pos + 20].partition("\n")[0]
            cause = error.msg.removesuffix(" at") + f", at {rest!r}" * bool(rest)
            raise DataError(f"{place}: this is not JSON: {cause}") from None
        except (RecursionError, ValueError):
            raise DataError(f"{name}, line {line}: the JSON is nested too deeply, or has too long a number") from None
        yield line, value


def write_records(records: Iterable[str], output: Output, encoding: str, in_array: bool = False) -> None:
    """Write encoded records as JSON Lines; or as an array if `in_array`, or if the file's name ends in .json."""
    if in_array or suffix_of(files.name_of(output)) == ".json":
        items = ((",\n" if number else "\n") + record for number, record in enumerate(records))
        pieces: Iterable[str] = chain("[", items, ["\n]\n"])
    else:
        pieces = (record + "\n" for record in records)
    write_pieces(pieces, output, encoding)
