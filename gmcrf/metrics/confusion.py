"""What was taken for what."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, Self

from gmcrf.data.arrays import Array
from gmcrf.display.tables import Cell, element, html_table, notebook_html, text_table

NONE = "(none)"  # the other side has no span of that extent
WIDEST = 120  # characters of a grid in a terminal
MOST_IN_GRID = 30  # labels
MOST_LISTED = 30  # mistakes, where a grid would be too large


class _Counts(Counter[str]):
    def __missing__(self, predicted: Any) -> int:
        return self.get(str(predicted), 0)


class Confusion(dict[str, Counter[str]]):
    """`table[gold][predicted]` counts tokens or, under a span scheme, spans of the same extent.

    A label's row sums to its `gold` count, and its column to its `predicted` count.
    """

    @classmethod
    def of(cls, counts: Iterable[tuple[tuple[str, str], int]]) -> Self:
        """Build the table from ((gold, predicted), count) pairs."""
        table = cls()
        for (gold, predicted), count in sorted(counts, key=lambda item: [_order(name) for name in item[0]]):
            table.setdefault(gold, _Counts())[predicted] += count
        return table

    @classmethod
    def of_spans(
        cls, gold: Iterable[tuple[Any, ...]], predicted: Iterable[tuple[Any, ...]], weights: "Array | None" = None
    ) -> Self:
        """Count spans, each of which is its place and then its label. One place may hold several, even of one label.

        With `weights`, a place begins with the number of its sequence, and a span counts as that one's weight.
        """
        true, guessed = Counter(gold), Counter(predicted)
        pairs: Counter[tuple[str, str]] = Counter()

        def count(place: tuple[Any, ...], gold_label: str, predicted_label: str) -> None:
            pairs[gold_label, predicted_label] += 1 if weights is None else weights[place[0]]

        for span in (true & guessed).elements():
            count(span, str(span[-1]), str(span[-1]))
        guesses: dict[Any, list[str]] = {}
        for span in sorted((guessed - true).elements(), key=repr):
            guesses.setdefault(span[:-1], []).append(str(span[-1]))
        for span in sorted((true - guessed).elements(), key=repr):
            count(span, str(span[-1]), (guesses.get(span[:-1]) or [NONE]).pop())
        for place, labels in guesses.items():
            for label in labels:
                count(place, NONE, label)
        return cls.of(pairs.items())

    def __missing__(self, gold: Any) -> Counter[str]:
        """Look a label up by its string, since keys are strings, as in JSON."""
        return self.get(str(gold), _Counts())

    @property
    def labels(self) -> list[str]:
        """The labels of the rows and columns, in order."""
        return sorted({*self, *(label for row in self.values() for label in row)}, key=_order)

    def tallies(self) -> list[dict[str, int]]:
        """Count, for each label, the spans that are gold, predicted and correct."""
        gold = {label: row.total() for label, row in self.items()}
        correct = {label: row[label] for label, row in self.items()}
        predicted: Counter[str] = Counter()
        for row in self.values():
            predicted.update(row)
        return [{label: n for label, n in counts.items() if label != NONE} for counts in (gold, predicted, correct)]

    def mistakes(self) -> list[tuple[str, str, int]]:
        """List (gold, predicted, count) for each kind of mistake, the commonest first."""
        errors = [(gold, other, count) for gold, row in self.items() for other, count in row.items() if other != gold]
        return sorted(errors, key=lambda mistake: -mistake[2])

    def _grid(self) -> tuple[str, list[list[Any]]]:
        labels, worst = self.labels, max((count for *_, count in self.mistakes()), default=1)

        def cell(gold: str, predicted: str) -> Cell:
            count = self[gold][predicted]
            shade = 0.3 * bool(count) if gold == predicted else -((count / worst) ** 0.5)
            return Cell(f"{count:,}" if count else ".", shade)

        rows = [[gold, *(cell(gold, predicted) for predicted in labels)] for gold in labels]
        return "Rows are gold and columns are predicted.", [["", *labels], *rows]

    def _list(self) -> tuple[str, list[list[Any]]]:
        mistakes = self.mistakes()
        rows = [
            [Cell(f"{count:,}", -count / mistakes[0][2]), Cell(f"{count / self[gold].total():.1%}"), gold, predicted]
            for gold, predicted, count in mistakes[:MOST_LISTED]
        ]
        title = f"The commonest {len(rows)} of {len(mistakes):,} kinds of mistake." if rows else "No mistakes."
        return title, [["count", "of gold", "gold", "predicted"], *rows]

    def __str__(self) -> str:
        if len(self.labels) <= MOST_IN_GRID:
            title, rows = self._grid()
            if max(map(len, lines := text_table(rows))) <= WIDEST:
                return "\n".join([title, *lines])
        title, rows = self._list()
        return "\n".join([title, *text_table(rows)])

    def _repr_html_(self) -> str:
        title, rows = self._grid() if len(self.labels) <= MOST_IN_GRID else self._list()
        return notebook_html(element("p", title), html_table(rows))


def _order(label: str) -> tuple[bool, int, str]:
    """Key labels for sorting, so that 2 comes before 10."""
    return label == NONE, len(label) if label.isdecimal() else 0, label
