"""Tables in CSV files."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

from gmcrf.errors import DataError
from gmcrf.io.files import FilePath, Source, name_of, read_utf8
from gmcrf.io.writing import write_atomically

_FORMULA = re.compile(r"'*([\t\r\n]|\s*[-+=@\uff0b\uff0d\uff1d\uff20](?!\Z))")  # a lone sign is only text
_SIGNED_NUMBER = re.compile(r"[-+][0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?")


def read_csv(source: Source, encoding: str = "utf-8", delimiter: str = ",") -> list[list[str]]:
    """Read a table as rows of cells. Blank lines are rows without cells."""
    advice = 'name the file\'s encoding, as in encoding="cp1252"'
    text = io.StringIO(read_utf8(source, encoding, advice).decode(), newline="")
    rows = csv.reader(text, delimiter=delimiter, strict=True)
    try:
        return list(rows)
    except csv.Error as error:
        raise DataError(f"{name_of(source)}, line {rows.line_num}: {error}") from None


def write_csv(path: FilePath, rows: Iterable[Iterable[Any]]) -> None:
    """Write rows in UTF-8. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(as_text, row) for row in rows)
    write_atomically(path, text.getvalue().encode())


def as_text(cell: Any) -> Any:
    """Put an apostrophe before what a spreadsheet would run as a formula, and before what looks so protected."""
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and as_text(cell[1:]) == cell else cell
