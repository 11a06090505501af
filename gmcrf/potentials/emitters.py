"""What the model knows of a neural emitter. gmcrf.nn has the emitters themselves."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from gmcrf.graph.sequences import Sequences
from gmcrf.potentials.features import Feature

if TYPE_CHECKING:
    from gmcrf.potentials.base import Potential


class Emitting(Feature, ABC):
    """A feature of Nodes that reads whole sequences, and brings its own potential and trainer."""

    @abstractmethod
    def potential(self, number: int, batch: Sequences, states: int) -> "Potential":
        """For this training data. It finds each block's sequences in `observed.nested[number]`."""

    @abstractmethod
    def trainer(self, chosen: Any) -> Any:
        """The user's choice of trainer, if that can train it; or for None its default."""
