"""The rule of the perceptron, passive-aggressive and AROW: decode a block, and correct its mistakes."""

from collections.abc import Callable

import numpy as np

from gmcrf._kernels.margin_steps import Steps
from gmcrf.graph.arrays import Array
from gmcrf.training.blockwise import Blockwise, Mistakes
from gmcrf.training.epochs import Epochs
from gmcrf.training.trainers import History, Problem

Cost = Callable[[Array, Array], Array]  # of each instance, from its numbers of wrong variables and of all


class Margins:
    """See cython_ext/margin_steps.pyx for the `update`s and `c`."""

    def __init__(
        self, objective: Blockwise, problem: Problem, update: str, cost: Cost, c: float, variance: float,
        averaging: bool, epsilon: float,
    ) -> None:  # fmt: skip
        if problem.c1:
            raise ValueError(f'this trainer has no penalty, but c1 is {problem.c1}; "sgd" and "adagrad" have L1')
        if objective.is_local:
            raise ValueError('this trainer decodes whole graphs, so the objective must be "likelihood"')
        self.objective, self._cost, self._unit = objective, cost, problem.unit
        scales = objective.spread(variance * problem.step_sizes**2)
        self._sums = objective.spread(0, is_double=True) if averaging else None
        self._steps = Steps(objective.weights, scales, self._sums, update, c)
        vectors = {"weights": objective.weights, "scales": scales if update == "AROW" else None, "sums": self._sums}
        self.vectors = {name: vector for name, vector in vectors.items() if vector is not None}
        self.numbers = {"clock": 1.0}
        self._enough = epsilon * problem.unit * sum(amounts.sum() for amounts in objective.amounts)
        self._is_moving = True

    def begin(self, epochs: Epochs) -> float:
        self._is_moving = False
        loss = epochs.sweep(range(len(self.objective.amounts)))
        self._is_moving = True
        return self.reported(loss)

    def look(self, block: int) -> Mistakes:
        return self.objective.by_max(block)

    def learn(self, block: int, seen: Mistakes) -> float:
        costs, steps = self._cost(seen.wrong, self.objective.variables[block]), self._steps
        steps.clock = self.numbers["clock"]
        loss = steps.take(seen.differences, costs, self.objective.amounts[block], self._is_moving)
        self.numbers["clock"] = steps.clock
        return loss

    def reported(self, loss: float) -> float:
        return loss * self._unit

    def weights(self) -> Array:
        places, weights = self.objective.places, self.objective.weights
        if self._sums is None:
            return weights[places]
        return (weights[places] - self._sums[places] / self.numbers["clock"]).astype(np.float32)

    def verdict(self, history: History, tol: float) -> str | None:
        """Without a mistake the weights stay as they are, but their average still moves."""
        loss = history[-1]["objective"]
        return "converged" if len(history) > 1 and (loss < self._enough or (not loss and self._sums is None)) else None
