"""Lines of word/TAG, word|TAG, word|POS|TAG or word_TAG: a sentence on each, or a token on each."""

import re
from collections.abc import Sequence
from itertools import chain, groupby, repeat

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.errors import DataError
from gmcrf.io.columns.batches import Batch, BatchReader
from gmcrf.io.columns.chunk import Row
from gmcrf.io.columns.layout import Layout
from gmcrf.io.columns.opening import MARKER, Opening, without_mark, without_marks
from gmcrf.labels.spelling import read_in_any_spelling

JOINERS = "|/_"
LINES_JUDGED = 100

_ITEM = re.compile("[^ \t\n]+")


class WordTagFile(BatchReader):
    """Predictions replace the tags, or are joined to words that have none."""

    def __init__(self, opening: Opening, layout: Layout | None) -> None:
        super().__init__(opening)
        lines = _sample(opening)
        items = [item for line in lines for item in line]
        joiner = _joiner_of(items, layout, share=0.5)
        self.joiner = joiner or (layout and layout.joiner) or "/"
        self.width = 1
        if joiner:
            self.width += 1 if joiner == "_" else min(filter(None, (item[1:].count(joiner) for item in items)))
        self.first_line = next((line.number for line in opening.lines if _items(line.text)), 0)
        self.rows = [item.rsplit(self.joiner, self.width - 1) for item in items]
        self.rows = [row for row in self.rows if len(row) == self.width]
        self._has_token_lines = all(len(line) == 1 for line in lines)

    def _add(self, batch: Batch, lines: list[str], first: int) -> None:
        texts, joined = without_marks(lines)
        skipped = (MARKER, "# ") if self.width > 1 else MARKER
        items: list[str] = []
        rows = (() if text.startswith(skipped) else _ITEM.findall(text) for text in texts)
        bounds = np.array([0, *(len(items) for _ in map(items.extend, rows))])
        cells = list(chain.from_iterable(map(str.rsplit, items, repeat(self.joiner), repeat(self.width - 1))))
        if len(cells) < self.width * len(items) or not all(cells[self.width - 1 :: self.width]):
            raise self._missing_tag(items, bounds, first)

        counts = np.diff(bounds)
        stays_open = (counts == 1) & self._has_token_lines
        goes_on = stays_open & np.concatenate([[batch.is_open], stays_open[:-1]])
        goes_on[joined] = False
        starts = np.flatnonzero((counts > 0) & ~goes_on)
        markers = [place for place in np.flatnonzero(counts == 0).tolist() if texts[place].startswith(MARKER)]
        batch.documents += (len(batch.starts) + starts.searchsorted(markers)).tolist()
        batch.starts += (len(batch.places) + bounds[starts]).tolist()
        batch.places += (len(batch.records) + np.arange(len(lines)).repeat(counts)).tolist()
        batch.is_open = bool(stays_open[-1])
        batch.cells += cells
        batch.records += lines
        batch.lines += range(first, first + len(lines))

    def _missing_tag(self, items: list[str], bounds: Array, first: int) -> DataError:
        rows = (item.rsplit(self.joiner, self.width - 1) for item in items)
        token = next(token for token, row in enumerate(rows) if len(row) < self.width or not row[-1])
        line, example = first + bounds.searchsorted(token, side="right") - 1, self.joiner.join(self.rows[0])
        return DataError(f"{self.name}, line {line}: {items[token]!r:.60} lacks a tag, as in {example!r:.60}")

    def check_label(self, cells: Row) -> None:
        if unfit := [cell for cell in cells if self.joiner in cell or " " in cell]:
            raise DataError(
                f"{self.name}: the label {unfit[0]!r} cannot be written after {self.joiner!r}; use a column file"
            )

    def sentence_text(self, rows: Sequence[Row]) -> str:
        items = list(map(self.joiner.join, rows))
        if self._has_token_lines or len(items) == 1:  # lines of one token each need an empty one after them
            return "\n".join(items) + "\n\n"
        return " ".join(items) + "\n"

    def _records_with(
        self, batch: Batch, label: Sequence[int], labels: list[list[str]], codes: list[int], digits: list[str] | None
    ) -> list[str]:
        joiner, records = self.joiner, list(batch.records)
        columns = list(map(batch.column, range(self.width)))
        predicted = [[cells[code] for code in codes] for cells in zip(*labels)]
        for column, cells in zip(label, predicted):
            columns[column] = cells
        columns += [*([] if label else predicted), *([digits] if digits else [])]
        items = map(joiner.join, zip(*columns))
        for place, _ in groupby(batch.places):
            records[place] = _ITEM.sub(lambda _: next(items), without_mark(records[place]))
        return records


def recognises(opening: Opening, layout: Layout | None) -> bool:
    """Whether a file has word/TAG lines, or for a model that was trained on such, the same without tags."""
    lines = _sample(opening)
    items = [item for line in lines for item in line]
    if len(items) > 1 and _joiner_of(items, layout, share=0.9):
        return True
    if layout is None or not layout.joiner or all(len(line) == 1 for line in lines) or ".csv" in opening.suffixes:
        return False
    tags = {tag for values in layout.common_values[1:] for tag in values}
    are_rows = len(set(map(len, lines[1:]))) <= 1 and 2 * sum(line[-1] in tags for line in lines) >= len(lines)
    return not are_rows and not any("\t" in line.text.strip() for line in opening.lines)


def _joiner_of(items: Sequence[str], layout: Layout | None, share: float) -> str | None:
    """What joins a word to something like a tag, in at least this share of the items."""
    for joiner in JOINERS:
        pairs = [item.rpartition(joiner)[::2] for item in items if joiner in item[1:-1]]
        if pairs and len(pairs) >= share * len(items) and _are_tags(pairs, joiner, layout):
            return joiner
    return None


def _are_tags(pairs: Sequence[Sequence[str]], joiner: str, layout: Layout | None) -> bool:
    """Whether what follows the joiner is a tag, and not the rest of a date, an address, a name or a row of CSV."""
    tags = [tag for _, tag in pairs]
    known = {value for values in layout.common_values[1:] for value in values} if layout else ()
    if 2 * sum(tag in known for tag in tags) > len(tags):
        return True
    if layout is not None and known and not layout.joiner and joiner != "|":
        return False
    if joiner == "_":
        splits_tag = any(re.search("_[BI](-|$)", word) for word, _ in pairs)
        lettered = [tag for tag in tags if tag.upper() != tag.lower()]
        are_capitals = all(tag.isupper() or read_in_any_spelling(tag) for tag in lettered)
        return 2 * len(lettered) >= len(tags) and are_capitals and not splits_tag
    return 2 * sum(bool(re.fullmatch(r"[^\W\d][\w$+*-]*", tag)) for tag in tags) >= len(tags)


def _sample(opening: Opening) -> list[list[str]]:
    return list(filter(None, (_items(line.text) for line in opening.lines[:LINES_JUDGED])))


def _items(line: str) -> list[str]:
    """The tokens of a line. A comment and a -DOCSTART- line have none."""
    return [] if line.startswith((MARKER, "# ")) else _ITEM.findall(line)
