"""Block-coordinate Frank-Wolfe on the dual of a structured SVM.

The primal is P(w) = sum_i a_i max_y [cost_i(y) + w.(f(y) - f(gold_i))] + c2 |w|^2, where a_i is a sample weight.
The dual has a distribution over labellings for each instance. With r_i the gold's cells minus that distribution's
marginals, and l_i its expected cost,

    w = sum_i a_i f(r_i) / (2 c2)        D = sum_i a_i l_i - c2 |w|^2        D <= min P

A step decodes with costs, and moves (r_i, l_i) toward that labelling as far as raises D most. The paper keeps f(r_i),
which is as long as the weights. Here r_i is kept: a number for each cell that some decoded labelling has differed on.

A block is decoded at once, and each of its instances then takes its own exact step, so D never falls.

P may rise, so the weights with the least P are kept. And the steps shrink as |f|^2 / c2 grows: with large features, D
hardly leaves 0. L-BFGS on P itself then improves the weights that are kept, at epochs that double.
"""

import math
import warnings
import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gmcrf._kernels.margin_steps import Steps, toward
from gmcrf.data.arrays import Array, offsets_from
from gmcrf.errors import DataError, DataWarning
from gmcrf.potentials.base import padded_cells, padded_shape
from gmcrf.training.objectives.costs import Costs, outcomes, with_costs
from gmcrf.training.objectives.hinge import Hinge, smooth_stand_in
from gmcrf.training.objectives.likelihood import Decoding, Objective
from gmcrf.training.optimizers.epochs import Epochs
from gmcrf.training.optimizers.lbfgs import LBFGS
from gmcrf.training.optimizers.margins import calibrate, check_decodes
from gmcrf.training.trainers import History, Problem, State

if TYPE_CHECKING:
    from gmcrf.training.optimizers.svm import SVM

STALLED = 0.01  # the share of the primal below which the dual is taken to have stalled
FIRST_DESCENT = 4  # the epoch, which is a power of two
SMOOTH_STEPS = 100  # of L-BFGS, before the first descent
DESCENT_STEPS = 5  # of L-BFGS, for each epoch so far


class Residuals(NamedTuple):
    """r in one group of one block, in order of clique."""

    cliques: Array = np.empty(0, np.int32)
    cells: Array = np.empty(0, np.int32)  # of padded tables
    values: Array = np.empty(0)


NO_CORNER = None, np.empty(0, np.float32), np.empty(0, np.int32), np.empty(0, np.int32)


class FrankWolfe(Epochs):
    """One run. The dual starts at the gold, where w is 0; or, if the problem is anchored, its start."""

    def __init__(self, problem: Problem, settings: "SVM") -> None:
        _check(problem)
        self._plain, self._settings, self._costs = problem, settings, _costs(problem, settings)
        self._augmented = with_costs(problem.likelihood, self._costs)
        self._anchor = problem.start if problem.anchored else None
        super().__init__(replace(problem, objective=self._augmented, start=self._anchor))
        objective, blocks = self.objective, self._augmented.blocks
        self._c2 = problem.c2 / problem.unit
        self._sums = objective.spread(0, is_double=True) if settings.averaging else None
        self._steps = Steps(objective.weights, objective.spread(1), self._sums, "Frank-Wolfe", 1 / (2 * self._c2))
        self.vectors = {"weights": objective.weights} | ({} if self._sums is None else {"sums": self._sums})
        # "cost" is the sum of a_i l_i, and "cost_sums" is to it as "sums" is to the weights.
        self.numbers = {"clock": 0.0, "count": 0.0, "cost": 0.0, "cost_sums": 0.0, "gap": 0.0}
        self._residuals = [[Residuals()] * len(self._augmented.scorer.shapes) for _ in blocks]
        self._expected = [np.zeros(len(example.weights)) for example in blocks]  # l
        self._hinge, self._best = Hinge(self._augmented, objective, self._width), self._mean_weights()
        self.numbers |= {"primal": math.inf, "first": math.inf}  # of `_best`, and at the start

    def begin(self) -> float:
        return self.objective_from(0)

    def infer(self, block: int) -> Decoding:
        return self.objective.decode(block)

    def learn(self, block: int, result: Decoding) -> float:
        graph, amounts = self._augmented.blocks[block].block.plan.graph, self.objective.amounts[block]
        gains = -self._expected[block]
        for costs, gold, best, nodes in zip(self._costs, result.gold, result.best, graph.groups):
            totals = np.concatenate([[0], np.cumsum(costs.table[gold, best], dtype=np.float64)])
            gains += np.diff(totals[nodes.offsets])
        ways, listed = [], []
        for group, old, corner in zip(graph.groups, self._residuals[block], self.objective.differing(block, result)):
            _, signs, cliques, cells = corner or NO_CORNER
            cliques, cells, values, way = toward(*old, cliques, cells, signs)
            bounds = cliques.searchsorted(group.offsets)
            ways.append((bounds, Residuals(cliques, cells, values), way))
            listed.append((bounds, way.astype(np.float32), cliques, cells) if len(way) else None)

        steps, numbers = self._steps, self.numbers
        steps.clock, steps.count = int(numbers["clock"]), int(numbers["count"])
        fractions, clocks = steps.frank_wolfe(self.objective.firings(block, listed), gains, amounts)
        numbers["clock"], numbers["count"] = steps.clock, steps.count
        self.objective.note_update()

        for bounds, residuals, way in ways:
            residuals.values[:] += fractions.repeat(bounds[1:] - bounds[:-1]) * way
        self._residuals[block] = [residuals for _, residuals, _ in ways]
        gains *= fractions
        self._expected[block] += gains
        numbers["cost"] += float(gains @ amounts)
        numbers["cost_sums"] += float(gains * clocks @ amounts)
        return 0.0

    def objective_from(self, loss: float) -> float:
        """The least primal so far, after a pass of its own over the latest weights. It also sets the gap."""
        weights, numbers, epoch = self._mean_weights(), self.numbers, self._epoch + 1
        dual = self._dual(self.objective.weights[self.objective.places], numbers["cost"])
        if self._sums is not None:
            dual = max(dual, self._dual(weights, numbers["cost"] - numbers["cost_sums"] / max(numbers["clock"], 1)))
        self._consider(weights)
        if epoch == 0:
            numbers["first"] = numbers["primal"]
        elif dual < STALLED * numbers["primal"] and epoch >= FIRST_DESCENT and epoch.bit_count() == 1:
            # P has a sharp ridge where every variable gets one label, which a smooth loss leads past.
            start = self._best
            if epoch == FIRST_DESCENT and (smooth := smooth_stand_in(self._plain.likelihood, self._plain.threads)):
                start = self._minimise(smooth, None, SMOOTH_STEPS)
            self._consider(self._minimise(self._hinge, start, DESCENT_STEPS * epoch))
        elif numbers["primal"] == numbers["first"] and epoch < FIRST_DESCENT:  # or a short run would learn nothing
            self._consider(self._minimise(self._hinge, weights, DESCENT_STEPS))
        numbers["gap"] = (numbers["primal"] - dual) * self._problem.unit
        return numbers["primal"] * self._problem.unit

    def _consider(self, weights: Array) -> None:
        """Keep these weights if their primal is the least so far."""
        change = weights if self._anchor is None else weights - self._anchor
        primal = self._hinge.loss(weights) + self._c2 * _dot(change, change)
        if primal < self.numbers["primal"]:
            self._best, self.numbers["primal"] = weights, primal

    def _minimise(self, loss: Objective, start: Array | None, steps: int) -> Array:
        """Lower a loss plus the penalty by L-BFGS, whose steps suit any scale of the features."""
        descent = LBFGS().optimiser(replace(self._problem, objective=loss, c1=0))
        if start is not None:
            descent.start_at(start)
        return descent.advance(steps)

    def _dual(self, weights: Array, cost: float) -> float:
        if self._anchor is None:
            return cost - self._c2 * _dot(weights, weights)
        return cost - self._c2 * _dot(weights - self._anchor, weights + self._anchor)

    def weights(self) -> Array:
        return self._best.copy()

    def _mean_weights(self) -> Array:
        weights = self.objective.weights[self.objective.places]
        if self._sums is None:
            return weights
        return (weights - self._sums[self.objective.places] / max(self.numbers["clock"], 1)).astype(np.float32)

    def notes(self) -> dict[str, float]:
        return {"gap": self.numbers["gap"]}

    def verdict(self, history: History, tol: float, ended: bool) -> str | None:
        last = history[-1]
        return "converged" if last["gap"] <= self._settings.gap * last["objective"] else None

    def finish(self, weights: Array) -> Array:
        return calibrate(self._plain, weights) if self._settings.calibrate else weights

    def _digest(self) -> int:
        return zlib.crc32(b"".join(costs.table.tobytes() for costs in self._costs))

    def state(self) -> State:
        """Cells are saved without their padding, which depends on the processor."""
        state = super().state() | {"expected": np.concatenate(self._expected), "costs": self._digest()}
        state["best"] = self._best
        for group, (shape, by_block) in enumerate(zip(self._augmented.scorer.shapes, zip(*self._residuals))):
            cliques, cells, values = map(np.concatenate, zip(*by_block))
            rows, states = np.divmod(cells, padded_shape(shape)[-1])
            state[f"bounds{group}"] = offsets_from(len(residuals.values) for residuals in by_block)
            state |= {f"cliques{group}": cliques, f"cells{group}": rows * shape[-1] + states, f"values{group}": values}
        return state

    def restore(self, state: State) -> None:
        if state["costs"] != self._digest():
            raise DataError("the checkpoint is from another loss; remove it to start afresh, or name another file")
        super().restore(state)
        self._best = state["best"]
        self._expected = np.split(state["expected"], offsets_from(map(len, self._expected))[1:-1])
        for group, shape in enumerate(self._augmented.scorer.shapes):
            arrays = state[f"cliques{group}"], padded_cells(state[f"cells{group}"], shape), state[f"values{group}"]
            by_block = zip(*(np.split(array, state[f"bounds{group}"][1:-1]) for array in arrays))
            for residuals, parts in zip(self._residuals, by_block):
                residuals[group] = Residuals(*parts)


def _dot(a: Array, b: Array) -> float:
    """In float64, since the gap is a small difference of such sums."""
    return float(np.einsum("i,i", a, b, dtype=np.float64))


def _check(problem: Problem) -> None:
    check_decodes(problem)
    if not problem.c2 > 0:
        raise ValueError("the trainer svm needs a c2 above 0")
    if any(example.is_partial for example in problem.likelihood.blocks):
        raise DataError("the trainer svm needs every label; for partial labels or hidden states, use another trainer")


def _costs(problem: Problem, settings: "SVM") -> list[Costs]:
    """Each layer's loss, plus the margins of any class weights."""
    labels = [outcomes(layer)[0] for layer in problem.layers]
    if isinstance(settings.loss, Mapping):
        sets = list(map(set, labels))
        if absent := [pair for pair in settings.loss if not any(known.issuperset(pair) for known in sets)]:
            warnings.warn(f"the loss names labels that the data lacks: {absent[:5]}", DataWarning, stacklevel=8)
    tables = list(map(settings.costs, labels))
    for table, margins in zip(tables, problem.class_margins):
        table += margins
    return list(map(Costs.of, problem.layers, tables))
