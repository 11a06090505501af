"""What divides the cells of a file: a CSV delimiter, tabs, or any blanks."""

import csv
import re
from collections import Counter
from collections.abc import Sequence

from gmcrf.io.columns import header
from gmcrf.io.columns.layout import Layout
from gmcrf.labels.spelling import read_in_any_spelling

LINES_JUDGED = 50
EMPTY_ROW = '""'  # as the csv module writes a row of one empty cell
SAME_WIDTH = 0.7  # the share of a CSV file's lines that have as many cells; others may be cut by a quoted line break


def csv_delimiter(lines: Sequence[str], is_named: bool, suffixes: Sequence[str]) -> str | None:
    """What divides the cells, if the lines are CSV. `is_named` is whether the user has said that they are."""
    sample = [line for line in lines if line != EMPTY_ROW] or lines
    lines, has_suffix = sample[:LINES_JUDGED], ".csv" in suffixes
    if all("\t" in line.strip(" ") for line in lines):
        return "\t" if is_named or _has_quoted_cells(sample, "\t") else None
    if header.has_usual_names(lines[0].split("|")):
        return "|"
    word_counts = [len(split_at_blanks(line)) for line in lines]
    widths = {delimiter: _common_width(lines, delimiter) for delimiter in ";,"}
    delimiter = max(widths, key=widths.__getitem__)
    if widths[delimiter] < 2:
        if _has_quoted_cells(lines, " ") and min(word_counts) > 1:
            return " "
        is_one_column = has_suffix and word_counts.count(1) > len(lines) / 2
        return "," if is_named or is_one_column else None
    if is_named or has_suffix:
        return delimiter
    # A column file may have a comma in every row too.
    rows = [split_csv(line, delimiter, True) for line in lines]
    if header.has_usual_names(rows[0]) or any(read_in_any_spelling(row[-1]) and " " not in row[-1] for row in rows):
        return delimiter
    may_be_columns = 1 < min(word_counts) == max(word_counts)
    has_words = sum(bool(re.search(r"[^\d\s,;.]", line)) for line in lines) > 1  # and not bare numbers or commas
    return delimiter if has_words and not may_be_columns else None


def _common_width(lines: Sequence[str], delimiter: str) -> int:
    """The number of cells that most lines have, or 0."""
    if sum(delimiter in line for line in lines) < len(lines) / 2:
        return 0
    width, count = Counter(len(split_csv(line, delimiter, True)) for line in lines).most_common(1)[0]
    return width if count >= SAME_WIDTH * len(lines) else 0


def _has_quoted_cells(lines: Sequence[str], delimiter: str) -> bool:
    """Whether every row ends in a quoted cell, or the token `"` is spelt only as a spreadsheet does."""
    if all(line.rstrip().endswith('"') and re.search(f'{delimiter}"[^"]+"\\s*$', line) for line in lines):
        return True
    cells = {cell for line in lines if '"' in line for cell in line.split(delimiter)}
    return '""""' in cells and '"' not in cells


def csv_width(lines: Sequence[str], delimiter: str, skips_spaces: bool) -> int:
    """The width of a CSV file that opens with these rows. A spreadsheet's empty last columns do not count."""
    widths = [len(trim(split_csv(line, delimiter, skips_spaces))) for line in lines[:LINES_JUDGED]]
    return max(widths[0], Counter(widths).most_common(1)[0][0], 1)


def blank_delimiter(lines: Sequence[str], layout: Layout | None) -> tuple[int, str]:
    """The width of a column file that opens with these rows; and a tab if only tabs divide, or else a space."""
    has_spaces = layout is not None and layout.spaces
    tabbed, with_empty = len(split_at_tabs(lines[0])), len(trim(lines[0].split("\t")))
    if tabbed < with_empty and any(len(split_at_tabs(line)) == with_empty for line in lines):
        return with_empty, "\t"  # the first row has an empty cell
    word_count = len(split_at_blanks(lines[0]))
    by_blanks, by_tabs = (word_count, " "), (tabbed, "\t")
    if tabbed == 1:
        # A bare list of tokens has no tab to show that "New York" is one of them.
        is_bare = has_spaces and any(len(split_at_blanks(line)) == 1 for line in lines)
        readings = [by_tabs, by_blanks] if is_bare else [by_blanks]
    elif word_count > tabbed and not has_spaces and _spaces_divide(lines):
        readings = [by_blanks, by_tabs]
    else:
        readings = [by_tabs, by_blanks]
    return next((way for way in readings if layout is None or layout.at_width(way[0])), readings[0])


def _spaces_divide(lines: Sequence[str]) -> bool:
    """Whether every row has as many spaces, which are not those of an id such as `Sentence: 1`."""
    rows = list(map(split_at_blanks, lines))
    if len(rows) == 1 or len(set(map(len, rows))) > 1:
        return False
    return not all(header.meaning_of(row[0]) == "sentence" for row in rows[:2])


def split_csv(line: str, delimiter: str, skips_spaces: bool) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=skips_spaces))
    except csv.Error:  # the reader has the message for this
        return [line]


def split_at_blanks(line: str) -> list[str]:
    cells = line.replace("\t", " ").split(" ")
    return list(filter(None, cells)) if "" in cells else cells


def split_at_tabs(line: str) -> list[str]:
    """The cells between tabs, without those that are empty."""
    return [cell for cell in (cell.strip(" ") for cell in line.split("\t")) if cell]


def trim(cells: list[str]) -> list[str]:
    """Remove the empty cells at the end."""
    end = len(cells)
    while end and not cells[end - 1].strip(" "):
        end -= 1
    return cells[:end]
