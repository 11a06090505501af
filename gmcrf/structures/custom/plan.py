"""Inference on a user's structure, from its two methods for sums and maxima."""

import heapq
from collections.abc import Iterator
from itertools import count, pairwise
from typing import TYPE_CHECKING

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.graph import Labelling
from gmcrf.engines.array_engine import check_marginals, is_tuple
from gmcrf.engines.plan import Plan
from gmcrf.engines.tables import Tables, cells, in_dense_form, write_marginals
from gmcrf.errors import DataError
from gmcrf.structures.custom.definition import ArrayStructure, best_states
from gmcrf.structures.custom.labels import CustomGraph

if TYPE_CHECKING:
    from numpy.random import Generator


class CustomPlan(Plan):
    def __init__(self, definition: ArrayStructure, graph: CustomGraph) -> None:
        self.name, self.graph = definition.name, graph
        self._definition, self._lengths = definition, graph.lengths

    def _instances(self, tables: Tables) -> Iterator[tuple[Array, int]]:
        scores, bounds = cells(in_dense_form(tables[0])), pairwise(self.graph.groups[0].offsets.tolist())
        return ((scores[begin:end], length) for (begin, end), length in zip(bounds, self._lengths))

    def _sum(self, scores: Array, length: int) -> tuple[float, Array]:
        if not len(scores):
            return 0.0, scores
        with np.errstate(invalid="ignore", divide="ignore"):  # -inf is an ordinary score
            result = self._definition.marginals(scores.copy(), length)
        if not is_tuple(result, 2) or (np.isfinite(result[0]) and np.shape(result[1]) != scores.shape):
            raise DataError(f"{self.name}.marginals must give log Z and an array of the shape {scores.shape}")
        log_z, marginals = result
        check_marginals(self.name, log_z, marginals, [scores])
        if not np.isfinite(log_z):
            return log_z if log_z > 0 or not (scores == -np.inf).any() else -np.inf, np.zeros(scores.shape)
        return log_z, np.asarray(marginals, np.float64)

    def _max(self, scores: Array, length: int) -> tuple[Array, float]:
        states = best_states(self._definition, scores, length)
        return states, float(scores[np.arange(len(states)), states].sum())

    def log_partition(self, tables: Tables) -> Array:
        return np.array([self._sum(*instance)[0] for instance in self._instances(tables)], np.float64)

    def marginals(self, tables: Tables, weights: Array | None = None) -> Array:
        sums = [self._sum(*instance) for instance in self._instances(tables)]
        rows = np.concatenate([np.empty((0, tables[0].states)), *(marginals for _, marginals in sums)])
        if weights is not None:
            rows *= weights.repeat(np.diff(self.graph.groups[0].offsets))[:, None]
        write_marginals(tables[0], np.arange(len(rows)), rows)
        return np.array([log_z for log_z, _ in sums], np.float64)

    def best(self, tables: Tables) -> tuple[Labelling, Array]:
        maxima = [self._max(*instance) for instance in self._instances(tables)]
        states = np.concatenate([np.empty(0, np.int32), *(states for states, _ in maxima)])
        return [states], np.array([score for _, score in maxima], np.float64)

    def n_best(self, tables: Tables, n: int) -> list[tuple[Labelling, Array]]:
        return [self._rank(*instance, n) for instance in self._instances(tables)]

    def _rank(self, scores: Array, length: int, n: int) -> tuple[Labelling, Array]:
        """Lawler's method: the answers that are left are divided by the first part at which they differ."""
        waiting: list[tuple[float, int, Array, Array]] = []
        order, answers, totals = count(), list[Array](), list[float]()

        def offer(subspace: Array) -> None:
            states, total = self._max(subspace, length)
            if total > -np.inf:
                heapq.heappush(waiting, (-total, next(order), states, subspace))

        offer(scores)
        while waiting and len(answers) < n:
            cost, _, states, subspace = heapq.heappop(waiting)
            answers.append(states)
            totals.append(-cost)
            for part, state in enumerate(states.tolist() if len(answers) < n else ()):
                if np.isfinite(subspace[part]).sum() > 1:
                    without = subspace.copy()
                    without[part, state] = -np.inf
                    offer(without)
                    subspace = _fix(subspace, part, state)
        return [np.array(answers, np.int32).reshape(len(answers), len(scores))], np.array(totals)

    def sample(self, tables: Tables, n: int, random: "Generator") -> Labelling:
        draws = [self._draw(*instance, n, random) for instance in self._instances(tables)]
        return [np.concatenate([np.empty((n, 0), np.int32), *draws], axis=1)]

    def _draw(self, scores: Array, length: int, n: int, random: "Generator") -> Array:
        """Draw a part at a time, given the earlier ones. Samples that agree so far share one sum."""
        samples = np.empty((n, len(scores)), np.int32)
        waiting = [(np.arange(n), scores)] if n else []
        while waiting:
            rows, given = waiting.pop()
            marginals = self._sum(given, length)[1].clip(0)
            in_doubt = np.flatnonzero(np.count_nonzero(np.where(np.isfinite(given), marginals, 0), axis=1) > 1)
            if not len(in_doubt):
                samples[rows] = marginals.argmax(axis=1)
                continue
            part = in_doubt[0]
            chances = np.where(np.isfinite(given[part]), marginals[part], 0)
            drawn = random.choice(len(chances), len(rows), p=chances / chances.sum())
            waiting += [(rows[drawn == state], _fix(given, part, state)) for state in np.unique(drawn)]
        return samples


def _fix(scores: Array, part: int, state: int) -> Array:
    """The scores with every other state of one part forbidden."""
    fixed = scores.copy()
    fixed[part, np.arange(scores.shape[1]) != state] = -np.inf
    return fixed
