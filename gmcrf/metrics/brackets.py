"""Scoring trees by their labelled brackets."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from gmcrf.data.arrays import Array
from gmcrf.metrics.confusion import Confusion
from gmcrf.metrics.tags import measures

Bracket = tuple[int, int, Any]


def bracket_scores(
    gold: Sequence[list[Bracket]], found: Sequence[list[Bracket]], tokens: int, weights: Array | None = None
) -> dict[str, Any]:
    """In the form that `scoring.evaluate` gives. The gold brackets are the items, so accuracy is recall."""
    true, predicted = ([(s, *span) for s, tree in enumerate(trees) for span in tree] for trees in (gold, found))
    confusion = Confusion.of_spans(true, predicted, weights)
    tallies = confusion.tallies()
    wholly_right = sum(Counter(ours) == Counter(theirs) for ours, theirs in zip(gold, found, strict=True))

    def row(true: int, predicted: int, correct: int) -> dict[str, float]:
        return measures(correct, true, true, predicted, correct)

    return {
        **row(*(sum(tally.values()) for tally in tallies)),
        "tokens": tokens,
        "sequences": len(gold),
        "sequence_accuracy": wholly_right / max(len(gold), 1),
        "scheme": "Bracketed",
        "average": "micro",
        "background": [],
        "labels": {
            label: row(*(tally.get(label, 0) for tally in tallies)) for label in sorted({*tallies[0], *tallies[1]})
        },
        "confusion": confusion,
    }
