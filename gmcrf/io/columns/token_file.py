"""Column files and CoNLL-U, scanned block by block by the kernel, and written back by splicing."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gmcrf._kernels import splicing, strings, token_lines
from gmcrf.data.arrays import Array, offsets_from
from gmcrf.data.sequences import Column
from gmcrf.errors import DataError
from gmcrf.io.columns import conllu
from gmcrf.io.columns.chunk import Cells, Reader, Row, Stretch, Whole, document_bounds, join_cells
from gmcrf.io.columns.dialect import Dialect
from gmcrf.io.columns.layout import count_of
from gmcrf.io.columns.opening import Opening
from gmcrf.io.files import TextBlock

_LINE_END = re.compile(rb"\r{0,2}\n|\r")


class Edit(NamedTuple):
    """Span t of a text becomes piece `codes[t]`, and piece i is `pieces[bounds[i]:bounds[i + 1]]`."""

    spans: Array
    codes: Array
    pieces: bytes
    bounds: Array


class _Places(NamedTuple):
    """Where the predictions of a block go."""

    text: bytes
    label: Sequence[int]
    spans: dict[int, Array]  # by column
    markers: Array  # the -DOCSTART- lines: the span of their trailing blanks, and their width


class TokenFile(Reader):
    """A file with a token on each line and an empty line after each sequence."""

    def scan(self, columns: Sequence[int]) -> Iterator[tuple[TextBlock, Any]]:
        """Each block with its `token_lines.Rows`, which hold the spans of these columns."""
        for block in self.opening.blocks(token_lines.last_sequence_end):
            yield block, self._rows(block, columns)

    def scan_documents(self, columns: Sequence[int], is_in_document: bool) -> Iterator[tuple[TextBlock, Any]]:
        """`scan` in blocks of whole documents. A block's last document waits, since more of it may follow."""
        waiting = TextBlock(b"", 1)
        for more in self.opening.blocks(token_lines.last_sequence_end):
            text, line = block = TextBlock(waiting.text + more.text, waiting.line)
            rows = self._rows(block, columns)
            is_in_document |= len(rows.documents) > 0
            end = _last_document_start(text, rows) if is_in_document else len(text)
            waiting = TextBlock(text[end:], line + token_lines.line_count(text[:end]))
            if end:
                whole = TextBlock(text[:end], line)
                yield whole, self._rows(whole, columns)
        if waiting.text:
            yield waiting, self._rows(waiting, columns)

    def read(self, columns: Sequence[int]) -> Cells:
        tables = [strings.Strings() for _ in columns]
        parts, codes = [], [[np.zeros(0, np.int32)] for _ in columns]
        for block, rows in self.scan(columns):
            parts.append(Cells([], rows.offsets, rows.lines, rows.documents.tolist()))
            for column, spans, table in zip(codes, rows.spans, tables):
                column.append(token_lines.intern(block.text, spans, table))
        interned = [Column(token_lines.decoded(table), np.concatenate(column)) for table, column in zip(tables, codes)]
        return join_cells(parts, interned)

    def stretches(self, inputs: Sequence[int], label: Sequence[int], whole: Whole) -> Iterator[Stretch]:
        written = self._written_columns(label)
        wanted = [*inputs, *written]
        blocks = self.scan(wanted) if whole == "sentences" else self.scan_documents(wanted, whole == "documents")
        for block, rows in blocks:
            columns = [cells(block.text, spans) for spans in rows.spans[: len(inputs)]]
            spans = dict(zip(written, rows.spans[len(inputs) :]))
            render = partial(self._render, _Places(block.text, label, spans, rows.markers))
            content = Cells(columns, rows.offsets, rows.lines, rows.documents.tolist())
            text = partial(bytes, block.text)
            yield Stretch(content, render, block.line, rows.lines, text, partial(self._whole_rows, block))

    def _whole_rows(self, block: TextBlock) -> list[Row]:
        return list(zip(*(cells(block.text, spans).values() for spans in self._rows(block, range(self.width)).spans)))

    def _render(self, places: _Places, labels: list[list[str]], codes: Array, confidence: "Array | None") -> bytes:
        edits = self._edits(places, labels, codes, confidence is not None)
        if confidence is not None:
            ends = edits[-1].spans[:, 1].repeat(2).reshape(-1, 2)
            digits = splicing.decimals(np.ascontiguousarray(confidence, np.float64))
            bounds = np.arange(len(codes) + 1, dtype=np.int64) * splicing.DECIMAL_SIZE
            edits.append(Edit(ends, np.arange(len(codes), dtype=np.int32), digits, bounds))
        return splicing.splice(places.text, edits)

    def _rows(self, block: TextBlock, columns: Sequence[int]) -> Any:
        rows = self._scan_block(block, np.array(columns, np.int32))
        if rows.fault:
            line, cause, count = rows.fault
            raise DataError(f"{self.name}, line {line}: {self._explain(line, cause, count)}")
        return rows

    @abstractmethod
    def _scan_block(self, block: TextBlock, wanted: Array) -> token_lines.Rows: ...

    @abstractmethod
    def _explain(self, line: int, cause: str, count: int) -> str: ...

    @abstractmethod
    def _written_columns(self, label: Sequence[int]) -> list[int]:
        """The columns where predictions go."""

    @abstractmethod
    def _edits(self, places: _Places, labels: list[list[str]], codes: Array, confident: bool) -> list[Edit]:
        """The edits that write labels. The last leads up to the confidence."""


class ColumnFile(TokenFile):
    """Columns between spaces or tabs, without a header. Predictions are added as the last."""

    def __init__(self, opening: Opening, dialect: Dialect) -> None:
        super().__init__(opening)
        self.width, self.first_line, self.rows = dialect.width, dialect.first_line, dialect.rows
        self.ids = tuple(sorted(dialect.ids.columns))
        self._tabs, self._is_comment = dialect.delimiter == "\t", dialect.is_comment
        first = next((line.text for line in opening.lines if line.number == self.first_line), "")
        self.separator = "\t" if self._tabs or self.width == 1 or "\t" in first.strip() else " "

    def _scan_block(self, block: TextBlock, wanted: Array) -> token_lines.Rows:
        return token_lines.Rows(*block, self.width, self._tabs, False, wanted, is_comment=self._is_comment)

    def _explain(self, line: int, cause: str, count: int) -> str:
        return f"{count_of(count, 'column')}, but line {self.first_line} has {self.width}"

    def _written_columns(self, label: Sequence[int]) -> list[int]:
        return [self.width]

    def _edits(self, places: _Places, labels: list[list[str]], codes: Array, confident: bool) -> list[Edit]:
        separator, added = self.separator, len(labels[0]) if labels else max(len(places.label), 1)
        # conlleval wants as many columns on a -DOCSTART- line as on any other.
        paddings = [
            (separator + "O") * (max(self.width - count, 0) + added) + (separator + "1.000000") * confident
            for count in places.markers[:, 2].tolist()
        ]
        additions = [separator + separator.join(parts) + separator * confident for parts in labels]
        return [
            _edit(places.markers[:, :2].copy(), Column(paddings, np.arange(len(paddings)))),
            _edit(places.spans[self.width], Column(additions, codes)),
        ]


class ConlluFile(TokenFile):
    """CoNLL-U, or CoNLL-U Plus. Predictions replace the label's own columns."""

    format = "conllu"

    def __init__(self, opening: Opening) -> None:
        super().__init__(opening)
        declared = conllu.declared_names([line.text for line in opening.lines])
        if declared:
            self.header_line = next(line.number for line in opening.lines if conllu.declared_names([line.text]))
        self.names = declared or conllu.NAMES
        self.width, self.rows = len(self.names), []
        self.first_line = opening.lines[0].number if opening.lines else 0
        self._id, self._misc = (self.names.index(name) if name in self.names else -1 for name in ("ID", "MISC"))

    def _scan_block(self, block: TextBlock, wanted: Array) -> token_lines.Rows:
        return token_lines.Rows(*block, self.width, True, True, wanted, self._id)

    def _explain(self, line: int, cause: str, count: int) -> str:
        is_first = all(other.text.startswith("#") for other in self.opening.lines if other.number < line)
        hint = "; for other columns, give --format columns" * is_first
        if cause == "id":
            return f"a CoNLL-U row must start with an ID, such as 1, 1-2 or 1.1{hint}"
        if cause == "restart":
            return "word 1 is in the middle of a sentence; an empty line must come before it"
        if self.names != conllu.NAMES:
            return f"{count_of(count, 'column')}, but the file names {self.width}"
        hint = "; columns of semantic roles need --task roles" if count > self.width else hint
        return f"{count_of(count, 'column')}, but CoNLL-U has {self.width}{hint}"

    def _written_columns(self, label: Sequence[int]) -> list[int]:
        return [*label, self._misc] if self._misc >= 0 else list(label)

    def _edits(self, places: _Places, labels: list[list[str]], codes: Array, confident: bool) -> list[Edit]:
        new = {column: Column([parts[i] for parts in labels], codes) for i, column in enumerate(places.label)}
        if confident and self._misc < 0:
            raise DataError(f"{self.name}: a confidence goes to the column MISC, which this file lacks")
        if confident:
            misc = new.pop(self._misc, None) or cells(places.text, places.spans[self._misc])
            new[self._misc] = Column(list(map(conllu.before_confidence, misc.types)), misc.codes)
        return [_edit(places.spans[column], values) for column, values in new.items()]


def open_token_file(opening: Opening) -> TokenFile:
    """CoNLL-U, or else columns between blanks, for a caller that chooses among the columns itself."""
    is_conllu = conllu.recognises(opening.suffixes, [line.text for line in opening.lines])
    return ConlluFile(opening) if is_conllu else ColumnFile(opening, Dialect(opening, "columns", trusted=True))


def _last_document_start(text: bytes, rows: Any) -> int:
    """Where the block's last document begins, with its comments; or the block's end, if that has no token yet."""
    if not len(rows.lines) or len(rows.offsets) - 1 in rows.documents:
        return len(text)
    if not (token := rows.offsets[document_bounds(rows.offsets, rows.lines, rows.documents.tolist())[-2]]):
        return 0
    row_before, row = rows.spans[0][token - 1 : token + 1, 0].tolist()
    after_empty_line = token_lines.last_sequence_end(bytearray(text[:row]), row_before)
    line_end = _LINE_END.search(text, row_before)  # a -DOCSTART- line needs no empty line before it
    return max(after_empty_line, line_end.end() if line_end else 0)


def cells(text: bytes, spans: Array) -> Column:
    """The strings at these spans."""
    table = strings.Strings()
    codes = token_lines.intern(text, spans, table)
    return Column(token_lines.decoded(table), codes)


def _edit(spans: Array, values: Column) -> Edit:
    pieces = [value.encode() for value in values.types]
    codes = np.ascontiguousarray(values.codes, np.int32)
    return Edit(spans, codes, b"".join(pieces), offsets_from(map(len, pieces)))
