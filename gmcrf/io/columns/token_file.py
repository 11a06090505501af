"""Files with a token on each line: works out how one is written, and scans it block by block."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np

from gmcrf._kernels import strings, token_lines
from gmcrf.data.arrays import Array, Offsets
from gmcrf.data.sequences import Column
from gmcrf.errors import DataError
from gmcrf.io import files
from gmcrf.io.columns import conllu
from gmcrf.io.columns.layout import Layout, count_of
from gmcrf.io.files import Source, TextBlock

SAMPLE_LINES = 1000
LONGEST_DOCUMENT = 20_000  # lines; a file without markers would otherwise take memory as one graph
_LINE_END = re.compile(rb"\r{0,2}\n|\r")


class TokenFile:
    """A column or CoNLL-U file that is being read.

    Its opening lines settle the format, width and separator for good, so nothing depends on where blocks
    are cut. `layout` is that of the model, if there is one. With `eager`, the first sequence alone decides,
    so that a pipe is never kept waiting.
    """

    def __init__(self, source: Source, encoding: str, layout: Layout | None, eager: bool) -> None:
        self.name = files.name_of(source)
        self.encoding = encoding
        self.newline = b""
        self._unread = files.blocks(source, encoding, token_lines.last_sequence_end)
        self._opening: list[TextBlock] = []
        sample = self._sample(eager)
        lines = list(sample.values())
        self.newline = self.newline or b"\n"
        self.first_line = next(iter(sample), 0)  # 0 in a file without tokens
        self.format = "conllu" if lines and conllu.recognises(self.name, lines) else "columns"
        if self.format == "conllu":
            self.width, self.tabs = conllu.WIDTH, True
        elif lines:
            self.width, self.tabs = _dialect(lines, layout and layout.in_format(self.format, self.name))
        else:
            self.width, self.tabs = 1, False
        self.separator = "\t" if self.tabs or self.width == 1 or b"\t" in lines[0].strip() else " "

    def _sample(self, eager: bool) -> dict[int, bytes]:
        """The opening lines by number, without empty and -DOCSTART- lines."""
        sample: dict[int, bytes] = {}
        has_row = False  # until then, the lines may all be comments
        for block in self._unread:
            self._opening.append(block)
            for number, (line, newline) in enumerate(token_lines.each_line(block.text), block.line):
                self.newline = self.newline or newline
                first_cell = line.replace(b"\t", b" ").lstrip(b" ").partition(b" ")[0]
                if first_cell not in (b"", b"-DOCSTART-"):
                    sample[number] = line
                    has_row = has_row or not first_cell.startswith(b"#")
                elif has_row and eager:
                    return sample
                if has_row and len(sample) >= SAMPLE_LINES:
                    return sample
        return sample

    def place(self) -> str:
        """The first row, in words for an error message."""
        return f"{self.name}, line {self.first_line}"

    def scan(self, columns: Sequence[int]) -> Iterator[tuple[TextBlock, Any]]:
        """Each block with its `token_lines.Rows`, which hold the spans of these columns."""
        for block in self._blocks():
            yield block, self._rows(block, columns)

    def scan_documents(self, columns: Sequence[int]) -> Iterator[tuple[TextBlock, Any]]:
        """`scan` in blocks of whole documents. A block's last document waits, since more of it may follow."""
        waiting = TextBlock(b"", 1)
        for more in self._blocks():
            text, line = block = TextBlock(waiting.text + more.text, waiting.line)
            end = _last_document_start(text, self._rows(block, columns))
            waiting = TextBlock(text[end:], line + token_lines.line_count(text[:end]))
            if end:
                whole = TextBlock(text[:end], line)
                yield whole, self._rows(whole, columns)
        if waiting.text:
            yield waiting, self._rows(waiting, columns)

    def _blocks(self) -> Iterator[TextBlock]:
        opening, self._opening = self._opening, []
        for text, line in chain(opening, self._unread):
            yield TextBlock(text if text.endswith((b"\n", b"\r")) else text + self.newline, line)

    def _rows(self, block: TextBlock, columns: Sequence[int]) -> Any:
        wanted = np.array(columns, np.int32)
        rows = token_lines.Rows(*block, self.width, self.tabs, self.format == "conllu", wanted)
        if rows.fault:
            line, cause, cells = rows.fault
            raise DataError(f"{self.name}, line {line}: {self._explain(cause, cells)}")
        return rows

    def _explain(self, cause: str, cells: int) -> str:
        if cause == "id":
            return "a CoNLL-U row must start with an ID, such as 1, 1-2 or 1.1"
        if cause == "restart":
            return "word 1 is in the middle of a sentence; an empty line must come before it"
        if self.format == "conllu":
            hint = "; columns of semantic roles need --task roles" * (cells > self.width)
            return f"{count_of(cells, 'column')}, but CoNLL-U has {self.width}{hint}"
        return f"{count_of(cells, 'column')}, but line {self.first_line} has {self.width}"


def divide_documents(lines: Array, documents: Offsets) -> Offsets:
    """Divide a long document at each first sentence that lies LONGEST_DOCUMENT lines past the last division.

    Sentence i begins on line `lines[i]`, and `documents` are offsets over sentences.
    """
    starts = documents.tolist()
    for begin, end in pairwise(documents.tolist()):
        while lines[end - 1] - lines[begin] >= LONGEST_DOCUMENT:
            begin = int(lines.searchsorted(lines[begin] + LONGEST_DOCUMENT))
            starts.append(begin)
    return np.array(sorted(starts), np.int64)


def documents_of(rows: Any) -> Offsets:
    """The documents of a block that begins with one, as offsets over its sentences."""
    marked = np.array(sorted({0, *rows.documents.tolist(), len(rows.offsets) - 1}), np.int64)
    return divide_documents(rows.lines[rows.offsets[:-1]], marked)


def _last_document_start(text: bytes, rows: Any) -> int:
    """Where the block's last document begins, with its comments; or the block's end, if that has no token yet."""
    if not len(rows.lines) or len(rows.offsets) - 1 in rows.documents:
        return len(text)
    if not (token := rows.offsets[documents_of(rows)[-2]]):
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


def _dialect(rows: Sequence[bytes], layout: Layout | None) -> tuple[int, bool]:
    """The width of a column file that opens with these rows, and whether only tabs divide its cells."""
    spaces = layout is not None and layout.spaces
    counts = [token_lines.cell_count(row, False) for row in rows]
    tabbed = token_lines.cell_count(rows[0], True)
    by_blanks, by_tabs = (counts[0], False), (tabbed, True)
    if tabbed == 1:
        # A bare list of tokens has no tab to show that "New York" is one of them.
        readings = [by_tabs, by_blanks] if spaces and min(counts) == 1 else [by_blanks]
    elif len(rows) > 1 and min(counts) == max(counts) > tabbed and not spaces:
        readings = [by_blanks, by_tabs]  # as many spaces in every row: they divide columns too
    else:
        readings = [by_tabs, by_blanks]
    return next((way for way in readings if layout is None or layout.at_width(way[0])), readings[0])
