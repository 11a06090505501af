"""The objective of the online trainers: one block at a time, by sum or by max, at a cost that follows the block."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels.margin_steps import count_marked, differing
from gmcrf._kernels.tables import aligned_zeros
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph, Labelling
from gmcrf.engines.tables import Tables, copies, restrict
from gmcrf.potentials.base import Potential, Scorer, Shape, padded_shape
from gmcrf.potentials.spread import LINE, Firing, spread
from gmcrf.training.objectives.likelihood import FullGold, PartialGold, TrainingBlock

LINES_BYTES = 1 << 27  # for remembering which lines blocks use; past it, they are listed again at each step


class Mistakes(NamedTuple):
    """How a block's best labelling differs from its gold."""

    wrong: Array  # per instance, the variables whose label the gold does not allow
    differences: list[tuple[int, Array, Array, Firing]]  # see margin_steps.Steps.take


class Blockwise:
    """It evaluates at `weights`, a spread vector that the optimiser changes in place."""

    def __init__(self, scorer: Scorer, examples: Sequence[TrainingBlock]) -> None:
        self._examples = examples
        self._members = [(group, spread(potential)) for group, potential in scorer.members]
        by_group = [[own for group, own in self._members if group == number] for number in range(len(scorer.shapes))]
        self._scorer = Scorer(scorer.shapes, cast(list[list[Potential]], by_group))
        self._shapes = list(map(padded_shape, scorer.shapes))
        self._weighted = [
            (number, group, own, share)
            for number, ((group, own), share) in enumerate(zip(self._members, self._scorer.slices))
            if own.size
        ]
        places = [own.places.astype(np.intp) + share.start for _, _, own, share in self._weighted]
        self.places = np.concatenate([np.empty(0, np.intp), *places])  # of each weight in a spread vector
        self.amounts = [example.weights for example in examples]  # per block, each instance's weight
        self.weights = self.spread(0)
        self._shares = [
            (own.prepare, self.weights[share]) for (_, own), share in zip(self._members, self._scorer.slices)
        ]
        self._prepared: list[Any] | None = None
        self._lines: dict[int, Array] = {}
        self._room, self._seen = LINES_BYTES, np.zeros(self._scorer.size // LINE, bool)

    def spread(self, values: Array | float, is_double: bool = False) -> Array:
        """A spread vector with these values for the weights."""
        vector = aligned_zeros(1, self._scorer.size, is_double)[0]
        if np.any(values):
            vector[self.places] = values
        return vector

    @cached_property
    def is_local(self) -> bool:
        return not isinstance(self._examples[0].gold, FullGold | PartialGold)

    def mean_cells(self) -> float:
        """A measure of the work of inference on a block."""
        graphs = (example.block.plan.graph for example in self._examples)
        cells = sum(
            len(group.scopes) * math.prod(shape) for graph in graphs for group, shape in zip(graph.groups, graph.shapes)
        )
        return cells / len(self._examples)

    @cached_property
    def variables(self) -> list[Array]:
        """Per block, how many each instance has."""
        graphs = (example.block.plan.graph for example in self._examples)
        return [np.diff([nodes.offsets for nodes in graph.groups[: len(graph.states)]]).sum(0) for graph in graphs]

    def lines(self, block: int) -> Array:
        """The distinct lines where a block's gradient may be nonzero. For one thread."""
        if block in self._lines:
            return self._lines[block]
        designs = self._examples[block].block.designs
        used = [own.lines(designs[number]) + share.start // LINE for number, _, own, share in self._weighted]
        lines = _kernels.gradient_steps.distinct(np.concatenate([np.empty(0, np.int32), *used]), self._seen)
        if self._room >= lines.nbytes:
            self._lines[block], self._room = lines, self._room - lines.nbytes
        return lines

    def _prepare(self) -> list[Any]:
        return [prepare(share) for prepare, share in self._shares]

    def note_update(self) -> None:
        """Most blocks are decoded without a mistake, so `by_max` keeps the prepared weights until this is called."""
        self._prepared = None

    def by_sum(self, block: int) -> tuple[float, Tables]:
        """The loss, and the residuals for `add_gradient`."""
        example = self._examples[block]
        plan, gold, tables = example.block.plan, example.gold, self._scorer.tables(example.block, self._prepare())
        if not plan.exact:  # messages from an epoch ago save little, and a resumed run would lack them
            plan = plan.fresh(warm=True)
            gold = PartialGold(plan, example.known) if isinstance(gold, PartialGold) else gold
        loss = float(gold.residuals(plan, tables, example.weights) @ example.weights)
        example.block.plan.progress = plan.progress
        return loss, tables

    def add_gradient(self, block: int, residuals: Tables, gradient: Array) -> None:
        designs = self._examples[block].block.designs
        for number, group, own, share in self._weighted:
            own.add_gradient(designs[number], gradient[share], residuals[group])

    def by_max(self, block: int, counts_only: bool = False) -> Mistakes:
        """Where labels are partial, the gold is the best labelling that they allow."""
        example = self._examples[block]
        self._prepared = prepared = self._prepared or self._prepare()
        plan, tables, known = example.block.plan, self._scorer.tables(example.block, prepared), example.known
        graph = plan.graph
        if any(layer.mask is not None for layer in known):
            allowed = [layer.allowed(states) for layer, states in zip(known, graph.states)]
            gold, best = plan.best(restrict(copies(tables), allowed))[0], plan.best(tables)[0]
            is_wrong = [~mask[np.arange(len(mask)), states] for mask, states in zip(allowed, best)]
        else:
            gold, best = [layer.values for layer in known], plan.best(tables)[0]
            is_wrong = list(map(np.not_equal, gold, best))
        wrong = np.zeros(len(example.weights))
        for marks, nodes in zip(is_wrong, graph.groups):
            count_marked(marks, nodes.offsets, wrong)
        if counts_only or not np.count_nonzero(wrong):
            return Mistakes(wrong, [])
        listed = [_differing(graph, number, shape, gold, best) for number, shape in enumerate(self._shapes)]
        differences = []
        for number, group, own, share in self._weighted:
            if listed[group] is not None:
                bounds, signs, cliques, cells = listed[group]
                differences.append(
                    (share.start, bounds, signs, own.firing(example.block.designs[number], cliques, cells))
                )
        return Mistakes(wrong, differences)


def _differing(graph: Graph, number: int, shape: Shape, gold: Labelling, best: Labelling) -> Any:
    """See margin_steps.differing. A chart lists the parts that both labellings have too, and they cancel later."""
    group = graph.groups[number]
    if number < graph.clique_groups:
        return differing(*group, shape, gold, best)
    right, found = (graph.active_cells(number, labelling, shape) for labelling in (gold, best))
    cliques, cells = (np.concatenate(pair).astype(np.int32) for pair in zip(right, found))
    order = np.argsort(cliques, kind="stable")
    signs = np.where(order < len(right[0]), 1, -1).astype(np.float32)
    return cliques[order].searchsorted(group.offsets), signs, cliques[order], cells[order]
