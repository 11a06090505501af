"""Lines of word/TAG, word|TAG, word|POS|TAG or word_TAG: a sentence on each, or a token on each."""

import re
from collections.abc import Sequence
from itertools import groupby, repeat
from operator import itemgetter

from gmcrf.errors import DataError
from gmcrf.io.columns.chunk import Row
from gmcrf.io.columns.layout import Layout
from gmcrf.io.columns.opening import MARKER, Opening, without_mark
from gmcrf.io.columns.table_file import Batch, BatchReader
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
        for place, line in enumerate(lines, len(batch.records)):
            text = without_mark(line)
            items = _items(text, may_be_comment=self.width > 1)
            goes_on = self._has_token_lines and len(items) == 1
            batch.is_open &= goes_on and text is line
            if text.startswith(MARKER):
                batch.end_document()
            if not items:
                continue
            rows = [item.rsplit(self.joiner, self.width - 1) for item in items]
            if min(map(len, rows)) < self.width or not all(map(itemgetter(-1), rows)):
                item = next(item for item, row in zip(items, rows) if len(row) < self.width or not row[-1])
                example = self.joiner.join(self.rows[0])
                number = first + place - len(batch.records)
                raise DataError(f"{self.name}, line {number}: {item!r:.60} lacks a tag, as in {example!r:.60}")
            if not batch.is_open:
                batch.starts.append(len(batch.rows))
            batch.is_open = goes_on
            batch.rows += rows
            batch.places += repeat(place, len(rows))
        batch.records += lines
        batch.lines += range(first, first + len(lines))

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
        items = []
        for row, code in zip(batch.rows, codes):
            cells = list(row) if label else [*row, *labels[code]]
            for column, cell in zip(label, labels[code]):
                cells[column] = cell
            items.append(joiner.join(cells))
        new = iter(items if digits is None else map(joiner.join, zip(items, digits)))
        for place, _ in groupby(batch.places):
            records[place] = _ITEM.sub(lambda _: next(new), without_mark(records[place]))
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


def _items(line: str, may_be_comment: bool = True) -> list[str]:
    """The tokens of a line. A comment and a -DOCSTART- line have none."""
    return [] if line.startswith(MARKER) or (may_be_comment and line.startswith("# ")) else _ITEM.findall(line)
