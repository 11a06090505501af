"""What every engine offers."""

from typing import TYPE_CHECKING, Any, Protocol, Self, TypeAlias

import numpy as np

from gmcrf._kernels.tables import Table, fold, unfold
from gmcrf.data.arrays import Array, Offsets
from gmcrf.data.graph import Graph, Labelling

if TYPE_CHECKING:
    from numpy.random import Generator

    from gmcrf.engines.base import Progress

Tables: TypeAlias = list[Table]  # one per group


class SparseScores(np.ndarray[Any, Any]):
    """A shared table that is 0 outside the distinct cells `places`, and whose marginals are read only there.

    Arrays that are computed from it make no such promise.
    """

    places: Array | None = None


class Plan(Protocol):
    """Inference on one batch of graphs. Every call uses up the tables that it is given.

    Arrays of numbers have one entry per instance. An instance with no possible labelling has a log Z and a
    best score of -inf.
    """

    name: str
    exact: bool
    graph: Graph
    progress: "Progress | None"  # of the last call, if that was approximate

    def fresh(self, warm: bool = False) -> Self:
        """An engine with the same plan and nothing remembered, for another thread or other scores.

        With `warm`, each of its sums starts from the messages of the one before.
        """

    def log_partition(self, tables: Tables) -> Array: ...

    def marginals(self, tables: Tables, weights: Array | None = None) -> Array:
        """Returns log Z, and leaves the marginals, times each instance's weight, in the tables."""

    def best(self, tables: Tables) -> tuple[Labelling, Array]:
        """The best labelling and its score."""

    def n_best(self, tables: Tables, n: int) -> list[tuple[Labelling, Array]]:
        """Per instance, up to n labellings, as a (labellings, variables) array per layer, and scores."""

    def sample(self, tables: Tables, n: int, random: "Generator") -> Labelling:
        """An (n, variables) array per layer."""

    def entropy(self, tables: Tables) -> Array: ...

    def windows(self, tables: Tables, layer: int, starts: Array, bounds: Offsets, allowed: Array) -> Array:
        """The probability that the variables from starts[w] on obey rows bounds[w]:bounds[w + 1]."""


def fold_unary(graph: Graph, tables: Tables) -> None:
    """Add start, end and other one-variable scores to the node tables."""
    for group, table in list(zip(graph.groups, tables))[len(graph.states) :]:
        if len(group.layers) == 1:
            fold(table, group.scopes, tables[group.layers[0]])


def unfold_unary(graph: Graph, tables: Tables) -> None:
    """Give those cliques the marginals, or the residuals, of their nodes."""
    for group, table in list(zip(graph.groups, tables))[len(graph.states) :]:
        if len(group.layers) == 1:
            unfold(table, group.scopes, tables[group.layers[0]])
