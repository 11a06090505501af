"""Readers that split their lines in Python, and gather the cells until sequences are whole."""

from abc import abstractmethod
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count

import numpy as np

from gmcrf._kernels import packing
from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Column
from gmcrf.io.columns.chunk import Cells, Reader, Row, Stretch, Whole, document_bounds, join_cells


@dataclass
class Batch:
    """Records, which are lines unless a quoted cell goes on, and the tokens among them."""

    width: int
    records: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)  # on which each record begins
    # Those of all tokens, end to end. A list for each token would keep the garbage collector busy.
    cells: list[str] = field(default_factory=list)
    places: list[int] = field(default_factory=list)  # each token's record
    starts: list[int] = field(default_factory=list)  # the first token of each sequence
    documents: list[int] = field(default_factory=list)  # the sequences that follow the start of a document
    is_open: bool = False  # whether the last sequence may go on

    def add(self, cells: Sequence[str], places: Sequence[int]) -> None:
        """Add tokens to the open sequence, or else as a new one."""
        if places:
            if not self.is_open:
                self.is_open = True
                self.starts.append(len(self.places))
            self.cells += cells
            self.places += places

    def column(self, column: int) -> list[str]:
        return self.cells[column :: self.width]

    def rows(self) -> list[Row]:
        return list(zip(*map(self.column, range(self.width))))

    def end_document(self) -> None:
        self.is_open = False
        self.documents.append(len(self.starts))

    def split_off(self, sequence: int) -> "Batch":
        """Remove the sequences from this one on, and return them."""
        is_end = sequence == len(self.starts)
        token = len(self.places) if is_end else self.starts[sequence]
        record = len(self.records) if is_end else self.places[token]
        while record - 1 > self.places[token - 1] and self.records[record - 1].startswith("#"):
            record -= 1  # comments stay with the sequence below them
        document = bisect_left(self.documents, sequence)
        rest = Batch(
            self.width,
            self.records[record:],
            self.lines[record:],
            self.cells[token * self.width :],
            [place - record for place in self.places[token:]],
            [start - token for start in self.starts[sequence:]],
            [start - sequence for start in self.documents[document:]],
            self.is_open,
        )
        del self.records[record:], self.lines[record:], self.cells[token * self.width :], self.places[token:]
        del self.starts[sequence:], self.documents[document:]
        return rest

    def text(self) -> bytes:
        return "".join(self.records).encode()

    def offsets(self) -> Array:
        return np.array([*self.starts, len(self.places)], np.int64)

    def token_lines(self) -> Array:
        return np.array(self.lines, np.int64)[np.array(self.places, np.int64)]


class BatchReader(Reader):
    """A reader that gathers rows in a `Batch`, and hands on those whose sequences are whole."""

    def read(self, columns: Sequence[int]) -> Cells:
        tables = [defaultdict[str, int](count().__next__) for _ in columns]  # a new value gets the next code
        parts, codes = [], [[np.zeros(0, np.int32)] for _ in columns]
        for batch in self._batches("sentences"):
            parts.append(Cells([], batch.offsets(), batch.token_lines(), batch.documents))
            for column, table, pieces in zip(columns, tables, codes):
                pieces.append(np.fromiter(map(table.__getitem__, batch.column(column)), np.int32, len(batch.places)))
        interned = [self._clean(Column(list(table), np.concatenate(pieces))) for table, pieces in zip(tables, codes)]
        return join_cells(parts, interned)

    def stretches(self, inputs: Sequence[int], label: Sequence[int], whole: Whole) -> Iterator[Stretch]:
        return (self._stretch(batch, inputs, label) for batch in self._batches(whole))

    def _batches(self, whole: Whole) -> Iterator[Batch]:
        batch, is_in_document = Batch(self.width), whole == "documents"
        for lines, first in self.opening.line_blocks():
            self._add(batch, lines, first)
            ended = len(batch.starts) - batch.is_open
            is_in_document |= whole == "marked documents" and bool(batch.documents)
            if is_in_document and batch.starts and len(batch.starts) not in batch.documents:
                ended = int(document_bounds(batch.offsets(), batch.token_lines(), batch.documents)[-2])
            if ended:
                done, batch = batch, batch.split_off(ended)
                yield done
        self._finish()
        if batch.records:
            yield batch

    def _stretch(self, batch: Batch, inputs: Sequence[int], label: Sequence[int]) -> Stretch:
        columns = [self._clean(Column(*packing.field(batch.column(column), 0, str))) for column in inputs]
        lines = last_lines = batch.token_lines()
        if batch.lines[-1] - batch.lines[0] + batch.records[-1].count("\n") > len(batch.records):
            last_lines = lines + [batch.records[place].count("\n") - 1 for place in batch.places]
        cells = Cells(columns, batch.offsets(), lines, batch.documents)
        render = partial(self._render, batch, label)
        return Stretch(cells, render, batch.lines[0], last_lines, batch.text, self._whole_rows(batch))

    def _whole_rows(self, batch: Batch) -> Callable[[], Sequence[Row]]:
        return batch.rows

    def _render(
        self, batch: Batch, label: Sequence[int], labels: list[list[str]], codes: Array, confidence: "Array | None"
    ) -> bytes:
        digits = None if confidence is None else [f"{min(value, 1):.6f}" for value in confidence.tolist()]
        text = "".join(self._records_with(batch, label, labels, codes.tolist(), digits))
        return text.encode().replace(b"\n", self.opening.newline)

    def _clean(self, column: Column) -> Column:
        return column

    def _finish(self) -> None:
        """Check that the file may end here."""

    @abstractmethod
    def _add(self, batch: Batch, lines: list[str], first: int) -> None:
        """Add these lines, of which the first has the number `first`."""

    @abstractmethod
    def _records_with(
        self, batch: Batch, label: Sequence[int], labels: list[list[str]], codes: list[int], digits: list[str] | None
    ) -> list[str]:
        """The records, with the cells `labels[code]` and perhaps a confidence for each token."""
