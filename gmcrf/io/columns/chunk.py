"""What the readers of tokens have in common: their cells, and the stretches in which they stream."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from gmcrf.data.arrays import Array, Offsets, offsets_from
from gmcrf.data.sequences import Column
from gmcrf.io.columns.opening import MARKER, Opening

LONGEST_DOCUMENT = 20_000  # lines; a file without markers would otherwise take memory as one graph

Row = Sequence[str]
# From the cells of each distinct label, each token's label and perhaps its confidence, to the text in UTF-8.
Render = Callable[[list[list[str]], Array, "Array | None"], bytes]


# What a stretch of a file holds whole. "marked documents" leaves sentences alone until the first marker.
Whole = Literal["sentences", "marked documents", "documents"]


class Cells(NamedTuple):
    """Some columns of whole sequences. `documents` are the sequences that follow the start of a document."""

    columns: list[Column]
    offsets: Offsets
    lines: Array
    documents: list[int]


class Stretch(NamedTuple):
    """A piece of a file to tag, which begins on `line`. `last_lines` are those on which its tokens end."""

    cells: Cells
    render: Render
    line: int
    last_lines: Array
    text: Callable[[], bytes]  # as it came, in UTF-8
    rows: Callable[[], Sequence[Row]]  # all the cells of each token


class Reader(ABC):
    """A file of tokens that is being read. It is read once, by `read` or by `stretches`."""

    format = "columns"  # as a `Layout` has it
    width: int
    first_line: int  # 0 in a file without tokens
    rows: list[list[str]]  # the opening ones
    names: tuple[str, ...] = ()
    ids: tuple[int, ...] = ()
    joiner = ""
    header_line = 0  # the one that names the columns, if any does
    is_table = False  # whether it may be opened as a spreadsheet
    separator = "\t"  # between the cells that are written

    def __init__(self, opening: Opening) -> None:
        self.opening, self.name = opening, opening.name

    def place(self) -> str:
        """The first row, in words for an error message."""
        return f"{self.name}, line {self.first_line}"

    @abstractmethod
    def read(self, columns: Sequence[int]) -> Cells:
        """These columns of the whole file."""

    @abstractmethod
    def stretches(self, inputs: Sequence[int], label: Sequence[int], whole: Whole) -> Iterator[Stretch]:
        """The `inputs` of the file, piece by piece. `label` is where any gold is."""

    def check_label(self, cells: Row) -> None:  # noqa: B027
        """Refuse a label that this file cannot hold."""

    def row_text(self, cells: Row) -> str:
        """One row as this file has them, without its line break."""
        return self.separator.join(cells)

    def sentence_text(self, rows: Sequence[Row]) -> str:
        """A sentence, with whatever ends one in this file."""
        return "".join(self.row_text(row) + "\n" for row in rows) + "\n"

    def boundary(self, first: Row, is_document: bool) -> str:
        """What sets a sequence with this first row apart from the one that was written before it."""
        return f"{MARKER}\n\n" if is_document else ""


def join_cells(parts: Sequence[Cells], columns: list[Column]) -> Cells:
    """Pieces of a file end to end, with the columns of them all."""
    none = np.zeros(0, np.int64)
    firsts = offsets_from(len(part.offsets) - 1 for part in parts).tolist()
    return Cells(
        columns,
        offsets_from(np.concatenate([none, *(np.diff(part.offsets) for part in parts)])),
        np.concatenate([none, *(part.lines for part in parts)]),
        [first + start for part, first in zip(parts, firsts) for start in part.documents],
    )


def map_column(change: Callable[[str], str], column: Column) -> Column:
    """A column with each value changed. Values that become equal are one type."""
    types = list(map(change, column.types))
    if types == column.types:
        return column
    numbers: dict[str, int] = {}
    codes = np.array([numbers.setdefault(text, len(numbers)) for text in types], np.int32)
    return Column(list(numbers), codes[column.codes])


def sentence_runs(cells: Cells, follows_marker: bool = False) -> Offsets | None:
    """The documents that features may look into, as offsets over sentences. Those before any marker stand alone."""
    starts = [0, *cells.documents] if follows_marker else cells.documents
    if not starts or starts[0] == len(cells.offsets) - 1:
        return None
    return document_bounds(cells.offsets, cells.lines, [*range(starts[0]), *starts])


def document_bounds(offsets: Offsets, lines: Array, starts: Iterable[int]) -> Offsets:
    """The documents of sentences, as offsets over those. A long one is divided every LONGEST_DOCUMENT lines."""
    bounds, lines = sorted({0, *starts, len(offsets) - 1}), lines[offsets[:-1]]
    for begin, end in pairwise(list(bounds)):
        while lines[end - 1] - lines[begin] >= LONGEST_DOCUMENT:
            begin = int(lines.searchsorted(lines[begin] + LONGEST_DOCUMENT))
            bounds.append(begin)
    return np.array(sorted(bounds), np.int64)
