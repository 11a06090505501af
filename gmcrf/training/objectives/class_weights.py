"""Class weights, as margins: to miss a gold label of weight w costs log(w / the least weight of its layer).

A labelling's likelihood is one term, in which no label can be weighted alone. But with these costs in the sum over
labellings, each wrong one counts w times as much for each label that it misses. So equal weights change nothing.

Shifting each label's score by log w would match a weighted logistic regression, but compounds along runs of labels,
until a rare label takes over whole sequences.
"""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.errors import DataWarning
from gmcrf.labels.layer import Label, Labels
from gmcrf.labels.spelling import span_types
from gmcrf.structures.constituency.labels import Constituents
from gmcrf.training.objectives.costs import outcomes
from gmcrf.training.objectives.likelihood import Likelihood


def class_margins(setting: str | Mapping[Label, float], layers: Sequence[Labels], gold: Likelihood) -> list[Array]:
    """Per layer, the (gold, predicted) costs of its `outcomes`."""
    weights = _weights(setting, layers, gold)
    return [np.log(one / one.min())[:, None] * (1 - np.eye(len(one))) for one in weights]


def _weights(setting: str | Mapping[Label, float], layers: Sequence[Labels], gold: Likelihood) -> list[Array]:
    """Per layer, the weight of each outcome. Warns of a label in the setting that no layer has."""
    if isinstance(setting, str):
        return [_balanced(_counts(layer, number, gold)) for number, layer in enumerate(layers)]
    names = list(map(_names, layers))
    known = {name for of_layer in names for of_outcome in of_layer for name in of_outcome}
    if absent := [label for label in setting if label not in known]:
        warnings.warn(f"class_weight names labels that the data lacks: {absent[:5]}", DataWarning, stacklevel=8)

    def weight(choices: Sequence[Label]) -> float:
        return next((setting[name] for name in choices if name in setting), 1.0)

    return [np.array(list(map(weight, of_layer)), np.float64) for of_layer in names]


def _names(layer: Labels) -> list[tuple[Label, ...]]:
    """The names by which each outcome may be given a weight, the most exact first."""
    labels = outcomes(layer)[0]
    if isinstance(layer, Constituents):
        return [(label, *label) if isinstance(label, tuple) else (label,) for label in labels]
    return list(zip(labels, span_types(labels)))


def _counts(layer: Labels, number: int, gold: Likelihood) -> Array:
    """How often the gold has each outcome, by sample weight. A set of labels gives each an equal share."""
    states = len(layer.label_of)
    counts = np.zeros(states)
    for example in gold.blocks:
        values, mask = example.evidence[number]
        amounts = example.weights.repeat(np.diff(example.block.plan.graph.groups[number].offsets))
        counts += np.bincount(values + 1, amounts, states + 1)[1:]
        if mask is not None and mask.size:
            is_set = (values < 0) & mask.any(axis=1) & ~mask.all(axis=1)
            counts += (amounts[is_set] / mask[is_set].sum(axis=1)) @ mask[is_set]
    labels, numbers = outcomes(layer)
    return np.bincount(numbers[:states], counts, len(labels))


def _balanced(counts: Array) -> Array:
    """total / (classes * count), as in scikit-learn. A class that never occurs has the least weight."""
    if not counts.any():
        return np.ones(len(counts))
    return counts.sum() / np.count_nonzero(counts) / np.where(counts > 0, counts, counts.max())
