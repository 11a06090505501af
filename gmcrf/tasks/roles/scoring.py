"""Precision, recall and F1 of whole arguments: the predicate, the span and the role must all be right."""

from typing import Any

from gmcrf.io.roles.propositions import VERB, Propositions
from gmcrf.metrics.confusion import Confusion
from gmcrf.metrics.tags import measures

UNSCORED = (VERB, f"C-{VERB}")


def score(gold: Propositions, found: Propositions) -> dict[str, Any]:
    """The keys of `gmcrf.evaluate`. Its tokens are the gold arguments, and its sequences the gold predicates."""
    true, guessed = _arguments(gold), _arguments(found)
    confusion = Confusion.of_spans(true, guessed)
    tallies = confusion.tallies()
    predicates = set(gold.predicates.tolist())
    right = predicates.intersection(found.predicates.tolist()) - {word for word, *_ in true ^ guessed}

    def row(gold: int, predicted: int, correct: int) -> dict[str, float]:
        return measures(correct, gold, gold, predicted, correct)

    return {
        **row(*(sum(tally.values()) for tally in tallies)),
        "tokens": len(true),
        "sequences": len(predicates),
        "sequence_accuracy": len(right) / len(predicates),
        "scheme": "Argument",
        "average": "micro",
        "background": [],
        "labels": {role: row(*(tally.get(role, 0) for tally in tallies)) for role in sorted(tallies[0] | tallies[1])},
        "confusion": confusion,
    }


def score_predicates(gold: Propositions, found: Propositions) -> float:
    """F1."""
    shared = set(gold.predicates.tolist()).intersection(found.predicates.tolist())
    return 2 * len(shared) / (len(gold.predicates) + len(found.predicates))


def _arguments(propositions: Propositions) -> set[tuple[int, int, int, str]]:
    owners, spans, roles = propositions.arguments
    return {
        row for row in zip(propositions.predicates[owners].tolist(), *spans.T.tolist(), roles) if row[3] not in UNSCORED
    }
