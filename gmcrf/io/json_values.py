"""Reading and writing files of JSON records: JSON Lines, or one array."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from gmcrf._kernels import token_lines
from gmcrf.errors import DataError
from gmcrf.io import files
from gmcrf.io.files import Output, Source
from gmcrf.io.new_files import suffix_of, write_pieces

_BLANK = re.compile(r"\s*")

encode = json.JSONEncoder(ensure_ascii=False, default=str).encode


def read_values(source: Source, encoding: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value with its first line. JSON Lines are given as they arrive."""
    lines = (
        (number, line.decode())
        for block in files.blocks(source, encoding, lambda text, seen: text.rfind(b"\n", seen) + 1)
        for number, (line, _) in enumerate(token_lines.each_line(block.text), block.line)
    )
    for number, text in lines:
        if text.lstrip().startswith("[") or text.strip() == "{":  # a value that may go on for many lines
            text = "\n".join(chain([text], (line for _, line in lines)))
        yield from _parse_records(text, number, files.name_of(source))


def _parse_records(text: str, first_line: int, name: str) -> Iterator[tuple[int, Any]]:
    decoder, line, start, end = json.JSONDecoder(), first_line, 0, 0
    while (blank := _BLANK.match(text, end)) and blank.end() < len(text):
        line, start = line + text.count("\n", start, blank.end()), blank.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            place = f"{name}, line {first_line + error.lineno - 1}, column {error.colno}"
            raise DataError(f"{place}: this is not JSON: {error.msg.removesuffix(' at')}") from None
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
