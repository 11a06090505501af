"""The one loop of the online trainers: shuffle the blocks, and let a rule learn from each."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.threads import each
from gmcrf.training.objectives.blockwise import Blockwise
from gmcrf.training.trainers import History, Iterate, State


class Rule(Protocol):
    objective: Blockwise
    vectors: dict[str, Array]  # the spread vectors that it changes
    numbers: dict[str, float]  # the rest of its state

    def begin(self, epochs: "Epochs") -> float:
        """Get ready for the first epoch, and return the objective at the start."""

    def look(self, block: int) -> Any:
        """Infer on a block. It changes nothing, so threads may look at several."""

    def learn(self, block: int, seen: Any) -> float:
        """Update the weights from what `look` gave, and return the block's loss."""

    def reported(self, loss: float) -> float:
        """The objective, from the sum of an epoch's losses."""

    def weights(self) -> Array: ...

    def finished(self, weights: Array) -> Array: ...

    def verdict(self, history: History, tol: float) -> str | None: ...


class Epochs:
    """Each epoch's order depends only on the seed and its number, so a resumed run takes the same steps.

    `width` blocks are looked at side by side, and then learnt from in order.
    """

    def __init__(self, rule: Rule, seed: int, width: int) -> None:
        self._rule, self._seed, self._width = rule, seed, width
        self._epoch, self._value = -1, 0.0

    def order(self, epoch: int) -> list[int]:
        return np.random.default_rng([self._seed, epoch]).permutation(len(self._rule.objective.amounts)).tolist()

    def sweep(self, blocks: Sequence[int]) -> float:
        """Learn from these blocks, and return the sum of their losses."""
        look, learn, loss = self._rule.look, self._rule.learn, 0.0
        with np.errstate(invalid="ignore"):  # a wild rate may give NaN, which the rule reports
            for first in range(0, len(blocks), self._width):
                own = blocks[first : first + self._width]
                seen = [look(own[0])] if len(own) == 1 else each(look, own, len(own))
                loss += sum(map(learn, own, seen))
        return loss

    def iterates(self) -> Iterator[Iterate]:
        if self._epoch < 0:
            self._epoch, self._value = 0, self._rule.begin(self)
        while True:
            active = int(np.count_nonzero(self._rule.objective.weights != 0))
            yield Iterate(self._value, None, active, self._epoch + 1)
            self._value = self._rule.reported(self.sweep(self.order(self._epoch + 1)))
            self._epoch += 1

    def weights(self) -> Array:
        return self._rule.weights()

    def finished(self, weights: Array) -> Array:
        return self._rule.finished(weights)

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
