"""Weights for features of label values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from gmcrf._kernels.tables import Table
from gmcrf.data.arrays import Array
from gmcrf.features.extraction import CliqueFeatures
from gmcrf.potentials.base import Keep, Potential, Shape, padded_shape
from gmcrf.potentials.counts import Counts
from gmcrf.potentials.matching import Match

ONE = (1,)  # the shape of a table that holds one number per clique


def padded_tables(values: Array, shape: Shape) -> Array:
    """Tables of this shape, flat and padded."""
    leading = values.shape[: -len(shape)]
    padded = np.zeros((*leading, *padded_shape(shape)), np.float32)
    padded[..., : shape[-1]] = values
    return padded.reshape(*leading, np.prod(padded_shape(shape)))


@dataclass(eq=False)
class TiedWeights(Potential):
    """A fixed `table` over labels, times a strength that `inner` gives each clique, for feature `number`."""

    number: int
    table: Array
    inner: Potential

    @property
    def size(self) -> int:
        return self.inner.size

    @cached_property
    def padded(self) -> Array:
        return padded_tables(self.table, self.table.shape)

    def compile(self, observed: CliqueFeatures) -> Any:
        return self.inner.compile(observed.nested[self.number])

    def store(self, design: Any, keep: Keep) -> None:
        self.inner.store(design, keep)

    def prepare(self, weights: Array) -> Any:
        return self.inner.prepare(weights)

    def add_scores(self, design: Any, prepared: Any, table: Table) -> None:
        strengths = Table(table.count, ONE, padded_shape(ONE)[0])
        self.inner.add_scores(design, prepared, strengths)
        if strengths.shared is not None:
            table.add_shared(strengths.shared[0] * self.padded)
        elif strengths.dense is not None:
            table.own()[:] += strengths.dense[:, :1] * self.padded

    def start_gradient(self, gradient: Array) -> Any:
        return self.inner.start_gradient(gradient)

    def add_gradient(self, design: Any, running: Any, residuals: Table) -> None:
        strengths = Table(residuals.count, ONE, padded_shape(ONE)[0])
        if residuals.totals is not None:
            strengths.set_totals(np.zeros(strengths.size))
            strengths.totals[0] = residuals.totals @ self.padded
        if residuals.dense is not None:
            strengths.own()[:, 0] = np.einsum("ij,j->i", residuals.dense, self.padded)
        self.inner.add_gradient(design, running, strengths)

    def finish_gradient(self, running: Any, gradient: Array) -> None:
        self.inner.finish_gradient(running, gradient)

    def kept(self, chosen: Array) -> Self:
        return replace(self, inner=self.inner.kept(chosen))

    def describe(self, features: Sequence[Any]) -> tuple[list[str], Array, None]:
        feature = features[self.number]
        names, owners, _ = self.inner.describe(feature.times)
        return [repr(feature) if name == "bias" else f"{feature!r} * {name}" for name in names], owners, None

    def recount(self, counts: Counts, match: Match, least: int) -> Counts:
        if (number := match.number(self.number)) is not None:
            so_far = counts.inner.get(number, Counts.empty())
            counts.inner[number] = self.inner.recount(so_far, match.inner(self.number), least)
        return counts

    def carry(self, weights: Array, later: Potential, out: Array, match: Match) -> None:
        if isinstance(later, TiedWeights) and match.number(self.number) == later.number:
            self.inner.carry(weights, later.inner, out, match.inner(self.number))


@dataclass(eq=False)
class ComputedWeight(Potential):
    """One weight on the tables that feature `number` computes; none once it is pruned. -inf stays -inf."""

    shape: Shape
    number: int
    size: int = 1

    may_forbid = True

    def compile(self, observed: CliqueFeatures) -> Any:
        values = padded_tables(observed.nested[self.number], self.shape)
        forbidden = values == -np.inf
        values[forbidden] = 0
        return values, forbidden if forbidden.any() else None

    def prepare(self, weights: Array) -> Any:
        return weights.sum()

    def add_scores(self, design: Any, prepared: Any, table: Table) -> None:
        values, forbidden = design
        table.own()[:] += prepared * values
        if forbidden is not None:
            table.dense[forbidden] = -np.inf

    def start_gradient(self, gradient: Array) -> Any:
        return np.zeros(1)

    def add_gradient(self, design: Any, running: Any, residuals: Table) -> None:
        running += np.einsum("ij,ij->i", residuals.dense, design[0]).sum(dtype=np.float64)

    def finish_gradient(self, running: Any, gradient: Array) -> None:
        gradient += running

    def kept(self, chosen: Array) -> Self:
        return replace(self, size=int(chosen.sum()))

    def describe(self, features: Sequence[Any]) -> tuple[list[str], Array, None]:
        return [repr(features[self.number])], np.zeros(self.size, int), None

    def carry(self, weights: Array, later: Potential, out: Array, match: Match) -> None:
        if isinstance(later, ComputedWeight) and match.number(self.number) == later.number:
            out[:] = weights
