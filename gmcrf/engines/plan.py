"""A plan: inference that is ready to run on one batch of graphs, under any scores."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import Flag, auto
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from gmcrf._kernels.packing import first_not_finite
from gmcrf.data.arrays import Array, Offsets
from gmcrf.data.graph import Graph, Labelling
from gmcrf.engines.tables import Tables, copies, in_dense_form
from gmcrf.errors import DataError

if TYPE_CHECKING:
    from numpy.random import Generator


class Query(Flag):
    """The questions that an engine can answer. Join them with `|`."""

    SUM = auto()
    """log Z and the marginals."""
    MAX = auto()
    """The best labelling."""
    SAMPLE = auto()
    N_BEST = auto()
    ENTROPY = auto()
    ALL = SUM | MAX | SAMPLE | N_BEST | ENTROPY


class Progress(NamedTuple):
    """How an approximate algorithm ended, in its worst part.

    `gaps` has, per instance, how far the best score or log Z can at most lie above the answer. None is no bound.
    """

    iterations: int
    residual: float
    converged: bool
    gaps: Array | None = None

    @staticmethod
    def worst(reports: "Sequence[Progress]") -> "Progress | None":
        """The progress of several solvers together, if there are any. Their gaps add up."""
        if len(reports) < 2:
            return reports[0] if reports else None
        iterations, residuals, converged, gaps = zip(*reports)
        is_bounded = all(gap is not None for gap in gaps)
        return Progress(max(iterations), max(residuals), all(converged), np.sum(gaps, axis=0) if is_bounded else None)


class Plan(ABC):
    """Every call uses up the tables that it is given; `PackedDistribution` is the interface that does not.

    Arrays of numbers have one entry per instance. An instance with no possible labelling has a log Z and a
    best score of -inf.
    """

    name: str  # of the engines that sum, if any does
    graph: Graph
    exact = True
    can_sum = True
    fits_marginals = False  # whether an engine that sums does; see `Engine`
    follows_marginals = False  # whether one that decodes does
    best_keeps_tables = False  # whether `best` leaves its tables as they were
    progress: Progress | None = None  # of the last call, if that was approximate
    ran: str | None = None  # the engines of the last call, if they may differ from `name`

    def best_may_be_exact(self) -> bool:
        """Whether an exact engine may find the best labelling, which can depend on the scores."""
        return self.exact

    def best_needs_padding(self, tables: Tables) -> bool:
        """Whether `best` needs the rows of these scores padded to whole vectors. Binary tables are far larger so."""
        return True

    def given(self, masks: Sequence[Array]) -> Self:
        """The plan for tables that forbid what each layer's (variables, states) mask leaves out. It may be cheaper."""
        return self

    def fitting(self, gold: Labelling | None = None, allowed: list[Array] | None = None) -> Self:
        """The plan in which `Solver.fit`, with these labels, stands for the sums of engines that fit marginals."""
        return self

    def maximising(self) -> Self:
        """The plan whose `best` seeks the highest score, even where this one's follows the marginals."""
        return self

    def fresh(self, warm: bool = False) -> Self:
        """The same plan with nothing remembered, for another thread or other scores.

        With `warm`, each of its sums starts from the messages of the one before.
        """
        return self

    @abstractmethod
    def log_partition(self, tables: Tables) -> Array: ...

    @abstractmethod
    def marginals(self, tables: Tables, weights: Array | None = None) -> Array:
        """Return log Z, and leave the marginals, times each instance's weight, in the tables."""

    @abstractmethod
    def best(self, tables: Tables) -> tuple[Labelling, Array]:
        """The best labelling and its score."""

    @abstractmethod
    def n_best(self, tables: Tables, n: int) -> list[tuple[Labelling, Array]]:
        """Per instance, up to n labellings, as a (labellings, variables) array per layer, and scores."""

    @abstractmethod
    def sample(self, tables: Tables, n: int, random: "Generator") -> Labelling:
        """An (n, variables) array per layer."""

    def entropy(self, tables: Tables) -> Array:
        """log Z minus the expected score, in float64 since the two nearly cancel."""
        scores = list(map(in_dense_form, tables))
        marginals = copies(scores)
        entropy = self.marginals(marginals)
        for group, score, marginal in zip(self.graph.groups, scores, marginals):
            terms = np.einsum("ij,ij->i", np.where(marginal.dense > 0, score.dense, 0), marginal.dense)
            entropy -= np.bincount(np.arange(len(entropy)).repeat(np.diff(group.offsets)), terms, len(entropy))
        return entropy

    def windows(self, tables: Tables, layer: int, starts: Array, bounds: Offsets, allowed: Array) -> Array:
        """The probability that the tokens from starts[w] on obey rows bounds[w]:bounds[w + 1] of `allowed`."""
        raise DataError("the labels of this model are not on tokens; use probability({(start, end, label)})")


def check_possible(scores: Array, first: int = 0) -> None:
    """Refuse an instance whose log Z or best score is not finite."""
    i = first_not_finite(scores)
    if i >= 0:
        cause = "no labelling obeys the constraints" if scores[i] == -np.inf else "the scores overflow"
        raise DataError(f"sequence {first + i}: {cause}")
