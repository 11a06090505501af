"""A network's weights, potential by potential, under the names that people know them by."""

from collections.abc import Iterator
from itertools import product, repeat
from typing import Any, NamedTuple

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.labels.layer import Labels, layer_number
from gmcrf.model.fitted import FittedModel, Weight, labels_of
from gmcrf.potentials.attribution import Attribution
from gmcrf.potentials.dense import DenseWeights
from gmcrf.potentials.shared import SharedWeights
from gmcrf.potentials.sparse import SparseWeights
from gmcrf.potentials.tied import ComputedWeight, TiedWeights
from gmcrf.structures.base import Structure

# Their scores are sums of weight * feature. Any other potential, such as a neural one, is explained as a whole.
LINEAR = (SparseWeights, DenseWeights, SharedWeights, TiedWeights, ComputedWeight)


class WeightGroup(NamedTuple):
    """One potential of a template, with its share of the weights."""

    template: int
    potential: Any
    weights: Array

    def describe(self, structure: Structure, places: Array) -> tuple[list[str], Array | None]:
        """The feature and the cell of the weights at these rising places. No other name is spelt out."""
        chosen = np.zeros(len(self.weights), bool)
        chosen[places] = True
        names, owners, cells = self.potential.kept(chosen).describe(structure.templates[self.template].features)
        return [names[owner] for owner in owners.tolist()], cells

    def list_weights(self, structure: Structure, places: Array) -> Iterator[Weight]:
        cliques, (names, cells) = structure.templates[self.template], self.describe(structure, places)
        labels = repeat(()) if cells is None else labels_of(structure, self.template, self.potential, cells)
        for name, members, value in zip(names, labels, self.weights[places].tolist()):
            yield Weight(cliques.name, name, members, value, cliques.layers)


def weight_groups(fitted: FittedModel) -> list[WeightGroup]:
    templates = range(len(fitted.potentials))
    return [
        WeightGroup(template, *share) for template in templates for share in fitted.shares(template, fitted.weights)
    ]


def state_names(structure: Structure, template: int, cell: int) -> tuple[Any, ...]:
    states = np.unravel_index(cell, structure.shapes[template])
    return tuple(layer.state_names[state] for layer, state in zip(structure.axes[template], states))


def cells_named(structure: Structure, template: int, labels: tuple[Any, ...]) -> list[int]:
    members = structure.axes[template]
    if len(labels) != len(members):
        return []
    choices = product(*map(Labels.states_of, members, labels))
    return [int(np.ravel_multi_index(states, structure.shapes[template])) for states in choices]


def templates_named(structure: Structure, name: str | None, layer: str | tuple[str, ...] | None) -> list[int]:
    """Those of this name, whose members are all in this layer, or are in these in turn. None stands for any."""
    known = list(dict.fromkeys(template.name for template in structure.templates))
    if name is not None and name not in known:
        raise ValueError(f"the model has no template {name!r}; it has {', '.join(known)}")
    layers = () if layer is None else (layer,) if isinstance(layer, str) else tuple(layer)
    for axis in layers:
        layer_number(structure.layers, axis)
    return [
        number
        for number, template in enumerate(structure.templates)
        if name in (None, template.name)
        and (layer is None or template.layers == layers or set(template.layers) == {layer})
    ]


def only_template(structure: Structure, numbers: list[int], wanted: str) -> int:
    if len(numbers) == 1:
        return numbers[0]
    if not numbers:
        raise ValueError(f"the model has no {wanted}")
    templates = [structure.templates[number] for number in numbers]
    choices = [f"template={template.name!r}" for template in templates]
    if len(set(choices)) < len(choices):
        layers = (template.layers[0] if len(template.layers) == 1 else template.layers for template in templates)
        choices = [f"{choice}, layer={layer_name!r}" for choice, layer_name in zip(choices, layers)]
    raise ValueError(f"the model has more than one {wanted}; choose with {' or '.join(choices)}")


def shared_scores(fitted: FittedModel, template: int) -> Array:
    """What a template scores each tuple of states whatever the input: -inf where it forbids them."""
    scores = np.zeros(shape := fitted.structure.shapes[template])
    for number, potential, weights in weight_groups(fitted):
        if number == template and isinstance(getattr(potential, "inner", potential), SharedWeights):
            scores += Attribution(potential, None, potential.prepare(weights), shape, 1).shared_scores()
    return scores
