"""A start for training through rounds of messages: weights of the nodes alone.

That loss is not convex. From zero, the gradient of a dense graph's edges swamps that of its nodes, and messages then
flood each community with a label that the features had no say in.
"""

from dataclasses import replace

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.model.fitted import FittedModel
from gmcrf.training.objectives.likelihood import Objective
from gmcrf.training.optimizers.lbfgs import LBFGS
from gmcrf.training.trainers import Problem

ITERATIONS = 10  # fewer are not enough where features are far from centred


class Restricted:
    """An objective whose gradient is 0 outside a mask of the weights, so that the others stay at 0."""

    def __init__(self, objective: Objective, is_free: Array) -> None:
        self._objective, self._is_free = objective, is_free
        self.size, self.noise, self.exact = objective.size, objective.noise, objective.exact

    def evaluate(self, weights: Array) -> tuple[float, list[Array]]:
        loss, gradients = self._objective.evaluate(weights)
        for gradient in gradients:
            gradient *= self._is_free
        return loss, gradients


def node_start(model: FittedModel, problem: Problem) -> Array:
    """Take a few steps of L-BFGS from zero, on the weights of the nodes only."""
    is_of_nodes = np.zeros(len(model.weights), bool)
    for template in range(len(model.structure.layers)):
        for _, share in model.shares(template, is_of_nodes):
            share[:] = True
    restricted = replace(problem, objective=Restricted(problem.objective, is_of_nodes), start=None)
    return LBFGS().optimiser(restricted).advance(ITERATIONS)
