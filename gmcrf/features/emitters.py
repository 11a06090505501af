"""What the model knows of a neural emitter. gmcrf.nn.emitters has the emitters themselves."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Sequences
from gmcrf.features.fields import Feature, Given

if TYPE_CHECKING:
    from gmcrf.potentials.base import Potential


class EmitterInput(NamedTuple):
    """What extraction hands to an emitter: a block's sequences, and the (cliques, arity) tokens to score."""

    batch: Sequences
    scopes: Array


class Emitting(Feature, ABC):
    """A feature that reads whole sequences with a network, and brings its own potential."""

    trainer = "adam"  # unless the user chooses one

    @abstractmethod
    def potential(
        self, number: int, batch: Sequences, arity: int, cells: int, earlier: Sequence["Potential"]
    ) -> "Potential":
        """Make its potential for this training data, and for cliques of `arity` tokens with so many cells.

        The potential finds each block's `EmitterInput` in `observed.nested[number]`. If the emitter has one among the
        `earlier` model's potentials, the new one has the same network.
        """


def emitters_of(name: str, features: Sequence[Feature]) -> dict[int, Emitting]:
    """The emitters among the features of the template `name`, by number. Misplaced networks are refused."""
    for feature in features:
        if any(isinstance(factor, Emitting) for factor in getattr(feature, "times", ())):
            raise ValueError(f"{name}: an emitter must stand among a template's features, not inside {feature!r}")
        if isinstance(feature, Given) and feature.function and hasattr(feature.function.call, "state_dict"):
            raise TypeError(f"{name}: put the torch module {feature.function.name} in gmcrf.nn.Emitter(...)")
    return {number: feature for number, feature in enumerate(features) if isinstance(feature, Emitting)}
