"""Column files whose sentences differ in width, as those with a column for each predicate do."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gmcrf.errors import DataError

_TABS = re.compile(r" *\t[ \t]*")


class Paragraph(NamedTuple):
    """The rows of one sentence."""

    lines: list[int]  # of each row, from 1
    rows: list[list[str]]
    comments: list[str]


def cells(line: str) -> list[str]:
    """Split a line at its tabs if it has any, and otherwise at spaces."""
    line = line.strip(" \t")
    if "\t" not in line:
        return [cell for cell in line.split(" ") if cell]
    parts = line.split("\t")
    return _TABS.split(line) if " " in line or "" in parts else parts


class Sheet:
    """A file's lines. Those that are not replaced are written back as they were."""

    def __init__(self, text: str, name: str) -> None:
        self.lines, self.name = text.removesuffix("\n").split("\n"), name

    def place(self, line: int) -> str:
        return f"{self.name}, line {line}"

    def fault(self, line: int, cause: str) -> DataError:
        return DataError(f"{self.place(line)}: {cause}")

    def paragraphs(self, comment: str | tuple[str, ...]) -> Iterator[Paragraph]:
        """Yield each sentence's rows. Lines that begin with `comment` are comments."""
        lines, rows, comments = current = Paragraph([], [], [])
        for number, line in enumerate([*self.lines, ""], 1):
            if line.startswith(comment):
                comments.append(line)
            elif row := cells(line):
                lines.append(number)
                rows.append(row)
            elif rows:
                yield current
                lines, rows, comments = current = Paragraph([], [], [])

    def columns(self, paragraph: Paragraph, least: int) -> list[tuple[str, ...]]:
        """Transpose a sentence's rows, which must be equally wide and have at least `least` cells."""
        widths = list(map(len, paragraph.rows))
        if min(widths) < max(least, *widths):
            usual = max(least, max(widths, key=widths.count))
            line, width = next(pair for pair in zip(paragraph.lines, widths) if pair[1] != usual)
            raise self.fault(line, f"the row has {width} columns, but its sentence needs {usual}")
        return list(zip(*paragraph.rows))

    def with_rows(self, rows: Iterable[tuple[int, Iterable[str]]]) -> str:
        """The text with other cells on these lines."""
        lines = self.lines.copy()
        for line, row in rows:
            lines[line - 1] = ("\t" if "\t" in lines[line - 1] else " ").join(row)
        return "\n".join([*lines, ""])
