"""The perceptron, passive-aggressive and AROW: decode a block, and correct its mistakes."""

from typing import TYPE_CHECKING

import numpy as np

from gmcrf._kernels.margin_steps import Steps
from gmcrf.data.arrays import Array
from gmcrf.training.objectives.blockwise import Mistakes
from gmcrf.training.objectives.likelihood import Likelihood
from gmcrf.training.optimizers.epochs import Epochs
from gmcrf.training.trainers import History, Problem

if TYPE_CHECKING:
    from gmcrf.training.optimizers.online import MistakeDriven

SAMPLE_BLOCKS = 128  # that the scale of the weights is fitted to
OCTAVES = 8  # it lies between 2^-8 and 2^8


class Margins(Epochs):
    def __init__(self, problem: Problem, settings: "MistakeDriven") -> None:
        check_decodes(problem)
        super().__init__(problem)
        objective, self._settings = self.objective, settings
        update, c, variance = settings.terms()
        scales = objective.spread(variance * problem.step_sizes.astype(np.float64) ** 2)
        self._sums = objective.spread(0, is_double=True) if settings.averaging else None
        self._steps = Steps(objective.weights, scales, self._sums, update, c)
        vectors = {"weights": objective.weights, "scales": scales if update == "AROW" else None, "sums": self._sums}
        self.vectors = {name: vector for name, vector in vectors.items() if vector is not None}
        self.numbers = {"clock": 1.0}
        self._enough = settings.epsilon * problem.unit * sum(amounts.sum() for amounts in objective.amounts)
        self._is_moving = True

    def begin(self) -> float:
        self._is_moving = False
        loss = self.sweep(range(len(self.objective.amounts)))
        self._is_moving = True
        return self.objective_from(loss)

    def infer(self, block: int) -> Mistakes:
        # At weights of zero every margin is zero, so the counts alone give the loss.
        return self.objective.by_max(block, counts_only=not self._is_moving and self._problem.start is None)

    def learn(self, block: int, result: Mistakes) -> float:
        costs, steps = self._settings.costs(result.wrong, self.objective.variables[block]), self._steps
        steps.clock = int(self.numbers["clock"])
        loss = steps.take(result.differences, costs, self.objective.amounts[block], self._is_moving)
        self.numbers["clock"] = steps.clock
        if result.differences:
            self.objective.note_update()
        return loss

    def weights(self) -> Array:
        weights = self.objective.weights
        if self._sums is not None:
            weights = (weights - self._sums / self.numbers["clock"]).astype(np.float32)
        return weights[self.objective.places]

    def finish(self, weights: Array) -> Array:
        return calibrate(self._problem, weights) if self._settings.calibrate else weights

    def verdict(self, history: History, tol: float, ended: bool) -> str | None:
        """Without a mistake the weights stay as they are, but their average still moves."""
        loss = history[-1]["objective"]
        return "converged" if len(history) > 1 and (loss < self._enough or (not loss and self._sums is None)) else None


def check_decodes(problem: Problem) -> None:
    """Refuse an objective that a trainer which decodes would ignore."""
    if problem.likelihood.is_local:
        raise ValueError('this trainer decodes whole graphs, so the objective must be "likelihood"')


def calibrate(problem: Problem, weights: Array) -> Array:
    """Scale the weights to fit the penalised likelihood, by bisection. Margins fix only their direction."""
    whole = problem.likelihood
    if problem.anchored or not all(plan.can_sum for plan in whole.plans()):
        return weights
    sample = whole.blocks[:: -(-len(whole.blocks) // SAMPLE_BLOCKS)]
    likelihood = Likelihood(whole.scorer, sample, problem.threads)
    share = len(sample) / len(whole.blocks) / problem.unit
    l1, l2 = share * problem.c1 * np.abs(weights).sum(), share * problem.c2 * _dot(weights, weights)
    octave, reach = 0.0, OCTAVES / 2
    while reach > 0.05:
        gradients = likelihood.evaluate(weights * np.float32(2**octave))[1]
        slope = sum(_dot(gradient, weights) for gradient in gradients) + l1 + 2 * l2 * 2**octave
        octave, reach = octave + (reach if slope < 0 else -reach), reach / 2
    return weights * np.float32(2**octave)


def _dot(a: Array, b: Array) -> float:
    return float(np.einsum("i,i", a, b))  # not BLAS, whose threads would go on spinning
