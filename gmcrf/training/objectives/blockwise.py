"""The likelihood as the online trainers use it: over spread weights, so that a step costs only what a block touches."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels.margin_steps import count_marked, differing
from gmcrf._kernels.tables import aligned_zeros
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph, Labelling
from gmcrf.engines.tables import Tables
from gmcrf.potentials.base import Shape, padded_shape
from gmcrf.potentials.spread import LINE, Firing, spread
from gmcrf.training.objectives.likelihood import Decoding, Likelihood

LINES_BYTES = 1 << 27  # for remembering which lines blocks use; past it, they are listed again at each step


class Mistakes(NamedTuple):
    """How a block's best labelling differs from its gold."""

    wrong: Array  # per instance, the variables whose label the gold does not allow
    differences: list[tuple[int, Array, Array, Firing]]  # see margin_steps.Steps.take


class Blockwise:
    """A likelihood at `weights`, a spread vector that the optimiser changes in place."""

    def __init__(self, likelihood: Likelihood) -> None:
        groups = [group for group, _ in likelihood.scorer.members]
        potentials = [spread(potential) for _, potential in likelihood.scorer.members]
        self._likelihood = likelihood.with_potentials(potentials)
        self._scorer, self._blocks = self._likelihood.scorer, likelihood.blocks
        self._shapes = list(map(padded_shape, self._scorer.shapes))
        members = enumerate(zip(groups, potentials, self._scorer.slices))
        self._weighted = [(number, group, form, share) for number, (group, form, share) in members if form.size]
        places = [form.places.astype(np.intp) + share.start for _, _, form, share in self._weighted]
        self.places = np.concatenate([np.empty(0, np.intp), *places])  # of each weight in a spread vector
        self.amounts = [block.weights for block in self._blocks]  # per block, each instance's weight
        self.weights = self.spread(0)
        self._shares = [(form.prepare, self.weights[share]) for form, share in zip(potentials, self._scorer.slices)]
        self._prepared: list[Any] | None = None
        self._lines: dict[int, Array] = {}
        self._room, self._seen = LINES_BYTES, np.zeros(self._scorer.size // LINE, bool)

    def spread(self, values: Array | float, is_double: bool = False) -> Array:
        """A spread vector with these values for the weights."""
        vector = aligned_zeros(1, self._scorer.size, is_double)[0]
        if np.any(values):
            vector[self.places] = values
        return vector

    def mean_cells(self) -> float:
        """A measure of the work of inference on a block."""
        graphs = (plan.graph for plan in self._likelihood.plans())
        cells = sum(
            len(group.scopes) * math.prod(shape) for graph in graphs for group, shape in zip(graph.groups, graph.shapes)
        )
        return cells / len(self._blocks)

    @cached_property
    def variables(self) -> list[Array]:
        """Per block, how many each instance has."""
        graphs = (plan.graph for plan in self._likelihood.plans())
        return [np.diff([nodes.offsets for nodes in graph.groups[: len(graph.states)]]).sum(0) for graph in graphs]

    def lines(self, block: int) -> Array:
        """The distinct lines where a block's gradient may be nonzero. For one thread."""
        if block in self._lines:
            return self._lines[block]
        designs = self._blocks[block].block.designs
        used = [form.lines(designs[number]) + share.start // LINE for number, _, form, share in self._weighted]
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
        return self._likelihood.by_sum(block, self._prepare())

    def add_gradient(self, block: int, residuals: Tables, gradient: Array) -> None:
        designs = self._blocks[block].block.designs
        for number, group, form, share in self._weighted:
            form.add_gradient(designs[number], gradient[share], residuals[group])

    def decode(self, block: int) -> Decoding:
        self._prepared = prepared = self._prepared or self._prepare()
        return self._likelihood.by_max(block, prepared)

    def differing(self, block: int, decoding: Decoding) -> list[Any]:
        """Per group, the cells on which the gold and the best labelling differ; see margin_steps.differing."""
        graph, (gold, best, _) = self._blocks[block].block.plan.graph, decoding
        return [_differing(graph, number, shape, gold, best) for number, shape in enumerate(self._shapes)]

    def firings(self, block: int, listed: list[Any]) -> list[tuple[int, Array, Array, Firing]]:
        """Per potential, the weights that score the cells of such a list; see margin_steps.Steps.take."""
        designs, differences = self._blocks[block].block.designs, []
        for number, group, form, share in self._weighted:
            if listed[group] is not None:
                bounds, signs, cliques, cells = listed[group]
                differences.append((share.start, bounds, signs, form.firing(designs[number], cliques, cells)))
        return differences

    def by_max(self, block: int, counts_only: bool = False) -> Mistakes:
        """Decode a block, and list the weights on which the gold and the best labelling differ."""
        example, decoding = self._blocks[block], self.decode(block)
        graph, wrong = example.block.plan.graph, np.zeros(len(example.weights))
        for marks, nodes in zip(decoding.is_wrong, graph.groups):
            count_marked(marks, nodes.offsets, wrong)
        if counts_only or not np.count_nonzero(wrong):
            return Mistakes(wrong, [])
        return Mistakes(wrong, self.firings(block, self.differing(block, decoding)))


def _differing(graph: Graph, number: int, shape: Shape, gold: Labelling, best: Labelling) -> Any:
    """See margin_steps.differing. A chart lists the parts that both labellings have too, and they cancel later."""
    group = graph.groups[number]
    if number < graph.clique_groups:
        return differing(*group, shape, gold, best)
    right, wrong = (graph.active_cells(number, labelling, shape) for labelling in (gold, best))
    cliques, cells = (np.concatenate(pair).astype(np.int32) for pair in zip(right, wrong))
    order = np.argsort(cliques, kind="stable")
    signs = np.where(order < len(right[0]), 1, -1).astype(np.float32)
    return cliques[order].searchsorted(group.offsets), signs, cliques[order], cells[order]
