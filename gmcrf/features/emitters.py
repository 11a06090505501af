"""What the model knows of a neural emitter. gmcrf.nn has the emitters themselves."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gmcrf.data.sequences import Sequences
from gmcrf.features.fields import Feature

if TYPE_CHECKING:
    from gmcrf.potentials.base import Potential


class Emitting(Feature, ABC):
    """A feature of Nodes that reads whole sequences, and brings its own potential and trainer."""

    @abstractmethod
    def potential(self, number: int, batch: Sequences, states: int, earlier: Sequence["Potential"]) -> "Potential":
        """For this training data. It finds each block's sequences in `observed.nested[number]`.

        If it has one among the `earlier` model's potentials, the new one has the same network. The old one's
        `carried(weights, new, states)` then gives the weights to start from.
        """

    @abstractmethod
    def trainer(self, chosen: Any) -> Any:
        """The user's choice of trainer, if that can train it; or for None its default."""
