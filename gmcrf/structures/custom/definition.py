"""What a user writes to add a structure, and the template that scores its parts."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from gmcrf.data.arrays import Array
from gmcrf.data.functions import Extension
from gmcrf.errors import DataError
from gmcrf.labels.layer import Label
from gmcrf.structures.cliques import Cliques, PartScopes


class ArrayStructure(Extension, ABC):
    """The base of a structure of your own: an input has parts, and an answer gives each part one of the `classes`.

    The methods `marginals` and `best` define which combinations are possible. Their scores are a (parts, classes)
    float64 array, in which -inf forbids. N-best lists, samples, entropy and evidence are derived from these two. No
    method but `decode` is called for an input without parts.

    Attributes:
        classes: The states of a part, such as `("absent", "present")`.
        arity: How many tokens a part reads.
    """

    classes: ClassVar[Sequence[Label]]
    arity: ClassVar[int] = 1

    @abstractmethod
    def parts(self, length: int) -> ArrayLike:
        """The positions of the tokens that each part reads, (parts, arity), in an input of so many tokens."""

    @abstractmethod
    def encode(self, answer: Any, length: int) -> ArrayLike:
        """The number of each part's class in an answer, or -1 where a partial answer leaves it open."""

    @abstractmethod
    def decode(self, states: Array, length: int) -> Any:
        """The answer in which the parts have these classes."""

    @abstractmethod
    def marginals(self, scores: Array, length: int) -> tuple[float, ArrayLike]:
        """log Z, and each part's probabilities. If nothing is possible, log Z is -inf and the rest is not read."""

    @abstractmethod
    def best(self, scores: Array, length: int) -> ArrayLike:
        """The number of each part's class in the best answer; any answer, if none is possible."""

    def score(self, gold: Any, predicted: Any, length: int) -> float:
        """The merit of one prediction, from 0 to 1. `CRF.score` is its mean.

        By default it is 1 if every part has the class that the gold gives it, and otherwise 0.
        """
        right, states = (np.asarray(self.encode(answer, length)) for answer in (gold, predicted))
        return float(((right == states) | (right < 0)).all())

    def __eq__(self, other: object) -> bool:
        """Copies are equal, so that a clone of a model has the same structure."""
        if type(self) is not type(other) or vars(self).keys() != vars(other).keys():
            return False
        pairs = ((value, vars(other)[name]) for name, value in vars(self).items())
        return all(np.array_equal(a, b) if isinstance(a, np.ndarray) else a is b or a == b for a, b in pairs)

    def __hash__(self) -> int:
        return hash(type(self))


def best_states(structure: ArrayStructure, scores: Array, length: int) -> Array:
    """Call a structure's `best`, and check its answer."""
    with np.errstate(invalid="ignore"):  # -inf is an ordinary score
        states = np.asarray(structure.best(scores.copy(), length) if len(scores) else [])
    if not are_states(states, len(scores), 0, scores.shape[1]):
        raise DataError(f"{structure.name}.best must give a class number for each of {len(scores)} parts")
    return states.astype(np.int32)


def are_states(states: Array, count: int, least: int, classes: int) -> bool:
    """Whether an array holds so many class numbers."""
    is_row = states.shape == (count,) and states.dtype.kind in "iubf"
    return is_row and bool(((least <= states) & (states < classes)).all())


@dataclass(frozen=True)
class CustomScopes(PartScopes):
    definition: ArrayStructure

    @property
    def arity(self) -> int:
        return self.definition.arity

    @property
    def structure(self) -> str:
        return "custom"


class Parts(Cliques):
    """The template that scores the parts of an `ArrayStructure`.

    Features read a part's last token, or its k-th with `.of(k)`.
    """

    def __init__(self, structure: ArrayStructure, *features: Any) -> None:
        if not isinstance(structure, ArrayStructure):
            raise TypeError(f"Parts needs an instance of an ArrayStructure first, not {structure!r:.40}")
        super().__init__("parts", CustomScopes(structure), features)
