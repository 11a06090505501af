"""The cost of each wrong label, added to the node scores in training.

With costs, a maximum is the loss-augmented labelling of an SVM, and a likelihood becomes the softmax-margin loss
log sum_y exp(score(y) + cost(gold, y)) - score(gold). The costs are a potential without weights, so every objective
and engine takes them as it takes any other score.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gmcrf._kernels.tables import Table
from gmcrf.data.arrays import Array
from gmcrf.errors import DataError
from gmcrf.labels.evidence import Evidence
from gmcrf.labels.layer import Label, Labels
from gmcrf.potentials.base import Block, Potential, Scorer
from gmcrf.structures.constituency.labels import Constituents
from gmcrf.training.objectives.likelihood import Likelihood


def outcomes(layer: Labels) -> tuple[list[Label], Array]:
    """What a variable may be, and which of those each state is, followed by the state -1 if the layer has it.

    These are the classes; but a span of a tree is None, a phrase's label, or a tuple of them for a unary chain.
    """
    if not isinstance(layer, Constituents):
        return layer.classes, layer.label_of
    by_state = [tuple(labels) if len(labels) > 1 else next(iter(labels), None) for labels in layer.shown]
    by_state += [None] * (len(layer.label_of) + 1 - len(by_state))
    numbers = {outcome: number for number, outcome in enumerate(dict.fromkeys(by_state))}
    return list(numbers), np.array([numbers[outcome] for outcome in by_state])


@dataclass(eq=False)
class Costs(Potential):
    """One layer's costs, as a float32 (gold, predicted) table over states that is 0 on the diagonal.

    In a chart, the last row and column are for a span that is not used. Such a span has no score, so its cost is
    taken from the other states', which moves the score of every labelling alike.
    """

    table: Array
    states: int

    @classmethod
    def of(cls, layer: Labels, table: Array) -> "Costs":
        """From the (gold, predicted) table of the layer's `outcomes`."""
        numbers = outcomes(layer)[1]
        return cls(table.astype(np.float32)[np.ix_(numbers, numbers)], len(layer.label_of))

    def __post_init__(self) -> None:
        self._is_chart = len(self.table) > self.states
        self._scores = self.table[:, :-1] - self.table[:, -1:] if self._is_chart else self.table

    def design(self, gold: Evidence) -> tuple[Array, Array]:
        """(rows of scores, each variable's row). Where the gold allows several states, the cheapest counts."""
        if gold.mask is None:
            return self._scores, gold.values
        if self._is_chart:
            raise DataError("class_weight needs whole trees")
        patterns, rows = np.unique(gold.mask, axis=0, return_inverse=True)
        return np.array(
            [self.table[allowed].min(axis=0, initial=self.table.max()) for allowed in patterns]
        ), rows.ravel()

    def add_scores(self, design: tuple[Array, Array], prepared: Any, table: Table) -> None:
        scores, rows = design
        table.own()[:, : self.states] += scores.take(rows, axis=0)


def with_costs(likelihood: Likelihood, costs: Sequence[Costs]) -> Likelihood:
    """The same objective over the same weights, with each layer's costs added to its node scores."""
    scorer = likelihood.scorer
    potentials: list[list[Potential]] = [[] for _ in scorer.shapes]
    for group, potential in scorer.members:
        potentials[group].append(potential)
    ends = np.cumsum([len(listed) for listed in potentials[: len(costs)]]).tolist()
    for listed, of_layer in zip(potentials, costs):
        listed.append(of_layer)
    blocks = []
    for example in likelihood.blocks:
        designs = list(example.block.designs)
        for layer in reversed(range(len(costs))):
            designs.insert(ends[layer], costs[layer].design(example.evidence[layer]))
        blocks.append(example._replace(block=Block(example.block.plan, designs)))
    augmented = copy.copy(likelihood)
    augmented.scorer, augmented.blocks = Scorer(scorer.shapes, potentials), blocks
    return augmented
