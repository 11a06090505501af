"""Where neural emitters meet the model, which imports no torch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.scopes import Runs
from gmcrf.data.sequences import Sequences
from gmcrf.features.emitters import Emitting
from gmcrf.features.fields import Given
from gmcrf.labels.evidence import Evidence
from gmcrf.model.fitted import FittedModel
from gmcrf.potentials.base import Potential
from gmcrf.structures.cliques import Cliques


class Corpus(NamedTuple):
    """The training data, for a trainer that makes up its own batches."""

    network: FittedModel
    batch: Sequences
    gold: list[Evidence]
    weights: Array  # per sequence
    objective: str


def emitters_of(template: Cliques) -> dict[int, Emitting]:
    """By feature number."""
    found = {number: feature for number, feature in enumerate(template.features) if isinstance(feature, Emitting)}
    inner = (own for feature in template.features for own in getattr(feature, "times", ()))
    if (found and template.scopes != Runs(1)) or any(isinstance(own, Emitting) for own in inner):
        raise ValueError(f"{template.name}: an emitter must stand among the features of Nodes")
    for feature in template.features:
        if isinstance(feature, Given) and feature.function and hasattr(feature.function.call, "state_dict"):
            raise TypeError(f"{template.name}: put the torch module {feature.function.name} in gmcrf.nn.Emitter(...)")
    return found


def emitter_potentials(
    template: Cliques, batch: Sequences, states: int, earlier: FittedModel | None = None
) -> list[tuple[Potential, Array]]:
    """With step sizes, which their trainer does not need."""
    before = [] if earlier is None else zip(earlier.structure.templates, earlier.potentials)
    known = [potential for old, own in before if old.layers == template.layers for potential in own]
    found = [emitter.potential(number, batch, states, known) for number, emitter in emitters_of(template).items()]
    return [(potential, np.ones(potential.size, np.float32)) for potential in found]


def own_trainer(templates: Sequence[Cliques], chosen: Any) -> Any:
    """The user's choice; or without one the emitters' trainer, if there are any."""
    for emitter in (emitter for template in templates for emitter in emitters_of(template).values()):
        return emitter.trainer(chosen)
    return chosen
