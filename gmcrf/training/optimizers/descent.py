"""The rule of SGD and AdaGrad: a gradient step on each block's share of the penalised objective."""

import math
from typing import TYPE_CHECKING

import numpy as np

from gmcrf import _kernels
from gmcrf.data.arrays import Array
from gmcrf.engines.tables import Tables
from gmcrf.errors import DataError
from gmcrf.potentials.spread import LINE
from gmcrf.training.objectives.blockwise import Blockwise
from gmcrf.training.optimizers.epochs import Epochs
from gmcrf.training.stopping import has_converged, has_diverged
from gmcrf.training.trainers import History, Problem

if TYPE_CHECKING:
    from gmcrf.training.optimizers.online import SGD

LEAST_SLOWING = 0.05  # per epoch, where L2 is too weak to set the pace
MOST_PASSES = 4  # in one trial of a rate; a single pass over a small corpus favours timid ones


class Descent:
    def __init__(self, objective: Blockwise, problem: Problem, settings: "SGD", is_adaptive: bool) -> None:
        self.objective, self._problem, self._settings = objective, problem, settings
        self._c1, self._c2 = problem.c1 / problem.unit, problem.c2 / problem.unit
        names = ["squares"] * is_adaptive + ["due", "paid"] * (self._c1 > 0)
        self._memory = {name: objective.spread(0) for name in names}
        self.vectors = self._memory | {"weights": objective.weights}
        self.numbers = {"rate": settings.rate or 0.0, "steps": 0}
        self._anchor = objective.weights.copy() if problem.anchored and problem.start is not None else None
        self._gradient = objective.spread(0)
        uses = np.zeros(len(self._gradient) // LINE, np.int32)
        for block in range(len(objective.amounts)):
            uses[objective.lines(block)] += 1
        if self._anchor is None and (self._c1 or self._c2):
            objective.weights.reshape(-1, LINE)[uses == 0] = 0  # where their penalty alone would take them
        self._shares = np.reciprocal(np.maximum(uses, 1).astype(np.float32))
        scales = objective.spread(problem.step_sizes**2)
        self._steps = _kernels.gradient_steps.Steps(
            objective.weights, self._gradient, scales, self._shares, self._c1, self._c2, self._anchor, **self._memory
        )

    def begin(self, epochs: Epochs) -> float:
        if not self.numbers["rate"]:
            self.numbers["rate"] = self._calibrated(epochs)
        return self.reported(self._problem.objective.evaluate(self.weights())[0])

    def _calibrated(self, epochs: Epochs) -> float:
        """The rate that leaves the least objective on a sample. The search walks up, or else down."""
        settings, objective, order = self._settings, self.objective, epochs.order(0)
        instances = np.cumsum([np.count_nonzero(objective.amounts[block]) for block in order])
        sample = order[: instances.searchsorted(settings.calibration_samples) + 1]
        passes = min(max(settings.calibration_samples // instances[-1], 1), MOST_PASSES)
        start, values = objective.weights.copy(), {}

        def value(power: int) -> float:
            if power not in values:
                self.numbers["rate"] = settings.calibration_rate * settings.calibration_factor**power
                loss = [epochs.sweep(sample) for _ in range(passes)][-1] + self._penalty() * len(sample) / len(order)
                values[power] = loss if math.isfinite(loss) else math.inf
                objective.weights[:], self.numbers["steps"] = start, 0
                for vector in self._memory.values():
                    vector.fill(0)
            return values[power]

        best = 0
        for way in (1, -1):
            while abs(best) < settings.calibration_candidates and len(values) < settings.calibration_trials:
                if value(best + way) >= value(best) and (way > 0 or value(best) < math.inf):
                    break
                best += way
        return settings.calibration_rate * settings.calibration_factor**best

    def look(self, block: int) -> tuple[float, Tables]:
        return self.objective.by_sum(block)

    def learn(self, block: int, seen: tuple[float, Tables]) -> float:
        loss, residuals = seen
        rate, epochs = self.numbers["rate"], self.numbers["steps"] / len(self.objective.amounts)
        rate /= 1 + epochs * max(rate * self._c2 / 2, LEAST_SLOWING)
        self.objective.add_gradient(block, residuals, self._gradient)
        self._steps.take(self.objective.lines(block), rate)
        self.numbers["steps"] += 1
        return loss

    def _penalty(self) -> float:
        way = self.objective.weights if self._anchor is None else self.objective.weights - self._anchor
        lines = way.reshape(-1, LINE)
        squares = np.einsum("ij,ij->i", lines, lines).sum(dtype=np.float64) if self._c2 else 0
        return float(self._c2 * squares + self._c1 * (np.abs(way).sum() if self._c1 else 0))

    def reported(self, loss: float) -> float:
        value = (loss + self._penalty()) * self._problem.unit
        if not math.isfinite(value):
            raise DataError("the objective is not finite; the rate, the values or the sample weights are too large")
        return value

    def weights(self) -> Array:
        return self.objective.weights[self.objective.places]

    def finished(self, weights: Array) -> Array:
        return weights

    def verdict(self, history: History, tol: float) -> str | None:
        # From a good start, the noise of the steps would look like divergence.
        if not self._problem.objective.exact and self._problem.start is None and has_diverged(history):
            return "diverged"
        if len(history) > self._settings.period and history[-1]["objective"] > 1.5 * abs(history[0]["objective"]) + 1:
            return "stalled"  # the rate is far too high
        converged = has_converged(history, self._settings.period, tol, self._problem.unit, exact=True)
        return "converged" if converged else None
