"""CSV, and columns with a header or with a column of sentences."""

import csv
import io
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise, repeat
from typing import Any

import numpy as np

from gmcrf._kernels import packing
from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Column
from gmcrf.errors import DataError
from gmcrf.io.columns import header
from gmcrf.io.columns.batches import Batch, BatchReader
from gmcrf.io.columns.chunk import Row, map_column
from gmcrf.io.columns.dialect import Dialect
from gmcrf.io.columns.dialect.delimiters import split_at_blanks
from gmcrf.io.columns.layout import count_of
from gmcrf.io.columns.opening import MARKER, Opening, without_marks
from gmcrf.io.csv_tables import as_text, from_text


@dataclass
class _Records:
    """Record r is `texts[r]`, begins on `lines[r]`, and has `cells[bounds[r]:bounds[r + 1]]`."""

    texts: list[str]
    lines: Sequence[int]
    cells: list[str]
    bounds: list[int]

    @classmethod
    def of_lines(cls, lines: list[str], first: int, rows: Iterable[list[str]]) -> "_Records":
        cells: list[str] = []
        ends = [len(cells) for _ in map(cells.extend, rows)]
        return cls(lines, range(first, first + len(lines)), cells, [0, *ends])

    @cached_property
    def bound_array(self) -> Array:
        return np.array(self.bounds, np.int32)

    def column(self, number: int) -> Column:
        """A cell of each record. Those with too few give any other."""
        cells = self.cells or [""]
        places = np.minimum(self.bound_array[:-1] + number, len(cells) - 1)
        return Column(*packing.field(packing.take(cells, places), 0, str))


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
        lines, marked = without_marks(lines)
        joined = {first + place for place in marked}
        records = self._parse(lines, first)
        texts, numbers, cells, bounds = records.texts, records.lines, records.cells, records.bounds
        base, done = len(batch.records), 0
        is_odd = self._odd_records(records, joined)
        stops = np.flatnonzero(is_odd | self._new_ids(records, is_odd))
        for place, needs_care in zip(stops.tolist(), is_odd[stops].tolist()):
            batch.add(cells[bounds[done] : bounds[place]], range(base + done, base + place))
            row, done = cells[bounds[place] : bounds[place + 1]], place + needs_care
            if not needs_care:
                self._follow_ids(batch, row)
                continue
            batch.is_open &= numbers[place] not in joined
            if row := self._token(batch, texts[place], row, numbers[place]):
                self._follow_ids(batch, row)
                batch.add(row, (base + place,))
        batch.add(cells[bounds[done] : bounds[-1]], range(base + done, base + len(texts)))
        batch.records += texts
        batch.lines += numbers

    def _odd_records(self, records: _Records, joined: set[int]) -> Array:
        """Whether each may be other than a token with all its cells. The rest are taken in bulk."""
        name = self._header[-1] if self.names else ""
        is_odd = _where(records.column(self.width - 1), lambda cell: cell.strip().lower() in ("", name))
        is_odd |= np.diff(records.bound_array) != self.width
        is_odd[[place for place, text in enumerate(records.texts) if text[0] == "#" or MARKER in text]] = True
        if joined or (records.lines and records.lines[0] <= self.first_line):
            is_odd[[place for place, line in enumerate(records.lines) if line <= self.first_line or line in joined]] = (
                True
            )
        return is_odd

    def _new_ids(self, records: _Records, is_odd: Array) -> Array:
        """Whether each record may have other ids than the token before it."""
        are_new = np.zeros_like(is_odd)
        for ids in map(records.column, self._keys):
            are_new |= np.roll(is_odd, 1) | ((np.diff(ids.codes, prepend=-1) != 0) & _where(ids, bool))
        if self._counter is not None:
            are_new |= _where(records.column(self._counter), self._dialect.is_first_number)
        return are_new

    def _parse(self, lines: list[str], first: int) -> _Records:
        if not self._dialect.is_csv:
            texts = map(str.removesuffix, lines, repeat("\n"))
            has_tabs = self._dialect.delimiter == "\t"
            rows = map(str.split, texts, repeat("\t")) if has_tabs else map(split_at_blanks, texts)
            return _Records.of_lines(lines, first, rows)
        lines, first, self._unclosed = self._unclosed + lines, first - len(self._unclosed), []
        with suppress(csv.Error):
            records = _Records.of_lines(lines, first, self._csv_reader(lines))
            if len(records.bounds) == len(lines) + 1:
                return records
        return self._parse_broken_lines(lines, first)

    def _csv_reader(self, lines: list[str]) -> Any:
        dialect = self._dialect
        return csv.reader(lines, delimiter=dialect.delimiter, skipinitialspace=dialect.skips_spaces, strict=True)

    def _parse_broken_lines(self, lines: list[str], first: int) -> _Records:
        """Parse CSV in which a quoted cell goes on over a line break, or is faulty."""
        reader, cells, bounds, ends = self._csv_reader(lines), list[str](), [0], [0]
        try:
            for row in reader:
                cells += row
                bounds.append(len(cells))
                ends.append(reader.line_num)
        except csv.Error as error:
            self._unclosed, self._unclosed_line = lines[ends[-1] :], first + ends[-1]
            if "end of data" not in str(error):
                raise self._bad_quote(self._unclosed_line, f" ({error})") from None
        for (begin, end), line in zip(pairwise(bounds), ends):
            # Two lone quotes that are tokens would swallow the rows between them.
            if any("\n" in cell and cell.startswith(self._dialect.delimiter) for cell in cells[begin:end]):
                raise self._bad_quote(first + line)
        texts = ["".join(lines[begin:end]) for begin, end in pairwise(ends)]
        return _Records(texts, [first + end for end in ends[:-1]], cells, bounds)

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
        if self.names and (line == self.first_line or self._repeats_header(row)):
            self._header_lines.add(line)
            batch.is_open = False
        elif MARKER in text and (MARKER in row or text.split(maxsplit=1)[0] == MARKER):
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

    def _repeats_header(self, row: list[str]) -> bool:
        is_alike = self.width > 1 and row[-1].strip().lower() == self._header[-1]
        return is_alike and [cell.strip().lower() for cell in row] == self._header

    def _follow_ids(self, batch: Batch, row: list[str]) -> None:
        """End the sequence or the document if this row has a new id. An empty one stands for the id above it."""
        for column in self._keys:
            if (value := row[column].strip()) and value != self._current[column]:
                self._current[column], batch.is_open = value, False
                if column in self._dialect.ids.documents:
                    batch.end_document()
        if self._counter is not None and self._dialect.is_first_number(row[self._counter]):
            batch.is_open = False

    def _clean(self, column: Column) -> Column:
        is_clean = all(self._clean_cell(cell) == cell for cell in column.types if cell[:1] in " '" or cell[-1] == " ")
        return column if is_clean else map_column(self._clean_cell, column)

    def _clean_cell(self, cell: str) -> str:
        cell = cell.strip(" ") or cell
        return from_text(cell) if self._dialect.is_csv else cell

    def _whole_rows(self, batch: Batch) -> Callable[[], Sequence[Row]]:
        above = dict(self._ids_above)
        for column in self._keys:
            ids = filter(str.strip, reversed(batch.column(column)))
            self._ids_above[column] = next(ids, above[column])
        return partial(self._rows_with_ids, batch, above)

    def _rows_with_ids(self, batch: Batch, above: dict[int, str]) -> list[Row]:
        """The rows, with sparse ids given at the start of every sequence, which can then stand alone."""
        rows, current, starts = (
            [list(map(self._clean_cell, row)) for row in batch.rows()],
            dict(above),
            set(batch.starts),
        )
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
        cells = set(batch.cells) if dialect.is_csv else ()
        formulas = {cell for cell in cells if cell != as_text(cell) and from_text(cell) == cell}
        has_formula = {i // self.width for i, cell in enumerate(batch.cells) if cell in formulas} if formulas else ()
        blanks = (delimiter, " ", "\t")
        for token, (place, code, end) in enumerate(zip(batch.places, codes, ends)):
            text = records[place][:-1]
            if token in has_formula or text.endswith(blanks):
                row = batch.cells[token * self.width : (token + 1) * self.width]
                text = join([as_text(cell) if cell in formulas else cell for cell in row])
            records[place] = text + additions[code] + end
        names = header.prediction_names(len(labels[0]) if labels else 1)
        for place, line in enumerate(batch.lines):
            if line in self._header_lines:
                added = [*names, header.CONFIDENCE] if digits is not None else names
                old = self.row_text(self.names) if dialect.is_csv else records[place].rstrip(" \t\n")
                records[place] = delimiter.join([old, *added]) + "\n"
        return records


def _where(column: Column, holds: Callable[[str], bool]) -> Array:
    """For each cell, whether this holds of its value."""
    return np.array(list(map(holds, column.types)), bool)[column.codes]


def csv_record(cells: Sequence[str], delimiter: str = ",") -> str:
    """One row of CSV, without its line break."""
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerow(cells)
    return text.getvalue().removesuffix("\r\n")
