"""What every potential offers, and how several score one block together."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from itertools import accumulate, pairwise
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels.tables import Table
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Shape as Shape
from gmcrf.engines.plan import Plan
from gmcrf.engines.tables import Tables
from gmcrf.features.extraction import CliqueFeatures
from gmcrf.potentials.counts import Counts
from gmcrf.potentials.matching import Match

Keep = Callable[[Array], Array]  # takes charge of a long array, and returns it or a twin


class Cached:
    """A dataclass whose other attributes are caches, tied to this processor's vectors and never pickled."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]


class Potential(Cached):
    """Turns its share of the weights into scores for one group's cliques, and residuals into a gradient.

    It holds no weights and changes nothing in itself, so threads share it. The defaults suit one without weights.
    """

    may_forbid: ClassVar[bool] = False  # whether the input can make a score -inf, and so rule the gold out
    scores_each_reading: ClassVar[bool] = True  # of an undirected pair's two; if not, it scores the pair once

    @property
    def size(self) -> int:
        """The number of its weights."""
        return 0

    def narrow(self, observed: CliqueFeatures) -> CliqueFeatures:
        """Drop the features that this potential makes useless, before any of its group's potentials compile them."""
        return observed

    def compile(self, observed: CliqueFeatures) -> Any:
        """The design of one block: whatever of the input it needs, packed. Once per block."""

    def store(self, design: Any, keep: Keep) -> None:
        """Hand a design's long arrays to `keep`, which may map them from a file."""

    def prepare(self, weights: Array) -> Any:
        """The weights in the form that `add_scores` reads. Once per weight update."""

    def scale(self, weights: Array, factor: float) -> Array:
        """The weights under which its scores are `factor` times as large."""
        return weights * factor

    def add_scores(self, design: Any, prepared: Any, table: Table) -> None:
        raise NotImplementedError

    def start_gradient(self, gradient: Array) -> Any:
        """One thread's running sum, which `finish_gradient` completes in `gradient`."""

    def add_gradient(self, design: Any, running: Any, residuals: Table) -> None: ...

    def finish_gradient(self, running: Any, gradient: Array) -> None: ...

    def kept(self, chosen: Array) -> Self:
        """The same potential with only the weights that the mask chooses."""
        return self

    def describe(self, features: Sequence[Any]) -> tuple[list[str], Array, Array | None]:
        """(feature names, each weight's feature, each weight's cell in a row-major table).

        `features` are those of its template. Weights that serve all the cells have None for those.
        """
        return [], np.empty(0, int), None

    def recount(self, counts: Counts, match: Match, least: int) -> Counts:
        """Add counts that give each of its weights a place in a later model. `least` passes that one's thresholds."""
        return counts

    def carry(self, weights: Array, later: "Potential", out: Array, match: Match) -> None:
        """Copy its weights into `out`, those of a later model's potential, wherever the two mean the same."""


def padded_shape(shape: Shape) -> Shape:
    return (*shape[:-1], _kernels.padded(shape[-1]))


def blank_table(shape: Shape) -> Table:
    return Table(0, shape, _kernels.padded(shape[-1]))


def padded_cells(cells: Array, shape: Shape) -> Array:
    """Row-major cells, moved to where they lie once the last axis is padded."""
    cells = cells.astype(np.int32)
    if len(shape) > 1:
        cells += cells // shape[-1] * (_kernels.padded(shape[-1]) - shape[-1])
    return cells


class Block(NamedTuple):
    """A few inputs, compiled: their graph within its plan, and a design for each potential."""

    plan: Plan
    designs: list[Any]


class Scorer:
    """The potentials of all groups, with their weights end to end in one vector."""

    def __init__(self, shapes: Sequence[Shape], potentials: Sequence[Sequence[Potential]]) -> None:
        self.shapes = shapes
        self._layouts = [(shape, _kernels.padded(shape[-1])) for shape in shapes]
        self.members = [(group, potential) for group, listed in enumerate(potentials) for potential in listed]
        bounds = [0, *accumulate(potential.size for _, potential in self.members)]
        self.slices = [slice(*pair) for pair in pairwise(bounds)]
        self.size = bounds[-1]

    def _with_shares(self, vector: Array) -> list[tuple[Potential, Array]]:
        return [(potential, vector[share]) for (_, potential), share in zip(self.members, self.slices)]

    def compile(self, observed: Sequence[CliqueFeatures]) -> list[Any]:
        observed = list(observed)
        for group, potential in self.members:
            observed[group] = potential.narrow(observed[group])
        return [potential.compile(observed[group]) for group, potential in self.members]

    def prepare(self, weights: Array) -> list[Any]:
        return [potential.prepare(share) for potential, share in self._with_shares(weights)]

    def tables(self, block: Block, prepared: list[Any]) -> Tables:
        tables = []
        for group, (shape, width) in zip(block.plan.graph.groups, self._layouts):
            tables.append(Table(len(group.scopes), shape, width))
        for (number, potential), design, weights in zip(self.members, block.designs, prepared):
            potential.add_scores(design, weights, tables[number])
        return tables

    def start_gradient(self, gradient: Array) -> list[Any]:
        gradient.fill(0)
        return [potential.start_gradient(share) for potential, share in self._with_shares(gradient)]

    def add_gradient(self, block: Block, running: list[Any], residuals: Tables) -> None:
        for (number, potential), design, sums in zip(self.members, block.designs, running):
            potential.add_gradient(design, sums, residuals[number])

    def finish_gradient(self, running: list[Any], gradient: Array) -> None:
        for (potential, share), sums in zip(self._with_shares(gradient), running):
            potential.finish_gradient(sums, share)
