"""CSV, and columns with a header or with a column of sentences."""

import csv
import io
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise, repeat
from typing import NamedTuple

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


class _Records(NamedTuple):
    """Record r is `texts[r]`, begins on `lines[r]`, and has `cells[bounds[r]:bounds[r + 1]]`."""

    texts: list[str]
    lines: Sequence[int]
    cells: list[str]
    bounds: list[int]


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
        texts, numbers, cells, bounds = records
        base, done = len(batch.records), 0
        for place in self._unusual_records(records, joined):
            batch.add(cells[bounds[done] : bounds[place]], range(base + done, base + place))
            done = place + 1
            if numbers[place] in joined:
                batch.is_open = False
            if row := self._token(batch, texts[place], cells[bounds[place] : bounds[done]], numbers[place]):
                self._follow_ids(batch, row)
                batch.add(row, (base + place,))
        batch.add(cells[bounds[done] : bounds[-1]], range(base + done, base + len(texts)))
        batch.records += texts
        batch.lines += numbers

    def _unusual_records(self, records: _Records, joined: set[int]) -> list[int]:
        """Those that may be more or less than the next token of the same sequence. The others are taken in bulk."""
        if not records.cells:
            return list(range(len(records.texts)))
        bounds = np.array(records.bounds)
        unusual = np.diff(bounds) != self.width

        def column(number: int) -> Column:  # in a record of another width, it has any other cell
            places = np.minimum(bounds[:-1] + number, len(records.cells) - 1).astype(np.int32)
            return Column(*packing.field(packing.take(records.cells, places), 0, str))

        name = self._header[-1] if self.names else ""
        unusual |= _where(column(self.width - 1), lambda cell: cell.strip().lower() in ("", name))
        unusual[[place for place, text in enumerate(records.texts) if text[0] == "#" or MARKER in text]] = True
        if joined or records.lines[0] <= self.first_line:
            unusual |= (np.array(records.lines) <= self.first_line) | np.isin(records.lines, list(joined))
        after_unusual = np.concatenate([[True], unusual[:-1]])
        for ids in map(column, self._keys):
            unusual |= after_unusual | ((np.diff(ids.codes, prepend=-1) != 0) & _where(ids, bool))
        if self._counter is not None:
            unusual |= _where(column(self._counter), self._dialect.is_first_number)
        return np.flatnonzero(unusual).tolist()

    def _parse(self, lines: list[str], first: int) -> _Records:
        if self._dialect.is_csv:
            return self._parse_csv(self._unclosed + lines, first - len(self._unclosed))
        texts = map(str.removesuffix, lines, repeat("\n"))
        rows = map(str.split, texts, repeat("\t")) if self._dialect.delimiter == "\t" else map(split_at_blanks, texts)
        cells: list[str] = []
        ends = [len(cells) for _ in map(cells.extend, rows)]
        return _Records(lines, range(first, first + len(lines)), cells, [0, *ends])

    def _parse_csv(self, lines: list[str], first: int) -> _Records:
        dialect = self._dialect
        reader = csv.reader(lines, delimiter=dialect.delimiter, skipinitialspace=dialect.skips_spaces, strict=True)
        cells, bounds, ends, self._unclosed = list[str](), [0], [0], []
        try:
            for row in reader:
                cells += row
                bounds.append(len(cells))
                ends.append(reader.line_num)
        except csv.Error as error:
            self._unclosed, self._unclosed_line = lines[ends[-1] :], first + ends[-1]
            if "end of data" not in str(error):
                raise self._bad_quote(self._unclosed_line, f" ({error})") from None
        if len(ends) - 1 == ends[-1]:  # each record is one line
            return _Records(lines[: ends[-1]], range(first, first + ends[-1]), cells, bounds)
        for (begin, end), line in zip(pairwise(bounds), ends):
            # Two lone quotes that are tokens would swallow the rows between them.
            if any("\n" in cell and cell.startswith(dialect.delimiter) for cell in cells[begin:end]):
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
        return map_column(self._clean_cell, column)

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
