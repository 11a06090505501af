"""The structured hinge loss, and a subgradient of it."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.structures.active_cells import ActiveCells
from gmcrf.threads import each
from gmcrf.training.objectives.blockwise import Blockwise
from gmcrf.training.objectives.likelihood import Decoding, Likelihood, gold_for


class Hinge:
    """An `Objective`: sum_i a_i max_y [cost_i(y) + w.(f(y) - f(gold_i))], where a_i is a sample weight.

    `augmented` has the costs among its scores, and `blockwise` is its spread form.
    """

    exact = True  # or near enough: each instance's kinks are small beside the sum

    def __init__(self, augmented: Likelihood, blockwise: Blockwise, threads: int) -> None:
        self._scorer, self._blocks, self._blockwise = augmented.scorer, augmented.blocks, blockwise
        self.size, self.noise, self._threads = augmented.size, augmented.noise, threads
        self._golds = [[layer.values for layer in example.evidence] for example in self._blocks]
        self._cells = [ActiveCells(one.block.plan.graph, gold) for one, gold in zip(self._blocks, self._golds)]

    def loss(self, weights: Array) -> float:
        return self._total(losses for losses, _ in self._decode(weights))

    def evaluate(self, weights: Array) -> tuple[float, list[Array]]:
        """The subgradient is the features of each decoded labelling that has a loss, minus those of its gold."""
        blockwise, decoded = self._blockwise, self._decode(weights)
        gradient = blockwise.spread(0, is_double=True)
        for number, (losses, decoding) in enumerate(decoded):
            amounts, cells = blockwise.amounts[number] * (losses > 0), blockwise.differing(number, decoding)
            for first, bounds, signs, (starts, places, values) in blockwise.firings(number, cells):
                lengths = places.size // max(len(signs), 1) if starts is None else np.diff(starts)
                factors = np.repeat(signs * amounts.repeat(np.diff(bounds)), lengths)
                np.add.at(gradient[first:], places.ravel(), -factors * values.ravel())
        return self._total(losses for losses, _ in decoded), [gradient[blockwise.places].astype(np.float32)]

    def _total(self, by_block: Iterable[Array]) -> float:
        return sum(float(losses @ example.weights) for losses, example in zip(by_block, self._blocks))

    def _decode(self, weights: Array) -> list[tuple[Array, Decoding]]:
        """Per block, each instance's loss, and the labelling that has it."""
        prepared: list[Any] = self._scorer.prepare(weights)

        def decode(number: int) -> tuple[Array, Decoding]:
            block = self._blocks[number].block
            tables = self._scorer.tables(block, prepared)
            gold_scores = self._cells[number].scores(tables)
            best, scores = block.plan.best(tables)
            return np.maximum(scores - gold_scores, 0), Decoding(self._golds[number], best, [])

        return each(decode, range(len(self._blocks)), self._threads)


def smooth_stand_in(likelihood: Likelihood, threads: int) -> Likelihood | None:
    """A smooth, convex loss of the same blocks: their likelihood where that is exact, or else the piecewise one."""
    blocks = []
    for example in likelihood.blocks:
        plan = example.block.plan
        if plan.can_sum and plan.exact:
            blocks.append(example)
        elif plan.graph.clique_groups == len(plan.graph.groups):
            blocks.append(example._replace(gold=gold_for(plan, example.evidence, "piecewise")))
        else:  # a chart whose engine only maximises
            return None
    return Likelihood(likelihood.scorer, blocks, threads)
