"""Hard constraints that hold only where a test on the input does."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from gmcrf._kernels.tables import Table
from gmcrf.data.arrays import Array
from gmcrf.features.extraction import CliqueFeatures
from gmcrf.potentials.base import Cached
from gmcrf.potentials.tied import padded_tables


class Weightless(Cached):
    """What a potential without weights has of the protocol."""

    size = 0

    def prepare(self, weights: Array) -> None: ...

    def start_gradient(self, gradient: Array) -> None: ...

    def add_gradient(self, design: Any, running: Any, residuals: Table) -> None: ...

    def finish_gradient(self, running: Any, gradient: Array) -> None: ...

    def kept(self, chosen: Array) -> Self:
        return self

    def described(self, features: Sequence[Any]) -> tuple[list[str], Array, None]:
        return [], np.empty(0, int), None


@dataclass(eq=False)
class Constraint(Weightless):
    """-inf at the `forbidden` cells of the cliques that feature `number` picks."""

    number: int
    forbidden: Array

    @cached_property
    def _penalties(self) -> Array:
        return padded_tables(np.where(self.forbidden, -np.inf, 0), self.forbidden.shape)

    def compile(self, observed: CliqueFeatures) -> Any:
        return observed.nested[self.number]

    def add_scores(self, design: Any, prepared: Any, table: Table) -> None:
        if len(design):
            table.own()[design] += self._penalties
