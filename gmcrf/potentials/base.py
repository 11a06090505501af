"""What every potential offers, and how several score one block together."""

from collections.abc import Sequence
from dataclasses import fields
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels.tables import Table
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Shape as Shape
from gmcrf.engines.plan import Plan
from gmcrf.engines.tables import Tables
from gmcrf.features.extraction import CliqueFeatures


class Potential(Protocol):
    """Turns its share of the weights into scores for one group's cliques, and residuals into a gradient.

    It holds no weights and changes nothing in itself, so threads share it.
    """

    @property
    def size(self) -> int:
        """The number of its weights."""

    def compile(self, observed: CliqueFeatures) -> Any:
        """The design of one block: whatever of the input it needs, packed. Once per block."""

    def prepare(self, weights: Array) -> Any:
        """The weights in the form that `add_scores` reads. Once per weight update."""

    def add_scores(self, design: Any, prepared: Any, table: Table) -> None: ...

    def start_gradient(self, gradient: Array) -> Any:
        """One thread's running sum, which `finish_gradient` completes in `gradient`."""

    def add_gradient(self, design: Any, running: Any, residuals: Table) -> None: ...

    def finish_gradient(self, running: Any, gradient: Array) -> None: ...

    def kept(self, chosen: Array) -> Self:
        """The same potential with only the weights that the mask chooses."""

    def described(self, features: Sequence[Any]) -> tuple[list[str], Array, Array | None]:
        """(feature names, each weight's feature, each weight's cell in a row-major table).

        `features` are those of its template. Weights that serve all the cells have None for those.
        """


class Cached:
    """A dataclass whose other attributes are caches, tied to this processor's vectors and never pickled."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]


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
        self.members = [(group, potential) for group, own in enumerate(potentials) for potential in own]
        self._sieves = [(group, own.needed) for group, own in self.members if hasattr(own, "needed")]  # of candidates
        bounds = [0, *accumulate(potential.size for _, potential in self.members)]
        self.slices = [slice(*pair) for pair in pairwise(bounds)]
        self.size = bounds[-1]

    def _with_shares(self, vector: Array) -> list[tuple[Potential, Array]]:
        return [(potential, vector[share]) for (_, potential), share in zip(self.members, self.slices)]

    def compile(self, observed: Sequence[CliqueFeatures]) -> list[Any]:
        observed = list(observed)
        for group, needed in self._sieves:
            observed[group] = needed(observed[group])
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
