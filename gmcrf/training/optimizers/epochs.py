"""The one loop of the online trainers: shuffle the blocks, and learn from each."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.threads import each
from gmcrf.training.objectives.blockwise import Blockwise
from gmcrf.training.trainers import Iterate, Optimiser, Problem, State

FEWEST_BLOCKS = 32
THREADED_CELLS = 4_000_000  # table cells in a block, from which its inference is worth waking a thread for
MOST_SIDE_BY_SIDE = 4  # blocks; more would learn from weights that are too stale


class Epochs(Optimiser):
    """One run of an online trainer. A subclass says how to learn from a block.

    Each epoch's order depends only on the seed and its number, so a resumed run takes the same steps. Large blocks are
    inferred a few at a time, side by side, and then learnt from in order.
    """

    vectors: dict[str, Array]  # the spread vectors that it changes
    numbers: dict[str, float]  # the rest of its state

    def __init__(self, problem: Problem) -> None:
        self._problem, self.objective = problem, Blockwise(problem.likelihood)
        if problem.start is not None:
            self.objective.weights[self.objective.places] = problem.start
        most = min(problem.threads, MOST_SIDE_BY_SIDE, max(1, 2 * len(self.objective.amounts) // FEWEST_BLOCKS))
        self._width = most if most > 1 and self.objective.mean_cells() >= THREADED_CELLS else 1
        self._epoch, self._value = -1, 0.0

    @abstractmethod
    def begin(self) -> float:
        """Get ready for the first epoch, and return the objective at the start."""

    @abstractmethod
    def infer(self, block: int) -> Any:
        """Infer on a block. It changes nothing, so threads may take several."""

    @abstractmethod
    def learn(self, block: int, result: Any) -> float:
        """Update the weights from what `infer` gave, and return the block's loss."""

    def objective_from(self, loss: float) -> float:
        """The objective, from the sum of an epoch's losses."""
        return loss * self._problem.unit

    def order(self, epoch: int) -> list[int]:
        return np.random.default_rng([self._problem.seed, epoch]).permutation(len(self.objective.amounts)).tolist()

    def sweep(self, blocks: Sequence[int]) -> float:
        """Learn from these blocks, and return the sum of their losses."""
        infer, learn, loss = self.infer, self.learn, 0.0
        with np.errstate(invalid="ignore"):  # a wild rate may give NaN, which `objective_from` reports
            for first in range(0, len(blocks), self._width):
                some = blocks[first : first + self._width]
                results = [infer(some[0])] if len(some) == 1 else each(infer, some, len(some))
                loss += sum(map(learn, some, results))
        return loss

    def iterates(self) -> Iterator[Iterate]:
        if self._epoch < 0:
            self._epoch, self._value = 0, self.begin()
        while True:
            yield Iterate(self._value, None, int(np.count_nonzero(self.objective.weights != 0)), self._epoch + 1)
            self._value = self.objective_from(self.sweep(self.order(self._epoch + 1)))
            self._epoch += 1

    def state(self) -> State:
        """The vectors are in the order of the weights, which does not depend on the processor."""
        vectors = {name: vector[self.objective.places] for name, vector in self.vectors.items()}
        return vectors | self.numbers | {"epoch": self._epoch, "value": self._value}

    def restore(self, state: State) -> None:
        for name, vector in self.vectors.items():
            vector[self.objective.places] = state[name]
        self.numbers.update({name: state[name] for name in self.numbers})
        self._epoch, self._value = state["epoch"], state["value"]
