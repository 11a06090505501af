"""Scores of whole labelled spans, such as the brackets of trees."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from gmcrf.data.arrays import Array
from gmcrf.metrics.confusion import Confusion
from gmcrf.metrics.tags import measures

Bracket = tuple[int, int, Any]


def bracket_scores(
    gold: Sequence[list[Bracket]], predicted: Sequence[list[Bracket]], tokens: int, weights: Array | None = None
) -> dict[str, Any]:
    """Score trees by their labelled brackets, each weighed by its tree's entry of `weights`."""
    true, guessed = ([(s, *span) for s, tree in enumerate(trees) for span in tree] for trees in (gold, predicted))
    right = sum(Counter(one) == Counter(other) for one, other in zip(gold, predicted, strict=True))
    return span_score_table(Confusion.of_spans(true, guessed, weights), "Bracketed", tokens, len(gold), right)


def span_score_table(confusion: Confusion, scheme: str, tokens: int, sequences: int, right: int) -> dict[str, Any]:
    """Make the table that `gmcrf.evaluate` gives from a confusion of spans, of which accuracy is the recall.

    `right` is the number of `sequences` that have no mistake.
    """
    tallies = confusion.tallies()

    def row(gold: int, predicted: int, correct: int) -> dict[str, float]:
        return measures(correct, gold, gold, predicted, correct)

    return {
        **row(*(sum(tally.values()) for tally in tallies)),
        "tokens": tokens,
        "sequences": sequences,
        "sequence_accuracy": right / max(sequences, 1),
        "scheme": scheme,
        "average": "micro",
        "background": [],
        "labels": {name: row(*(tally.get(name, 0) for tally in tallies)) for name in sorted(tallies[0] | tallies[1])},
        "confusion": confusion,
    }
