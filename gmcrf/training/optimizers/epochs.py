"""The one loop of the online trainers: shuffle the blocks, and let a rule learn from each."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.threads import each
from gmcrf.training.objectives.blockwise import Blockwise
from gmcrf.training.trainers import History, Iterate, Optimiser, State


class Rule(Protocol):
    """How an online trainer updates the weights."""

    objective: Blockwise
    vectors: dict[str, Array]  # the spread vectors that it changes
    numbers: dict[str, float]  # the rest of its state

    def begin(self, epochs: "Epochs") -> float:
        """Get ready for the first epoch, and return the objective at the start."""

    def infer(self, block: int) -> Any:
        """Infer on a block. It changes nothing, so threads may take several."""

    def learn(self, block: int, result: Any) -> float:
        """Update the weights from what `infer` gave, and return the block's loss."""

    def objective_from(self, loss: float) -> float:
        """The objective, from the sum of an epoch's losses."""

    def weights(self) -> Array: ...

    def finish(self, weights: Array) -> Array: ...

    def verdict(self, history: History, tol: float) -> str | None: ...


class Epochs(Optimiser):
    """One run of an online trainer.

    Each epoch's order depends only on the seed and its number, so a resumed run takes the same steps.
    `width` blocks are inferred side by side, and then learnt from in order.
    """

    def __init__(self, rule: Rule, seed: int, width: int) -> None:
        self._rule, self._seed, self._width = rule, seed, width
        self._epoch, self._value = -1, 0.0

    def order(self, epoch: int) -> list[int]:
        return np.random.default_rng([self._seed, epoch]).permutation(len(self._rule.objective.amounts)).tolist()

    def sweep(self, blocks: Sequence[int]) -> float:
        """Learn from these blocks, and return the sum of their losses."""
        infer, learn, loss = self._rule.infer, self._rule.learn, 0.0
        with np.errstate(invalid="ignore"):  # a wild rate may give NaN, which the rule reports
            for first in range(0, len(blocks), self._width):
                some = blocks[first : first + self._width]
                results = [infer(some[0])] if len(some) == 1 else each(infer, some, len(some))
                loss += sum(map(learn, some, results))
        return loss

    def iterates(self) -> Iterator[Iterate]:
        if self._epoch < 0:
            self._epoch, self._value = 0, self._rule.begin(self)
        while True:
            active = int(np.count_nonzero(self._rule.objective.weights != 0))
            yield Iterate(self._value, None, active, self._epoch + 1)
            self._value = self._rule.objective_from(self.sweep(self.order(self._epoch + 1)))
            self._epoch += 1

    def weights(self) -> Array:
        return self._rule.weights()

    def finish(self, weights: Array) -> Array:
        return self._rule.finish(weights)

    def verdict(self, history: History, tol: float, ended: bool) -> str | None:
        return self._rule.verdict(history, tol)

    def state(self) -> State:
        """In the order of the weights, which does not depend on the processor."""
        vectors = {name: vector[self._rule.objective.places] for name, vector in self._rule.vectors.items()}
        return vectors | self._rule.numbers | {"epoch": self._epoch, "value": self._value}

    def restore(self, state: State) -> None:
        for name, vector in self._rule.vectors.items():
            vector[self._rule.objective.places] = state[name]
        self._rule.numbers.update({name: state[name] for name in self._rule.numbers})
        self._epoch, self._value = state["epoch"], state["value"]
