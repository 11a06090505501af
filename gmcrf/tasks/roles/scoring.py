"""Precision, recall and F1 of whole arguments: the predicate, the span and the role must all be right."""

from typing import Any

from gmcrf.io.roles.propositions import VERB, Propositions
from gmcrf.metrics.brackets import span_score_table
from gmcrf.metrics.confusion import Confusion

UNSCORED = (VERB, f"C-{VERB}")


def score(gold: Propositions, predicted: Propositions) -> dict[str, Any]:
    """Score the arguments as `gmcrf.evaluate` does, with gold arguments for tokens and predicates for sequences."""
    true, guessed = _arguments(gold), _arguments(predicted)
    predicates = set(gold.predicates.tolist())
    right = predicates.intersection(predicted.predicates.tolist()) - {word for word, *_ in true ^ guessed}
    return span_score_table(Confusion.of_spans(true, guessed), "Argument", len(true), len(predicates), len(right))


def score_predicates(gold: Propositions, predicted: Propositions) -> float:
    """Compute the F1 of the words that are taken for predicates."""
    shared = set(gold.predicates.tolist()).intersection(predicted.predicates.tolist())
    return 2 * len(shared) / (len(gold.predicates) + len(predicted.predicates))


def _arguments(propositions: Propositions) -> set[tuple[int, int, int, str]]:
    owners, spans, roles = propositions.arguments
    return {
        row for row in zip(propositions.predicates[owners].tolist(), *spans.T.tolist(), roles) if row[3] not in UNSCORED
    }
