"""Files that are read row by row in Python: CSV, and columns with a header or with a column of sentences."""

import csv
import io
from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from operator import itemgetter

import numpy as np

from gmcrf._kernels import packing
from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Column
from gmcrf.errors import DataError
from gmcrf.io.columns import header
from gmcrf.io.columns.chunk import Cells, Reader, Row, Stretch, document_bounds, map_column
from gmcrf.io.columns.dialect import Dialect
from gmcrf.io.columns.layout import count_of
from gmcrf.io.columns.opening import BYTE_ORDER_MARK, MARKER, Opening, without_mark
from gmcrf.io.csv_tables import as_text, from_text


@dataclass
class Batch:
    """Records, which are lines unless a quoted cell goes on, and the tokens among them."""

    records: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)  # on which each record begins
    rows: list[Sequence[str]] = field(default_factory=list)  # the cells of each token
    places: list[int] = field(default_factory=list)  # each token's record
    starts: list[int] = field(default_factory=list)  # the first token of each sequence
    documents: list[int] = field(default_factory=list)  # the sequences that follow the start of a document
    is_open: bool = False  # whether the last sequence may go on

    def end_document(self) -> None:
        self.is_open = False
        self.documents.append(len(self.starts))

    def split_off(self, sequence: int) -> "Batch":
        """Remove the sequences from this one on, and return them."""
        is_end = sequence == len(self.starts)
        token = len(self.rows) if is_end else self.starts[sequence]
        record = len(self.records) if is_end else self.places[token]
        while record - 1 > self.places[token - 1] and self.records[record - 1].startswith("#"):
            record -= 1  # comments stay with the sequence below them
        document = bisect_left(self.documents, sequence)
        rest = Batch(
            self.records[record:],
            self.lines[record:],
            self.rows[token:],
            [place - record for place in self.places[token:]],
            [start - token for start in self.starts[sequence:]],
            [start - sequence for start in self.documents[document:]],
            self.is_open,
        )
        del self.records[record:], self.lines[record:], self.rows[token:], self.places[token:]
        del self.starts[sequence:], self.documents[document:]
        return rest

    def text(self) -> bytes:
        return "".join(self.records).encode()

    def offsets(self) -> Array:
        return np.array([*self.starts, len(self.rows)], np.int64)

    def token_lines(self) -> Array:
        return np.array(self.lines, np.int64)[np.array(self.places, np.int64)]


class BatchReader(Reader):
    """A reader that gathers rows in a `Batch`, and hands on those whose sequences are whole."""

    def stretches(self, inputs: Sequence[int], label: Sequence[int], documents: bool) -> Iterator[Stretch]:
        batch = Batch()
        for lines, first in self.opening.line_blocks():
            self._add(batch, lines, first)
            whole = len(batch.starts) - batch.is_open
            if documents and batch.starts and len(batch.starts) not in batch.documents:
                whole = int(document_bounds(batch.offsets(), batch.token_lines(), batch.documents)[-2])
            if whole:
                done, batch = batch, batch.split_off(whole)
                yield self._stretch(done, inputs, label)
        self._finish()
        if batch.records:
            yield self._stretch(batch, inputs, label)

    def _stretch(self, batch: Batch, inputs: Sequence[int], label: Sequence[int]) -> Stretch:
        columns = [self._clean(Column(*packing.field(batch.rows, column, str))) for column in inputs]
        lines = last_lines = batch.token_lines()
        if batch.lines[-1] - batch.lines[0] + batch.records[-1].count("\n") > len(batch.records):
            last_lines = lines + [batch.records[place].count("\n") - 1 for place in batch.places]
        cells = Cells(columns, batch.offsets(), lines, batch.documents)
        render = partial(self._render, batch, label)
        return Stretch(cells, render, batch.lines[0], last_lines, batch.text, self._whole_rows(batch))

    def _whole_rows(self, batch: Batch) -> Callable[[], Sequence[Row]]:
        return batch.rows.copy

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


class TableFile(BatchReader):
    """A token in each row. Predictions are added as the last column, which a header calls `prediction`."""

    is_table = True

    def __init__(self, opening: Opening, dialect: Dialect) -> None:
        super().__init__(opening)
        self.width, self.first_line, self.rows = dialect.width, dialect.first_line, dialect.rows
        self.names, self.ids, self._dialect = dialect.names, tuple(sorted(dialect.ids.columns)), dialect
        self.header_line = self.first_line if self.names else 0
        self.separator = "\t" if self.width == 1 and not dialect.is_csv else dialect.delimiter
        self._header = [name.lower() for name in self.names]
        self._header_lines: set[int] = set()
        self._counter = dialect.ids.counter if dialect.counts_sentences() else None
        self._keys = dialect.ids.documents + dialect.ids.sentences
        self._current = dict.fromkeys(self._keys, "")
        self._ids_above = dict(self._current)  # of the last stretch that was handed on
        self._written_ids: list[str] = []  # of the last sequence that `boundary` was asked about
        self._unclosed: list[str] = []  # the lines of a record whose quote is still open
        self._unclosed_line = 0

    def _add(self, batch: Batch, lines: list[str], first: int) -> None:
        joined = {
            first + i for i, line in enumerate(lines) if line[0] == BYTE_ORDER_MARK and without_mark(line) != line
        }
        if joined:
            lines = list(map(without_mark, lines))
        records, rows, numbers = self._parse(lines, first)
        keys = self._keys if self._counter is None else [*self._keys, self._counter]
        key_of, last_key = itemgetter(*keys) if keys else None, None
        width, name, top = self.width, self.names[-1] if self.names else None, self.first_line
        add_row, add_place = batch.rows.append, batch.places.append
        for place, (record, row, line) in enumerate(zip(records, rows, numbers), len(batch.records)):
            if joined and line in joined:
                batch.is_open = False
            is_plain = len(row) == width and row[-1].strip() and row[-1] != name and line > top
            if not is_plain or record[0] == "#" or MARKER in record:
                row = self._token(batch, record, row, line)
                if not row:
                    continue
            if key_of and (key := key_of(row)) != last_key:
                last_key = key
                self._follow_ids(batch, row)
            if not batch.is_open:
                batch.is_open = True
                batch.starts.append(len(batch.rows))
            add_row(row)
            add_place(place)
        batch.records += records
        batch.lines += numbers

    def _parse(self, lines: list[str], first: int) -> tuple[list[str], list[list[str]], Sequence[int]]:
        """The records of these lines, the cells of each, and the line on which it begins."""
        dialect = self._dialect
        if not dialect.is_csv:
            return lines, [dialect.split(line[:-1]) for line in lines], range(first, first + len(lines))
        lines, first, self._unclosed = self._unclosed + lines, first - len(self._unclosed), []
        reader = csv.reader(lines, delimiter=dialect.delimiter, skipinitialspace=dialect.skips_spaces, strict=True)
        rows, ends = [], [0]
        try:
            for row in reader:
                rows.append(row)
                ends.append(reader.line_num)
        except csv.Error as error:
            self._unclosed, self._unclosed_line = lines[ends[-1] :], first + ends[-1]
            if "end of data" not in str(error):
                raise self._bad_quote(self._unclosed_line, f" ({error})") from None
        if len(rows) == ends[-1]:
            return lines[: len(rows)], rows, range(first, first + len(rows))
        for row, begin in zip(rows, ends):
            # Two lone quotes that are tokens would swallow the rows between them.
            if any("\n" in cell and cell.startswith(dialect.delimiter) for cell in row):
                raise self._bad_quote(first + begin)
        return (["".join(lines[begin:end]) for begin, end in pairwise(ends)], rows, [first + end for end in ends[:-1]])

    def _finish(self) -> None:
        if self._unclosed:
            raise self._bad_quote(self._unclosed_line)

    def _bad_quote(self, line: int, cause: str = "") -> DataError:
        return DataError(
            f'{self.name}, line {line}: a quoted cell does not end as it should{cause}; in CSV the token " is """"'
        )

    def _token(self, batch: Batch, record: str, cells: list[str], line: int) -> list[str]:
        """The cells of an unusual row if it is a token, and otherwise none."""
        dialect, text = self._dialect, record[:-1]
        if line <= dialect.title_lines:
            return []
        if not "".join(cells).strip(" \t"):
            batch.is_open &= dialect.ids.are_named
            return []
        row = dialect.fit(cells, text)
        is_header = line == self.first_line or (
            self.width > 1 and [cell.strip().lower() for cell in row] == self._header
        )
        if self.names and is_header:
            self._header_lines.add(line)
            batch.is_open = False
        elif MARKER in row or text.split(maxsplit=1)[:1] == [MARKER]:
            batch.end_document()
        elif text.startswith("#") and dialect.is_comment(text, batch.is_open):
            if text[1:].split()[:1] == ["newdoc"]:
                batch.end_document()
        elif len(row) == self.width:
            return row
        else:
            hint = f"; a cell with {dialect.delimiter!r} needs quotes" * (dialect.is_csv and len(row) > self.width)
            count = count_of(len(row), "column")
            others = "the rows below it have" if line == self.first_line else f"line {self.first_line} has"
            raise DataError(f"{self.name}, line {line}: {count}, but {others} {self.width}{hint}")
        return []

    def _follow_ids(self, batch: Batch, row: list[str]) -> None:
        """End the sequence or the document if this row has a new id. An empty one stands for the id above it."""
        for column in self._keys:
            if (value := row[column].strip()) and value != self._current[column]:
                self._current[column], batch.is_open = value, False
                if column in self._dialect.ids.documents:
                    batch.end_document()
        if self._counter is not None and self._dialect.starts_counting(row):
            batch.is_open = False

    def _clean(self, column: Column) -> Column:
        return map_column(self._clean_cell, column)

    def _clean_cell(self, cell: str) -> str:
        cell = cell.strip(" ") or cell
        return from_text(cell) if self._dialect.is_csv else cell

    def _whole_rows(self, batch: Batch) -> Callable[[], Sequence[Row]]:
        above = dict(self._ids_above)
        for column in self._keys:
            ids = (row[column] for row in reversed(batch.rows) if row[column].strip())
            self._ids_above[column] = next(ids, above[column])
        return partial(self._rows_with_ids, batch, above)

    def _rows_with_ids(self, batch: Batch, above: dict[int, str]) -> list[Row]:
        """The rows, with sparse ids given at the start of every sequence, which can then stand alone."""
        rows, current, starts = [list(map(self._clean_cell, row)) for row in batch.rows], dict(above), set(batch.starts)
        for token, row in enumerate(rows):
            for column in self._keys:
                if row[column].strip():
                    current[column] = row[column]
                elif token in starts:
                    row[column] = self._clean_cell(current[column])
        return list(rows)

    def row_text(self, cells: Row) -> str:
        if self._dialect.is_csv:
            return csv_record(list(map(as_text, cells)), self.separator)
        return self.separator.join(cells)

    def sentence_text(self, rows: Sequence[Row]) -> str:
        text = super().sentence_text(rows)
        return text[:-1] if self._dialect.ids.are_named else text

    def boundary(self, first: Row, is_document: bool) -> str:
        before, self._written_ids = self._written_ids, [first[column] for column in self._keys]
        if is_document and not self._dialect.ids.documents:
            return MARKER + "\n"
        # Where ids start again, two chosen sentences may have the same. Only a marker then keeps them apart.
        return MARKER + "\n" if self._dialect.ids.are_named and before == self._written_ids else ""

    def _records_with(
        self, batch: Batch, label: Sequence[int], labels: list[list[str]], codes: list[int], digits: list[str] | None
    ) -> list[str]:
        dialect, records = self._dialect, list(batch.records)
        delimiter = self.separator
        join = partial(csv_record, delimiter=delimiter) if dialect.is_csv else delimiter.join
        additions = [delimiter + self.row_text(cells) for cells in labels]
        ends = ["\n"] * len(codes) if digits is None else [f"{delimiter}{number}\n" for number in digits]
        # A cell that a spreadsheet would run is written as text, however it came.
        cells = {cell for row in batch.rows for cell in row} if dialect.is_csv else ()
        formulas = {cell for cell in cells if from_text(cell) == cell != as_text(cell)}
        for place, row, code, end in zip(batch.places, batch.rows, codes, ends):
            text = records[place][:-1]
            if formulas and not formulas.isdisjoint(row):
                text = join([as_text(cell) if cell in formulas else cell for cell in row])
            elif text.endswith((delimiter, " ", "\t")):
                text = join(row)
            records[place] = text + additions[code] + end
        names = header.prediction_names(len(labels[0]) if labels else 1)
        for place, line in enumerate(batch.lines):
            if line in self._header_lines:
                added = [*names, header.CONFIDENCE] if digits is not None else names
                old = self.row_text(self.names) if dialect.is_csv else records[place].rstrip(" \t\n")
                records[place] = delimiter.join([old, *added]) + "\n"
        return records


def csv_record(cells: Sequence[str], delimiter: str = ",") -> str:
    """One row of CSV, without its line break."""
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerow(cells)
    return text.getvalue().removesuffix("\r\n")
