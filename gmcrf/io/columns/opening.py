"""A file's first lines, from which the way to read it is settled for good."""

import os
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import PurePath
from typing import NamedTuple

from gmcrf._kernels import token_lines
from gmcrf.io import files
from gmcrf.io.files import Source, TextBlock

SAMPLE_LINES = 1000
MARKER = "-DOCSTART-"
BYTE_ORDER_MARK = "\ufeff"

Cut = Callable[[bytearray, int], int]  # as `files.blocks` takes it


class Line(NamedTuple):
    number: int
    text: str


class Opening:
    """A file whose first `lines` have been read, without those that are empty or -DOCSTART-.

    Nothing depends on where blocks are cut. With `eager`, a stream's sample ends with its first sequence, so that a
    pipe is never kept waiting.
    """

    def __init__(self, source: Source, encoding: str, eager: bool) -> None:
        self.name, self.encoding, self.newline = files.name_of(source), encoding, b""
        self.suffixes = PurePath(self.name.lower()).suffixes[-2:]  # the last may be that of its compression
        self._cut: Cut = last_line_end
        self._unread = files.blocks(source, encoding, lambda text, seen: self._cut(text, seen))
        self._texts: list[bytes] = []
        is_file = isinstance(source, str | os.PathLike) and os.path.isfile(source)
        self.lines = list(self._sample(eager and not is_file))
        self.newline = self.newline or b"\n"

    def _sample(self, eager: bool) -> Iterator[Line]:
        count, has_row = 0, False  # until it has a row, the lines may all be comments
        for block in self._unread:
            self._texts.append(block.text)
            for number, (line, newline) in enumerate(token_lines.each_line(block.text), block.line):
                self.newline = self.newline or newline
                text = without_mark(line.decode())
                first_cell = text.replace("\t", " ").lstrip(" ").partition(" ")[0]
                if first_cell not in ("", MARKER):
                    yield Line(number, text)
                    count, has_row = count + 1, has_row or not first_cell.startswith("#")
                elif has_row and eager:
                    return
                if has_row and count >= SAMPLE_LINES:
                    return

    def blocks(self, cut: Cut) -> Iterator[TextBlock]:
        """The whole file, in blocks that end with a line break, where `cut` allows."""
        self._cut, rest, line = cut, bytearray(), 1
        while self._texts:  # the sample is cut as the rest will be
            seen = len(rest)
            rest += self._texts.pop(0)
            if end := cut(rest, seen):
                text = bytes(memoryview(rest)[:end])
                del rest[:end]
                yield TextBlock(text, line)
                line += token_lines.line_count(text)
        following = next(self._unread, TextBlock(b"", 0))
        for text, number in chain([TextBlock(bytes(rest) + following.text, line)], self._unread):
            if text:
                yield TextBlock(text if text.endswith((b"\n", b"\r")) else text + self.newline, number)

    def line_blocks(self) -> Iterator[tuple[list[str], int]]:
        """The whole file in runs of lines, which end in LF, each with the number of its first."""
        for block in self.blocks(last_line_end):
            text = block.text
            if b"\r" in text:
                text = text.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            lines = text.decode().splitlines(keepends=True)
            if len(lines) > text.count(b"\n"):  # a token holds a character, such as U+0085, that only str breaks at
                lines = list(map(bytes.decode, text.splitlines(keepends=True)))
            yield lines, block.line


def last_line_end(text: bytearray, seen: int) -> int:
    """The end of the last whole line. A CR at the very end may be half of a break."""
    return max(text.rfind(b"\n", seen), text.rstrip(b"\r").rfind(b"\r", max(seen - 2, 0))) + 1


def without_marks(lines: list[str]) -> tuple[list[str], list[int]]:
    """Lines without the byte-order marks of joined files, and the places of those that had one."""
    if BYTE_ORDER_MARK not in "".join(lines):
        return lines, []
    return list(map(without_mark, lines)), [place for place, line in enumerate(lines) if without_mark(line) != line]


def without_mark(line: str) -> str:
    """A line without the byte-order mark of a joined file. Before a blank, the mark is a token."""
    return line[1:] if line.startswith(BYTE_ORDER_MARK) and line[1:2] not in (" ", "\t") else line
