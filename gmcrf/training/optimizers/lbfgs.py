"""L-BFGS, and OWL-QN when there is an L1 penalty.

The inverse Hessian is applied in the compact form of Byrd, Nocedal and Schnabel (1994), which needs only
dot products among the remembered pairs. So the long vectors are read twice an iteration, not 4m times.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import ClassVar

import numpy as np

from gmcrf import _kernels
from gmcrf.checks import Rule, check_fields, integer, optional
from gmcrf.data.arrays import Array
from gmcrf.threads import together
from gmcrf.training.stopping import PERIOD, has_converged, has_diverged
from gmcrf.training.trainers import History, Iterate, Optimiser, Problem, State, Trainer

SUFFICIENT_DECREASE = 1e-4
MOST_TRIALS = 30
HISTORY_FLOATS = 10_000_000  # up to twenty pairs are kept within this room, but never fewer than five
CHUNKS_PER_THREAD = 320  # of remembered steps; less is not worth waking a thread for


@dataclass(frozen=True)
class LBFGS(Trainer):
    """The default trainer, which finds the exact optimum.

    Args:
        corrections: How many past steps it remembers. None is five to twenty, by model size.
    """

    corrections: int | None = None

    max_iter: ClassVar[int] = 1000
    at_limit: ClassVar[str] = "max_iter"

    def __post_init__(self) -> None:
        rule = Rule(lambda count: integer(1).holds(count) and count <= 100, "an integer from 1 to 100")
        check_fields(self, corrections=optional(rule))

    def optimiser(self, problem: Problem) -> "QuasiNewton":
        affordable = HISTORY_FLOATS // (2 * problem.objective.size + 1)
        return QuasiNewton(problem, self.corrections or min(max(affordable, 5), 20))


class Curvature:
    """Dot products among the remembered steps s and gradient changes y."""

    def __init__(self, corrections: int) -> None:
        self._slots: list[int] = []  # oldest first
        self._sy, self._yy = np.zeros((corrections, corrections)), np.zeros((corrections, corrections))
        self.gamma = 1.0  # the first inverse Hessian is this times the identity

    def __bool__(self) -> bool:
        return bool(self._slots)

    def free_slot(self) -> int:
        """An unused slot, or else the oldest."""
        return ([k for k in range(len(self._sy)) if k not in self._slots] or self._slots)[0]

    def used(self, slot: int) -> int:
        """How many slots a pass must read to cover the remembered pairs and this one."""
        return max([slot, *self._slots]) + 1

    def state(self) -> State:
        return {"slots": np.array(self._slots, int), "sy": self._sy, "yy": self._yy, "gamma": self.gamma}

    def restore(self, state: State) -> None:
        self._slots, self._sy, self._yy, self.gamma = state["slots"].tolist(), state["sy"], state["yy"], state["gamma"]

    def forget(self) -> None:
        self._slots.clear()

    def add(self, slot: int, by_y: Array) -> None:
        self._slots = [k for k in self._slots if k != slot]
        sy, yy = by_y[0:-1:2], by_y[1:-1:2]
        if sy[slot] > 0 and yy[slot] > 0:
            self._slots.append(slot)
            self._sy[:, slot], self._yy[:, slot], self._yy[slot] = sy, yy, yy
            self.gamma = sy[slot] / yy[slot]
        else:  # not convex here, as partial labels allow: stride on
            self.gamma *= 2

    def direction(self, by_p: Array) -> Array:
        """-H p, as coefficients of the history's rows and of p."""
        coefficients = np.zeros(len(by_p))
        coefficients[-1] = -self.gamma
        if self._slots:
            slots = np.array(self._slots)
            pairs = slots[:, None], slots
            upper, yy = np.triu(self._sy[pairs]), self._yy[pairs]
            a = np.linalg.solve(upper, by_p[2 * slots])
            b = np.linalg.solve(upper.T, upper.diagonal() * a + self.gamma * (yy @ a - by_p[2 * slots + 1]))
            coefficients[2 * slots], coefficients[2 * slots + 1] = -b, self.gamma * a
        return coefficients


class QuasiNewton(Optimiser):
    """One run. The problem's step sizes precondition it."""

    def __init__(self, problem: Problem, corrections: int) -> None:
        self._objective, self._unit = problem.objective, problem.unit
        c1, c2 = problem.c1 / problem.unit, problem.c2 / problem.unit
        self._vectors = _kernels.quasi_newton.Vectors(problem.step_sizes, corrections, c1, c2)
        self._curvature = Curvature(corrections)
        threads = max(1, min(problem.threads, corrections * self._vectors.chunks // CHUNKS_PER_THREAD))
        self._ranges = list(pairwise(self._vectors.chunks * i // threads for i in range(threads + 1)))
        self._anchor = problem.start if problem.anchored else None  # then the vectors hold the way from it
        if problem.start is not None and not problem.anchored:
            self.start_at(problem.start)
        self._evaluations = 0
        self._moving = False

    def start_at(self, weights: Array) -> None:
        """Set the first iterate. Any anchor stays where it is."""
        self._vectors.start_at(weights if self._anchor is None else weights - self._anchor)

    def advance(self, iterations: int) -> Array:
        """Run for at most so many iterations, and return the weights."""
        deque(islice(self.iterates(), 1 + iterations), maxlen=0)
        return self.weights()

    def _with_anchor(self, weights: Array) -> Array:
        return weights if self._anchor is None else weights + self._anchor

    def weights(self) -> Array:
        return self._with_anchor(self._vectors.weights.copy() if self._moving else self._vectors.accepted())

    def verdict(self, history: History, tol: float, ended: bool) -> str | None:
        """If no step helps, that is the optimum provided that the last one hardly did, or the gradient is slight."""
        exact = self._objective.exact
        if not exact and has_diverged(history):
            return "diverged"
        period, slight = (1, 10 * tol) if ended else (PERIOD, tol / 10)
        if history[-1]["gradient_norm"] <= slight or has_converged(history, period, tol, self._unit, exact):
            return "converged"
        return "stalled" if ended else None

    def state(self) -> State:
        scalars = {"value": self._value, "active": self._active, "evaluations": self._evaluations}
        return self._curvature.state() | scalars | {"vectors": self._vectors.arrays, "dots": self._dots}

    def restore(self, state: State) -> None:
        self._curvature.restore(state)
        self._vectors.arrays[:], self._dots = state["vectors"], state["dots"]
        self._value, self._active, self._evaluations = state["value"], state["active"], state["evaluations"]

    def _summed(self, method: Callable[..., Array], *arguments: object) -> Array:
        return np.sum(together(lambda i: method(*self._ranges[i], *arguments), len(self._ranges)), axis=0)

    def _evaluate(self) -> tuple[float, list[Array]]:
        self._evaluations += 1
        return self._objective.evaluate(self._with_anchor(self._vectors.weights))

    def iterates(self) -> Iterator[Iterate]:
        """It ends only if no step lowers the objective."""
        curvature = self._curvature
        if not self._evaluations:
            penalty, _, active = self._summed(self._vectors.propose, 0, None, 0.0)
            loss, gradients = self._evaluate()
            self._value, self._active = float(loss + penalty), int(active)
            self._dots = self._summed(self._vectors.accept, 0, 0, gradients)
        while True:
            by_y, by_p = self._dots
            norm = math.sqrt(by_p[-1])
            relative = norm / max(1, math.sqrt(by_y[-1]))
            yield Iterate(self._value * self._unit, relative, self._active, self._evaluations)
            if not 0 < norm < math.inf:
                return
            if self._evaluations == 1:
                curvature.gamma = 1 / norm
            slot = curvature.free_slot()
            accepted = self._search(slot, curvature.direction(by_p), self._value)
            if accepted is None and curvature:
                curvature.forget()
                curvature.gamma = 1 / norm
                accepted = self._search(slot, curvature.direction(by_p), self._value)
            if accepted is None:
                return
            self._value, self._active, gradients = accepted
            self._moving = True
            self._dots = self._summed(self._vectors.accept, slot, curvature.used(slot), gradients)
            self._moving = False
            curvature.add(slot, self._dots[0])

    def _search(self, slot: int, direction: Array, value: float) -> tuple[float, int, list[Array]] | None:
        """Backtrack from a whole step until the objective falls enough, up to its rounding noise."""
        step = 1.0
        for trial in range(MOST_TRIALS):
            penalty, slope, active = self._summed(self._vectors.propose, slot, None if trial else direction, step)
            shrink = 0.5
            if not trial and self._objective.exact and 0 < 2 * value < -slope:
                # A parabola with its minimum here would fall below 0, which the loss cannot. Wild scores are slow, too.
                step = 2 * value / -slope
                continue
            if slope < 0:  # stopping at zero can spoil a long step that a shorter one would not
                loss, gradients = self._evaluate()
                rise = loss + penalty - value
                enough = SUFFICIENT_DECREASE * slope + self._objective.noise
                if enough < rise < math.inf and not self._objective.exact:
                    # Messages may have moved to another fixed point, or to none. The value then jumps, but the
                    # gradients at both ends still tell whether the step was a good one.
                    rise = (slope + self._vectors.slope_at_trial(slot, gradients)) / 2
                if rise <= enough:
                    return float(loss + penalty), int(active), gradients
                shrink = -slope / (2 * (rise - slope)) if math.isfinite(rise) else 0  # a parabola's minimum
            step *= min(max(shrink, 0.1), 0.5)
        return None
