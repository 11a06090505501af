"""The best labelling so far of each part, and how far from the optimum it can be."""

import numpy as np

from gmcrf._kernels import labellings
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph
from gmcrf.engines.plan import Progress
from gmcrf.engines.tables import Tables

CLOSED = 1e-6  # a gap this small, as a share of the scores, is float32's rounding
CLOSE = 0.01  # a gap is close if it is at most this share of the labelling's energy


class Standing:
    """Arrays have an entry for each of `parts`. `states` is changed in place, and only ever for the better."""

    def __init__(self, graph: Graph, parts: Array, tables: Tables, states: Array) -> None:
        self._topology, self._instances, self._tables = graph.topology, graph.instances(), tables
        self.parts, self.states = parts, states
        self.scores = labellings.part_scores(self._topology, parts, tables, states)
        self._ceilings = labellings.ceilings(self._topology, parts, tables)
        self.bounds = self._ceilings.copy()

    def tighten(self, bounds: Array, chosen: Array | bool = True) -> None:
        """Take note of another upper bound on the best score of the chosen parts."""
        np.minimum(self.bounds, bounds, out=self.bounds, where=chosen & ~np.isnan(bounds))

    def offer(self, rival: Array, chosen: Array, climbs: bool = True) -> None:
        """Take what is better in another labelling of the chosen parts, and climb from there to a local optimum."""
        parts = self.parts[chosen]
        labellings.cross(self._topology, parts, self._tables, self.states, rival)
        if climbs:
            labellings.climb(self._topology, parts, self._tables, self.states)
        self.scores[chosen] = self.scores_of(self.states, chosen)

    def scores_of(self, states: Array, chosen: Array) -> Array:
        return labellings.part_scores(self._topology, self.parts[chosen], self._tables, states)

    @property
    def gaps(self) -> Array:
        return np.subtract(self.bounds, self.scores, out=np.zeros(len(self.parts)), where=self.bounds > self.scores)

    @property
    def rounding(self) -> Array:
        """The difference of scores that means nothing."""
        sizes = np.abs(self._ceilings) + np.abs(self.scores)
        return CLOSED * np.where(np.isfinite(sizes), sizes, 0)

    @property
    def is_open(self) -> Array:
        """Whether a better labelling may exist."""
        return self.gaps > self.rounding

    @property
    def shares(self) -> Array:
        """Each gap over the labelling's energy, which is its distance below the sum of all tables' maxima.

        That lies between 0 and 1, and adding to a table or scaling all of them leaves it alone.
        """
        shares, is_possible = self.is_open.astype(np.float64), np.isfinite(self.scores)
        chosen = self.is_open & is_possible
        shares[chosen] = self.gaps[chosen] / (self._ceilings[chosen] - self.scores[chosen])
        return shares

    @property
    def is_far(self) -> Array:
        return self.shares > CLOSE

    def progress(self, iterations: int) -> Progress:
        gaps = np.bincount(self._topology.parts()[0][self.parts], self.gaps, self._instances)
        return Progress(iterations, float(self.shares.max(initial=0)), not self.is_far.any(), gaps)
