"""How a file's lines divide into cells, and which lines and columns are not tokens and their inputs."""

import re
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import pairwise

from gmcrf.errors import DataWarning, warn
from gmcrf.io.columns import header
from gmcrf.io.columns.dialect.delimiters import (
    blank_delimiter,
    csv_delimiter,
    csv_width,
    split_at_blanks,
    split_at_tabs,
    split_csv,
    trim,
)
from gmcrf.io.columns.dialect.ids import LEAST_ROWS, find_ids
from gmcrf.io.columns.layout import Layout
from gmcrf.io.columns.opening import Line, Opening
from gmcrf.labels.spelling import is_tag, read_in_any_spelling

ROWS_JUDGED = 300
TITLE_LINES = 4  # at most, above a header

_SETTING = re.compile(r"#+ ?(newdoc|newpar|[\w.-]+( id)? =)( |$)|#+ ?\w+(_id|\.\w+)=")  # such as # sent_id = 1


class Dialect:
    """What the opening of a column or CSV file shows.

    Attributes:
        delimiter: That of CSV, a tab, or a space for any run of blanks.
        is_csv: Whether cells may be quoted.
        names: Those of the header, if there is one.
        rows: The opening rows of tokens.
        ids: The columns that place a token and do not describe it.
    """

    def __init__(
        self,
        opening: Opening,
        format: str | None = None,
        layout: Layout | None = None,
        chosen: Collection[str] = (),
        trusted: bool = False,
    ) -> None:
        """`chosen` are the columns that the user has named. If those are `trusted`, only a header's names count."""
        self._layout, self._opening = layout, opening
        lines = _without_title(opening.lines)
        self.title_lines = lines[0].number - 1 if 0 < len(lines) < len(opening.lines) else 0
        lines = _without_comments(lines)
        self.first_line = lines[0].number if lines else 0
        self._find_delimiter([line.text for line in lines] or ["x"], format)
        self.names: tuple[str, ...] = ()
        self._take_rows(lines)
        if self.rows and self._has_header(chosen, trusted):
            self.names = tuple(name.strip() for name in self.rows[0])
            self._take_rows([line for line in lines[1:] if line.text != lines[0].text])

        def may_guess(column: int) -> bool:
            is_chosen = str(column) in chosen or str(column - self.width) in chosen
            if column == self.width - 1:  # without options it would be the label
                return not is_chosen and (bool(chosen) or not trusted)
            return not trusted or (bool(chosen) and not is_chosen)

        self.ids = find_ids(self.rows, self._gaps, self.names, layout, may_guess)

    def split(self, line: str) -> list[str]:
        """The cells of a line, before any are mended by `fit`."""
        if self.is_csv:
            return split_csv(line, self.delimiter, self.skips_spaces)
        return line.split("\t") if self.delimiter == "\t" else split_at_blanks(line)

    def fit(self, cells: list[str], line: str) -> list[str]:
        """A line's cells in the file's width, if any reading gives that."""
        if len(cells) == self.width and (self.is_csv or cells[-1]):
            return cells
        readings = [cells[: self.width]] if len(trim(cells)) <= self.width else []
        if not self.is_csv:
            readings = [split_at_tabs(line), *readings, split_at_blanks(line) if "\t" not in line.strip() else []]
        return next((reading for reading in readings if len(reading) == self.width), trim(cells))

    def is_comment(self, line: str, inside: bool) -> bool:
        """Whether a line that starts with # is a comment and no token. It may be `inside` a sequence."""
        if self.ids.counter == 0:  # a token's row starts with its number
            return True
        cells, words = self.fit(self.split(line), line), split_at_blanks(line)
        fits = len(cells) == self.width
        if fits and self.width > 1 and self.delimiter != " " and self.delimiter in line:
            opens_remark = cells[0].strip().startswith("# ") and (self.is_csv or not inside)
            return opens_remark and self._is_no_label(cells[-1])
        if _SETTING.match(line):
            return True
        is_marked = not words[0].strip("#")  # unlike a #hashtag
        if len(words) == 1:
            return is_marked and not fits and not inside
        if fits:
            return is_marked and not inside and (self.width == 1 or self._is_no_label(cells[-1]))
        last = trim(cells)[-1]
        is_faulty_row = last in self._last_values or read_in_any_spelling(last)
        return not is_faulty_row and (is_marked or not inside)

    def counts_sentences(self) -> bool:
        """Whether only the numbers of the tokens show where sequences begin."""
        if self.ids.counter is None or any(self._gaps) or self.ids.sentences:
            return False
        return sum(self.is_first_number(row[self.ids.counter]) for row in self.rows) > 1

    def is_first_number(self, cell: str) -> bool:
        """Whether a token's number is that of the file's first. In `2-1`, the number is 1."""
        assert self.ids.counter is not None
        return cell.rpartition("-")[2] == self.rows[0][self.ids.counter].rpartition("-")[2]

    @cached_property
    def _last_values(self) -> set[str]:
        return {row[-1] for row in self.rows}

    def _is_no_label(self, cell: str) -> bool:
        return header.stands_out(cell, self._last_values)

    def _find_delimiter(self, lines: Sequence[str], format: str | None) -> None:
        delimiter = None if format == "columns" else csv_delimiter(lines, format == "csv", self._opening.suffixes)
        self.is_csv, self.skips_spaces = delimiter is not None, False
        if delimiter is None:
            self.width, self.delimiter = blank_delimiter(lines, self._layout)
        else:
            self.skips_spaces = delimiter == " " or all(f"{delimiter} " in line for line in lines[:LEAST_ROWS])
            self.width, self.delimiter = csv_width(lines, delimiter, self.skips_spaces), delimiter

    def _take_rows(self, lines: Sequence[Line]) -> None:
        """Keep the rows that have the file's width, and note whether another line comes before each."""
        rows = {number: self.fit(self.split(text), text) for number, text in lines[:ROWS_JUDGED]}
        rows = {number: row for number, row in rows.items() if len(row) == self.width and any(row)}
        self.rows = list(rows.values())
        hashed = {number for number, text in self._opening.lines if text[0] == "#"}  # these may be tokens
        self._gaps = [False]
        self._gaps += (b > a + 1 and not hashed.issuperset(range(a + 1, b)) for a, b in pairwise(rows))

    def _has_header(self, chosen: Collection[str], trusted: bool) -> bool:
        """Whether the first row has names that the user chose, usual names, or no label where the others have one."""
        first, others = [cell.strip() for cell in self.rows[0]], [row for row in self.rows[1:] if row != self.rows[0]]
        known = self._layout.names if self._layout else ()
        if self.width == 1:
            return first[0] in known or (self.is_csv and header.word_column(first) is not None)
        if {cell.lower() for cell in first} & {name.lower() for name in chosen if not re.fullmatch(r"-?\d*", name)}:
            return True
        last_values = {row[-1].strip() for row in others}
        if first[-1] in last_values:
            return False
        if header.has_usual_names(first) or (known and {*first} <= {*known}):
            return True
        if trusted or len(others) < LEAST_ROWS or not all(map(_may_be_name, first[1:])):
            return False
        if self._layout is not None and self.width != self._layout.width:  # the last column may be one of words
            return False
        first_values = {row[0] for row in others}
        heads_first_label = "O" in first_values and header.stands_out(first[0], first_values)
        if not heads_first_label and not header.stands_out(first[-1], last_values):
            return False
        warn(f"{self._opening.name}, line {self.first_line}: {first} is taken for a header row", DataWarning)
        return True


def _may_be_name(cell: str) -> bool:
    return any(map(str.isalpha, cell)) and not is_tag(cell) and not read_in_any_spelling(cell)


def _without_title(lines: list[Line]) -> list[Line]:
    """The lines from a header on, if only titles stand above it."""
    if lines and re.fullmatch("sep=.", lines[0].text):  # Excel's note of the delimiter
        lines = lines[1:]
    for number, line in enumerate(lines[: TITLE_LINES + 1]):
        cells = [cell for cell in re.split('[\t,;"]', line.text) if cell.strip()]
        if len(cells) > 1 and not line.text.startswith("# "):
            return lines[number:] if header.has_usual_names(cells) else lines
    return lines


def _without_comments(lines: list[Line]) -> list[Line]:
    """The lines that surely are no comments, or if there are none, those that may not be."""
    rows = [line for line in lines if "#" not in line.text or not line.text.lstrip(" \t").startswith("#")]
    first = lines[0].text if lines else ""
    if re.match(r"#\w*[\t,;]", first) and header.has_usual_names(re.split("[\t,;]", first)):
        return [lines[0], *rows]
    return rows or [line for line in lines if not _SETTING.match(line.text)]
