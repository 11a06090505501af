"""Finding a damaged id, which would cut a sentence in two."""

import re
from collections import deque
from collections.abc import Sequence

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Column
from gmcrf.errors import DataError
from gmcrf.io.columns.dialect.ids import token_number

_NUMBERED = re.compile(r"\D{0,20}(\d{1,18})(?:\.0)?")  # such as 7, s7 or Sentence: 7


class IdCheck:
    """Follows a column of sentence ids, and refuses one that a single row has and that its neighbours rule out."""

    def __init__(self, source: str, rows: Sequence[Sequence[str]], column: int) -> None:
        ids = [row[column].strip() for row in rows]
        self._source, self._is_sparse = source, 2 * ids.count("") > len(ids)
        numbers = [number for number in map(_number, filter(None, ids)) if number is not None]
        self._first, self._is_numbered = min(numbers, default=0), 2 * len(numbers) > len(ids) - ids.count("")
        self._runs: deque[tuple[str, int]] = deque(maxlen=3)  # the last ids, each with its first line

    def restart(self) -> None:
        """Begin a document, in which the ids may start again."""
        self._runs.clear()

    def add(self, id: str, line: int) -> None:
        """Take the id of a new sentence, and judge the one before it."""
        runs = self._runs
        if not self._is_numbered or (runs and not id):
            return
        if runs and (line == runs[-1][1] + 1 or self._is_sparse) and self._is_stray(id, line):
            stray, its_line = runs[-1]
            raise DataError(
                f"{self._source}, line {its_line}: the sentence id {stray!r:.40} does not fit those around "
                f"it, such as {id!r}; correct that cell"
            )
        runs.append((id, line))

    def _is_stray(self, following: str, line: int) -> bool:
        *earlier, id = (id for id, _ in self._runs)
        after, numbers = _number(following), [_number(other) for other in earlier]
        is_one_row = line == self._runs[-1][1] + 1
        if after is None or None in numbers:
            return False
        if not any(map(str.isdecimal, id)):
            return is_one_row or numbers[-1:] == [after - 1]
        if earlier and earlier[-1] == following:  # unless the numbers start again in each document
            return is_one_row and {after, _number(id)} != {self._first, self._first + 1}
        # Between 5 and 6, somebody may have put 5a.
        return is_one_row and numbers == [after - 2, after - 1] and not id.startswith(earlier[-1])


def _number(id: str) -> int | None:
    match = _NUMBERED.fullmatch(id)
    return int(match[1]) if match else None


def check_restarts(counter: Column, are_first: Array, source: str, lines: Sequence[int]) -> None:
    """Refuse a token that has a sentence's first number, although the count goes on around it."""
    numbers = np.array([token_number(cell) or 0 for cell in counter.types], np.int64)[counter.codes]
    before, number, after = numbers[:-2], numbers[1:-1], numbers[2:]
    if len(strays := np.flatnonzero(are_first[1:-1] & (after == before + 2) & (before > number))):
        row = int(strays[0])
        raise DataError(
            f"{source}, line {lines[row + 1]}: the token number {number[row]} stands between {before[row]} and "
            f"{after[row]}; correct that cell"
        )
