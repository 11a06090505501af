"""Hard constraints that hold only where a test on the input does."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gmcrf._kernels.tables import Table
from gmcrf.data.arrays import Array
from gmcrf.features.extraction import CliqueFeatures
from gmcrf.potentials.base import Potential
from gmcrf.potentials.counts import Counts
from gmcrf.potentials.matching import Match
from gmcrf.potentials.tied import padded_tables


@dataclass(eq=False)
class Constraint(Potential):
    """-inf at the `forbidden` cells of the cliques that feature `number` picks."""

    number: int
    forbidden: Array

    may_forbid = True

    @cached_property
    def _penalties(self) -> Array:
        return padded_tables(np.where(self.forbidden, -np.inf, 0), self.forbidden.shape)

    def compile(self, observed: CliqueFeatures) -> Any:
        return observed.nested[self.number]

    def add_scores(self, design: Any, prepared: Any, table: Table) -> None:
        if len(design):
            table.own()[design] += self._penalties

    def recount(self, counts: Counts, match: Match, least: int) -> Counts:
        if (number := match.number(self.number)) is not None:
            counts.holds[number] = 1
        return counts
