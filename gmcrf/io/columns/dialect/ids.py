"""The columns that place a token and do not describe it: its number, its sentence, its document, its offsets."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from gmcrf.io.columns import header
from gmcrf.io.columns.layout import Layout
from gmcrf.labels.spelling import is_tag

LEAST_ROWS = 3  # from which counting, or an id that repeats, is more than chance
NEARLY_ALL = 0.9  # the share of the rows that must follow a pattern; people delete and add some by hand

_ID = re.compile(r"(?![-+]?\d*\.(?!0$)\d+$).*\d")  # it has a digit, but is no fraction; pandas writes 1 as 1.0
_TOKEN_NUMBER = re.compile(r"(?:\d{1,9}-(?=[1-9]\d?\d?$))?(\d{1,11})(?:\.0?)?")  # 7, 7. or 7.0; 2-7 in sentence 2
_PLACING = ("sentence", "document", "number", "id", "offset")


@dataclass
class Ids:
    """All such `columns`. A change in one of `sentences` starts a sequence, and in one of `documents` a document."""

    columns: set[int] = field(default_factory=set)
    sentences: list[int] = field(default_factory=list)
    documents: list[int] = field(default_factory=list)
    counter: int | None = None  # numbers the tokens
    are_named: bool = False  # whether a header names the column of sentences


def find_ids(
    rows: Sequence[Sequence[str]],
    gaps: Sequence[bool],
    names: Sequence[str],
    layout: Layout | None,
    may_guess: Callable[[int], bool],
) -> Ids:
    """Find ids by a header's names, and by their values in the first columns and in the last.

    Args:
        rows: The opening rows.
        gaps: Whether an empty line or the like comes before each.
        may_guess: Whether the user's options leave room to take a column for ids by its values alone.
    """
    width = len(names) or (len(rows[0]) if rows else 0)
    meanings = list(map(header.meaning_of, names)) or [None] * width
    ids = Ids(
        columns={column for column, meaning in enumerate(meanings) if meaning in _PLACING},
        sentences=header.columns_meaning(names, "sentence"),
        documents=header.columns_meaning(names, "document"),
        are_named="sentence" in meanings,
    )
    least = 1 if layout and layout.ids else LEAST_ROWS
    for column, meaning in enumerate(meanings):
        if meaning is None:
            is_leading = set(range(column)) <= ids.columns and _leaves_enough(column, rows, names, layout)
            is_last = column == width - 1 and _may_end_in_ids(rows, names, layout)
            if len(rows) < min(least, 2) or not (is_leading or is_last) or not may_guess(column):
                continue
        elif meaning not in ("id", "number"):
            continue
        values = [row[column].strip() for row in rows]
        if meaning == "number" or (len(values) >= least and counts_tokens(values)):
            if ids.counter is None or meaning or column < width - 1:
                ids.counter = column
        elif _numbers_sentences(values, gaps, least):
            ids.sentences.append(column)
        elif any(values):
            continue
        ids.columns.add(column)
    return ids


def _leaves_enough(column: int, rows: Sequence[Sequence[str]], names: Sequence[str], layout: Layout | None) -> bool:
    """Whether a word, and in a training file its label, would remain after this column."""
    remaining = len(rows[0]) - column - 1 if rows else 0
    if layout is None:
        return remaining >= (2 if header.word_column(names) is None else 1)
    if layout.reads_numbers() and not names:
        return False
    return remaining > 1 or (remaining == 1 and not all(is_tag(row[-1]) for row in rows))  # not `1 O`


def _may_end_in_ids(rows: Sequence[Sequence[str]], names: Sequence[str], layout: Layout | None) -> bool:
    """Whether the last column may hold ids. Labels can be numbers too, so the label must show elsewhere."""
    if layout is not None:
        return layout.width - 1 in layout.ids and bool(rows) and len(rows[0]) > 1
    last = {row[-1] for row in rows} - {""}
    if len(last) < LEAST_ROWS or not all(map(_ID.match, last)):  # a flag that is rarely set is no id
        return False
    if header.label_column(names) is not None:
        return True
    before_last = {row[-2] for row in rows} if len(rows[0]) > 2 else set()
    return len(before_last) > 1 and all(map(is_tag, before_last))


def counts_tokens(values: Sequence[str]) -> bool:
    """Whether values count 1, 2, 3, and perhaps start again."""
    if not values or not _TOKEN_NUMBER.fullmatch(values[0]):
        return False
    numbers = [int(match[1]) if (match := _TOKEN_NUMBER.fullmatch(value)) else None for value in values]
    pairs = [(before, after) for before, after in pairwise(numbers) if before is not None and after is not None]
    steps = sum(after == before + 1 for before, after in pairs)
    restarts = sum(after <= min(1, before, numbers[0] or 0) for before, after in pairs)
    return steps >= restarts and steps + restarts >= NEARLY_ALL * (len(values) - 1)


def _numbers_sentences(values: Sequence[str], gaps: Sequence[bool], least: int) -> bool:
    """Whether values are ids that are given once for each sequence, or repeated on each of its rows."""
    if not values or not values[0] or not all(_ID.match(value) for value in set(values) if value):
        return False
    if any(map(is_tag, set(values))) or (values[0].isdecimal() and len(values) < least):
        return False
    gaps_at_changes = [gap for (before, after), gap in zip(pairwise(values), gaps[1:]) if after and after != before]
    changes = len(gaps_at_changes)
    suits_gaps = not any(gaps) or sum(gaps_at_changes) >= NEARLY_ALL * changes or sum(gaps) < changes
    runs = [value for value, _ in groupby(filter(None, values))]
    distinct = len(set(runs))
    # An id never comes back, unless the numbering starts again in each document.
    are_unique = distinct == len(runs) or (distinct > 2 and runs.count(runs[0]) <= distinct / 2)
    cover_several_rows = len(runs) <= len(values) / 2 or len(values) == least == 1
    return suits_gaps and are_unique and cover_several_rows
