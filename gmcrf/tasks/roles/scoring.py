"""Precision, recall and F1 of whole arguments: the predicate, the span and the role must all be right."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gmcrf.data.arrays import Array, ranges
from gmcrf.data.trees import Trees
from gmcrf.io.roles.propositions import VERB, Arguments, Propositions
from gmcrf.metrics.brackets import span_score_table
from gmcrf.metrics.confusion import Confusion
from gmcrf.model.fitted import FittedModel
from gmcrf.structures.distribution import Distribution
from gmcrf.structures.packed import PackedDistribution
from gmcrf.tasks.roles.candidates import Instances
from gmcrf.tasks.roles.decoding import RoleRules, best_lawful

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


class GoldRoles(list[str]):
    """The labels of one predicate's candidates. It knows its origin, so that any share of a corpus can be scored."""

    __slots__ = ("gold", "instances", "number")

    def __init__(self, labels: list[str], number: int, instances: Instances, gold: Propositions) -> None:
        super().__init__(labels)
        self.number, self.instances, self.gold = number, instances, gold


def argument_f1(fitted: FittedModel, distribution: Distribution, trees: Trees, y: Sequence[GoldRoles]) -> float:
    """Return the F1 of `score` for some predicates of one corpus, from the distribution of their pruned trees."""
    instances, gold, classes = y[0].instances, y[0].gold, fitted.structure.layers[0].classes
    numbers, rules = np.array([labels.number for labels in y]), RoleRules(classes)
    tokens = ranges(instances.trees.offsets[numbers], np.diff(trees.offsets))
    spans, allowed = instances.spans[tokens], instances.may_be_argument[tokens, None] | ~rules.is_role

    def best(block: PackedDistribution) -> Array:
        begin = trees.offsets[block.inputs.first - trees.first]
        return block.given([allowed[begin : begin + block.inputs.offsets[-1]]]).best()[0]

    labels = np.concatenate(distribution.map(best))
    if gold.syntax.kind == "constituency":
        labels = best_lawful(fitted, trees, rules, labels, spans, allowed)
    chosen = rules.is_role[labels]
    roles = [classes[label] for label in labels[chosen].tolist()]
    guessed = _arguments(replace(gold, arguments=Arguments(instances.owners[tokens[chosen]], spans[chosen], roles)))
    predicates = set(gold.predicates[numbers].tolist())
    true = {argument for argument in _arguments(gold) if argument[0] in predicates}
    return 2 * len(true & guessed) / max(len(true) + len(guessed), 1)


def _arguments(propositions: Propositions) -> set[tuple[int, int, int, str]]:
    owners, spans, roles = propositions.arguments
    return {
        row for row in zip(propositions.predicates[owners].tolist(), *spans.T.tolist(), roles) if row[3] not in UNSCORED
    }
