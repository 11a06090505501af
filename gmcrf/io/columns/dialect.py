"""How a file's lines divide into cells, and which lines and columns are not tokens and their inputs."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import groupby, pairwise

from gmcrf.errors import DataWarning, warn
from gmcrf.io.columns import header
from gmcrf.io.columns.layout import Layout
from gmcrf.io.columns.opening import Line, Opening
from gmcrf.labels.spelling import is_tag, read_in_any_spelling

TITLE_LINES = 4  # at most, above a header
LEAST_ROWS = 3  # from which counting, or an id that repeats, is more than chance

_SETTING = re.compile(r"#+ ?(newdoc|newpar|[\w.-]+( id)? =)( |$)|#+ ?\w+(_id|\.\w+)=")  # such as # sent_id = 1
_ID = re.compile(r"(?![-+]?\d*\.\d+$).*\d")  # it has a digit, but is no fraction


class Dialect:
    """What the opening of a column or CSV file shows.

    Attributes:
        delimiter: A comma, a semicolon, a tab, or a space for any run of blanks.
        is_csv: Whether cells may be quoted.
        names: Those of the header, if there is one.
        rows: The opening rows of tokens.
        ids: The columns that place a token and do not describe it. Of these, a change in one of `sentence_ids`
            starts a sequence, as it does a document in `document_ids`, and `counter` numbers the tokens.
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
        self._layout, self._lines = layout, opening.lines
        lines = _without_title(opening.lines)
        self.title_lines = lines[0].number - 1 if lines and lines[0] is not opening.lines[0] else 0
        lines = _without_comments(lines)
        self.first_line = lines[0].number if lines else 0
        texts = [line.text for line in lines] or ["x"]
        delimiter = None if format == "columns" else _csv_delimiter(texts, format == "csv", opening.suffixes)
        self.is_csv = delimiter is not None
        self.skips_spaces = self.is_csv and (delimiter == " " or all(f"{delimiter} " in text for text in texts[:3]))
        if delimiter is None:
            self.width, self.delimiter = _blank_dialect(texts, layout)
        else:
            self.delimiter = delimiter
            widths = [len(_trimmed(self.split(text))) for text in texts[:50]]
            self.width = max(widths[0], Counter(widths).most_common(1)[0][0], 1)
        self.names: tuple[str, ...] = ()
        self._take_rows(lines)
        if self.rows and self._has_header(chosen, trusted, opening.name):
            self.names = tuple(name.strip() for name in self.rows[0])
            self._take_rows([line for line in lines[1:] if line.text != lines[0].text])
        self._find_ids(chosen, trusted)

    def split(self, line: str) -> list[str]:
        """The cells of a line, before any are mended by `fit`."""
        if self.is_csv:
            return _csv_cells(line, self.delimiter, self.skips_spaces)
        return line.split("\t") if self.delimiter == "\t" else _words(line)

    def fit(self, cells: list[str], line: str) -> list[str]:
        """A line's cells in the file's width, if any reading gives that."""
        if len(cells) == self.width and (self.is_csv or cells[-1]):
            return cells
        readings = [cells[: self.width]] if len(_trimmed(cells)) <= self.width else []
        if not self.is_csv:
            readings = [_tabbed(line), *readings, _words(line) if "\t" not in line.strip() else []]
        return next((reading for reading in readings if len(reading) == self.width), _trimmed(cells))

    def is_comment(self, line: str, inside: bool) -> bool:
        """Whether a line that starts with # is a comment and no token. It may be `inside` a sequence."""
        cells = self.fit(self.split(line), line)
        fits, words = len(cells) == self.width, _words(line)
        if fits and self.width > 1 and self.delimiter != " " and self.delimiter in line:
            return self.counter == 0 or (line.startswith("# ") and self.is_csv and self._is_no_label(cells[-1]))
        if self.counter == 0 or _SETTING.match(line):
            return True
        is_marked = not words[0].strip("#")
        if len(words) == 1:
            return is_marked and not fits and not inside
        if fits:
            return is_marked and not inside and (self.width == 1 or self._is_no_label(cells[-1]))
        last = _trimmed(cells)[-1]
        return last not in self._last_values and not read_in_any_spelling(last) and (is_marked or not inside)

    @cached_property
    def _last_values(self) -> set[str]:
        return {row[-1] for row in self.rows}

    def _is_no_label(self, cell: str) -> bool:
        return header.stands_out(cell, self._last_values)

    def _take_rows(self, lines: Sequence[Line]) -> None:
        rows = {line.number: self.fit(self.split(line.text), line.text) for line in lines}
        rows = {number: row for number, row in rows.items() if len(row) == self.width and any(row)}
        self.rows = list(rows.values())
        # Whether another line, such as an empty one, comes before each row. One that starts with # may be a token.
        hashed = {line.number for line in self._lines if line.text.startswith("#")}
        self._gaps = [False, *(not hashed.issuperset(range(before + 1, after)) for before, after in pairwise(rows))]

    def _has_header(self, chosen: Collection[str], trusted: bool, source: str) -> bool:
        first, others = [cell.strip() for cell in self.rows[0]], [row for row in self.rows[1:] if row != self.rows[0]]
        last_values = {row[-1].strip() for row in others}
        known = self._layout.names if self._layout else ()
        if self.width == 1:
            return first[0] in known or (self.is_csv and header.word_column(first) is not None)
        if {cell.lower() for cell in first} & {name.lower() for name in chosen if not re.fullmatch(r"-?\d*", name)}:
            return True
        if first[-1] in last_values:
            return False
        if header.has_usual_names(first) or (known and {*first} <= {*known}):
            return True
        if trusted or len(others) < LEAST_ROWS or not all(map(_may_be_name, first[1:])):
            return False
        ends = [(first[-1], last_values), (first[0], {row[0] for row in others})]
        is_header = header.stands_out(*ends[0]) or ("O" in ends[1][1] and header.stands_out(*ends[1]))
        # In a file to tag, the last column may be one of words.
        if is_header and (self._layout is None or self.width == self._layout.width):
            warn(f"{source}, line {self.first_line}: {first} is taken for a header row", DataWarning)
            return True
        return False

    def _find_ids(self, chosen: Collection[str], trusted: bool) -> None:
        meanings = list(map(header.meaning_of, self.names)) or [None] * self.width
        has_word = header.word_column(self.names) is not None
        self.counter: int | None = None
        self.sentence_ids = [column for column, meaning in enumerate(meanings) if meaning == "sentence"]
        self.document_ids = [column for column, meaning in enumerate(meanings) if meaning == "document"]
        self.has_named_sentences = bool(self.sentence_ids)
        is_placing = [meaning in ("sentence", "document", "number", "id", "offset") for meaning in meanings]
        ids = [column for column in range(self.width) if is_placing[column]]
        room = self.width - (1 if self._layout or has_word else 2)  # a word and its label must remain
        if self._layout and self._layout.reads_numbers() and not self.names:
            room = 0
        least = 1 if self._layout and self._layout.ids else LEAST_ROWS
        for column, meaning in enumerate(meanings):
            is_leading = column < room and set(range(column)) <= set(ids)
            may_guess = meaning is None and is_leading and not (trusted and (not chosen or str(column) in chosen))
            if meaning not in ("id", "number") and not may_guess:
                continue
            values = [row[column].strip() for row in self.rows]
            if may_guess and (len(values) < min(least, 2) or self._holds_tags(column + 1, is_last=room == column + 1)):
                continue
            if meaning == "number" or (len(values) >= least and counts_tokens(values)):
                self.counter = column
            elif _numbers_sentences(values, self._gaps, least):
                self.sentence_ids.append(column)
            elif any(values):
                continue
            ids.append(column)
        self.ids = tuple(sorted(set(ids)))
        self.has_gaps = any(self._gaps)

    def _holds_tags(self, column: int, is_last: bool) -> bool:
        """Whether only tags would remain of a file to tag, as in `1 O`."""
        return bool(self._layout) and is_last and all(is_tag(row[column]) for row in self.rows)

    def counts_sentences(self) -> bool:
        """Whether only the numbers of the tokens show where sequences begin."""
        if self.counter is None or self.has_gaps or self.sentence_ids:
            return False
        return sum(row[self.counter] == self.rows[0][self.counter] for row in self.rows) > 1


def counts_tokens(values: Sequence[str]) -> bool:
    """Whether values count 1, 2, 3, and perhaps start again."""
    if not values or not values[0].isdecimal():
        return False
    numbers = [int(value) if value.isdecimal() and len(value) < 12 else -9 for value in values]
    steps = sum(after == before + 1 for before, after in pairwise(numbers))
    restarts = sum(after in (0, 1) and after <= before and after <= numbers[0] for before, after in pairwise(numbers))
    return steps >= restarts and steps + restarts >= 0.9 * (len(values) - 1)


def _numbers_sentences(values: Sequence[str], gaps: Sequence[bool], least: int) -> bool:
    """Whether values are ids that are given once for each sequence, or repeated on each of its rows."""
    if not values or not values[0] or not all(_ID.match(value) for value in set(values) if value):
        return False
    runs = [value for value, _ in groupby(filter(None, values))]
    if values[0].isdecimal() and len(values) < least:
        return False
    changes = [gap for (before, after), gap in zip(pairwise(values), gaps[1:]) if after and after != before]
    follows_gaps = not any(gaps) or sum(changes) >= 0.9 * len(changes) or sum(gaps) < len(changes)
    rises = len(runs) == len(set(runs)) or (len(set(runs)) > 2 and 2 * runs.count(runs[0]) <= len(set(runs)))
    return rises and follows_gaps and (2 * len(runs) <= len(values) or len(values) == least == 1)


def _may_be_name(cell: str) -> bool:
    return any(map(str.isalpha, cell)) and not is_tag(cell) and not read_in_any_spelling(cell)


def _without_title(lines: list[Line]) -> list[Line]:
    """The lines from a header on, if only titles stand above it."""
    for number, line in enumerate(lines[: TITLE_LINES + 1]):
        cells = [cell for cell in re.split('[\t,;"]', line.text) if cell.strip()]
        if len(cells) > 1 and not line.text.startswith("# "):
            return lines[number:] if header.has_usual_names(cells) else lines
    return lines


def _without_comments(lines: list[Line]) -> list[Line]:
    """The lines that surely are no comments, or if there are none, those that may not be."""
    rows = [line for line in lines if not line.text.lstrip(" \t").startswith("#")]
    first = lines[0].text if lines else ""
    if re.match(r"#\w*[\t,;]", first) and header.has_usual_names(re.split("[\t,;]", first)):
        return [lines[0], *rows]
    return rows or [line for line in lines if not _SETTING.match(line.text)]


def _csv_delimiter(lines: Sequence[str], is_named: bool, suffixes: Sequence[str]) -> str | None:
    """What divides the cells, if the lines are CSV. Column files may have a comma in every row too."""
    lines, has_suffix = lines[:50], ".csv" in suffixes
    if all("\t" in line.strip(" ") for line in lines):
        return "\t" if is_named or _has_quoted_cells(lines, "\t") else None
    widths = {delimiter: _common_width(lines, delimiter) for delimiter in ";,"}
    delimiter = max(widths, key=widths.__getitem__)
    counts = [len(_words(line)) for line in lines]
    may_be_columns = 1 < min(counts) == max(counts)
    if widths[delimiter] < 2:
        if _has_quoted_cells(lines, " ") and min(counts) > 1:
            return " "
        return "," if is_named or (has_suffix and 2 * counts.count(1) > len(counts)) else None
    if is_named or has_suffix:
        return delimiter
    rows = [_csv_cells(line, delimiter, True) for line in lines]
    if header.has_usual_names(rows[0]) or any(read_in_any_spelling(row[-1]) and " " not in row[-1] for row in rows):
        return delimiter
    are_cells = sum(bool(re.search(r"[^\d\s,;.]", line)) for line in lines) > 1  # and not bare numbers or commas
    return delimiter if are_cells and not may_be_columns else None


def _common_width(lines: Sequence[str], delimiter: str) -> int:
    """The number of cells that most lines have, or 0."""
    if 2 * sum(delimiter in line for line in lines) < len(lines):
        return 0
    width, count = Counter(len(_csv_cells(line, delimiter, True)) for line in lines).most_common(1)[0]
    return width if count >= 0.7 * len(lines) else 0


def _has_quoted_cells(lines: Sequence[str], delimiter: str) -> bool:
    """Whether every row ends in a quoted cell, or a file with a header has a spreadsheet's doubled quotes."""
    if all(re.search(f'{delimiter}"[^"]+"\\s*$', line) for line in lines):
        return True
    cells = {cell for line in lines for cell in line.split(delimiter)}
    return '""""' in cells and '"' not in cells and header.has_usual_names(lines[0].split(delimiter))


def _csv_cells(line: str, delimiter: str, skips_spaces: bool) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=skips_spaces))
    except csv.Error:  # the reader has the message for this
        return [line]


def _blank_dialect(lines: Sequence[str], layout: Layout | None) -> tuple[int, str]:
    """The width of a column file that opens with these rows, and whether tabs alone divide its cells."""
    spaces = layout is not None and layout.spaces
    counts = [len(_words(line)) for line in lines]
    tabbed, with_empty = len(_tabbed(lines[0])), len(_trimmed(lines[0].split("\t")))
    if tabbed < with_empty and any(len(_tabbed(line)) == with_empty for line in lines):
        return with_empty, "\t"  # the first row has an empty cell
    by_blanks, by_tabs = (counts[0], " "), (tabbed, "\t")
    if tabbed == 1:
        # A bare list of tokens has no tab to show that "New York" is one of them.
        readings = [by_tabs, by_blanks] if spaces and min(counts) == 1 else [by_blanks]
    elif len(lines) > 1 and min(counts) == max(counts) > tabbed and not spaces and not _opens_with_id(lines):
        readings = [by_blanks, by_tabs]  # as many spaces in every row: they divide columns too
    else:
        readings = [by_tabs, by_blanks]
    return next((way for way in readings if layout is None or layout.at_width(way[0])), readings[0])


def _opens_with_id(lines: Sequence[str]) -> bool:
    """Whether the space in each row is that of an id such as `Sentence: 1`."""
    return header.meaning_of(_words(lines[0])[0]) == "sentence" == header.meaning_of(_words(lines[1])[0])


def _words(line: str) -> list[str]:
    return list(filter(None, line.replace("\t", " ").split(" ")))


def _tabbed(line: str) -> list[str]:
    return [cell for cell in (cell.strip(" ") for cell in line.split("\t")) if cell]


def _trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells at the end."""
    end = len(cells)
    while end and not cells[end - 1].strip(" "):
        end -= 1
    return cells[:end]
