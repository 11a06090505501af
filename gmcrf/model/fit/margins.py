"""Training with a margin around spans: the softmax-margin loss of Gimpel and Smith (2010).

A wrong state at the first token of a gold span costs the margin. Plain likelihood fits the training spans by their
words, and so misses many that it has not met; with a margin it goes on to learn their contexts. A cost at every token
would grow with a span's length, and make long spans run over.
"""

from collections.abc import Sequence

import numpy as np

from gmcrf.features.labels import SpanMargin
from gmcrf.structures.base import Structure
from gmcrf.structures.cliques import Cliques
from gmcrf.structures.components import from_state, settings_of
from gmcrf.training.objectives.costs import Costs, with_costs
from gmcrf.training.objectives.likelihood import Likelihood

WARMING = 0.15  # temperature for each unit of margin, which pushes scores apart; chosen on development data


def _margins(structure: Structure) -> list[float]:
    """Each layer's margin, which is 0 if it has no spans."""
    return [
        sum(feature.size for feature in nodes.features if isinstance(feature, SpanMargin)) * bool(layer.recoding)
        for layer, nodes in zip(structure.layers, structure.templates)
    ]


def with_margins(likelihood: Likelihood, structure: Structure) -> Likelihood:
    """The objective with the costs of the structure's margins."""
    margins, costs = _margins(structure), []
    if not any(margins):
        return likelihood
    for layer, margin in zip(structure.layers, margins):
        states = len(layer.label_of)
        opens = layer.recoding.opens & (layer.recoding.kind_of >= 0) if layer.recoding else np.zeros(states)
        costs.append(Costs((margin * opens[:, None] * (1 - np.eye(states))).astype(np.float32), states))
    return with_costs(likelihood, costs)


def temperature_for(structure: Structure) -> float:
    """The temperature at which a model with these margins is about as sure of itself as one without."""
    return 1 + WARMING * max(_margins(structure))


def without_margins(templates: Sequence[Cliques]) -> list[Cliques]:
    """The templates for a kind of training that takes no margin."""
    plain = []
    for template in templates:
        features = tuple(feature for feature in template.features if not isinstance(feature, SpanMargin))
        is_same = len(features) == len(template.features)
        plain.append(template if is_same else from_state(Cliques, settings_of(template) | {"features": features}))
    return plain
