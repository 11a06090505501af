"""Hidden states: layers that are never labelled, and the random start that lets their states come to differ.

Labels that the gold never tells apart get the same gradient from the same weights, so from zero they would stay alike.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Sequences
from gmcrf.labels.evidence import Evidence
from gmcrf.labels.layer import Labels
from gmcrf.model.fitted import FittedModel
from gmcrf.potentials.dense import DenseWeights
from gmcrf.potentials.shared import SharedWeights
from gmcrf.potentials.sparse import SparseWeights
from gmcrf.structures.cliques import Cliques
from gmcrf.training.optimizers.lbfgs import LBFGS
from gmcrf.training.trainers import Problem

PARTING_PENALTY = 0.1  # the share of the penalties under which hidden states first part
PARTING_ITERATIONS = 30
ALIKE = 0.01  # states are alike if no token's probabilities of them differ by more


def hidden_layers(counts: Mapping[str, int] | None, templates: Sequence[Cliques]) -> list[Labels]:
    """The layers of the setting `hidden_states`, whose labels are 0, 1, and so on."""
    if not counts:
        return []
    names = list(dict.fromkeys(name for template in templates for name in template.layers))
    if absent := [name for name in counts if name not in names]:
        raise ValueError(f"hidden_states names the layer {absent[0]!r}, but the templates have only {names}")
    if len(counts) == len(names) or any(template.structure != "graph" for template in templates):
        raise ValueError("a hidden layer needs a labelled layer beside it, in a graph of cliques")
    return [Labels(name, list(range(count))) for name, count in counts.items()]


def _twins(layer: Labels, gold: Evidence, earlier: Sequence[Labels]) -> Array:
    """A mask of the states whose label is allowed exactly where another is. An earlier model has told its own apart."""
    if gold.mask is None or not gold.mask.size:
        return np.zeros(len(layer.label_of), bool)
    learnt = {label for old in earlier if old.name == layer.name for label in old.classes}
    is_new = np.array([label not in learnt for label in layer.classes])
    # A class that is known somewhere has no twin.
    is_new[layer.label_of[gold.values[gold.values >= 0]]] = False
    alike: dict[bytes, list[int]] = {}
    for number in np.flatnonzero(is_new).tolist():
        alike.setdefault(np.packbits(gold.mask[:, layer.label_of == number].any(axis=1)).tobytes(), []).append(number)
    # A scheme adds tags that complete it. They are allowed only where nothing is known, and are no hidden states.
    twins = [number for numbers in alike.values() if len(numbers) > 1 for number in numbers]
    is_twin = np.isin(layer.label_of, twins)
    if layer.scheme and twins:
        is_twin &= gold.mask[gold.mask.mean(axis=1) < 1].any(axis=0)
    return is_twin


def starting_noise(
    model: FittedModel, gold: Sequence[Evidence], earlier: FittedModel | None, scales: Array, seed: int
) -> Array | None:
    """A normal draw for each weight of labels that the gold never tells apart, and 0 for the others.

    Its standard deviation is the weight's scale, or 1 if that is less. The result is None without such labels.
    """
    structure = model.structure
    old = earlier.structure.layers if earlier else []
    twins = [_twins(layer, known, old) for layer, known in zip(structure.layers, gold)]
    if not any(mask.any() for mask in twins):
        return None
    chosen = np.zeros(len(scales), bool)
    for template, (layers, shape) in enumerate(zip(structure.members, structure.shapes)):
        for potential, share in model.shares(template, chosen):
            if isinstance(potential, SparseWeights | DenseWeights | SharedWeights):
                is_label = potential.cells < np.prod(shape)  # and not a part of labels
                by_member = np.unravel_index(potential.cells * is_label, shape)
                for layer, states, axis in zip(layers, by_member, structure.axes[template]):
                    if axis is structure.layers[layer]:  # and not the kinds of a segment
                        share |= twins[layer][states] & is_label
    noise = np.zeros(len(chosen), np.float32)
    noise[chosen] = np.random.default_rng(seed).standard_normal(np.count_nonzero(chosen)) * np.minimum(
        scales[chosen], 1
    )
    return noise


def part_hidden_states(problem: Problem) -> Array:
    """Take some steps from the noisy start under weak penalties, and return the weights.

    Near zero, what hidden states gain is a product of three or more weights, and the penalty is a square. So zero is a
    local optimum, and the full penalty would pull the noise back to it.
    """
    weak = replace(problem, c1=problem.c1 * PARTING_PENALTY, c2=problem.c2 * PARTING_PENALTY)
    return LBFGS().optimiser(weak).advance(PARTING_ITERATIONS)


def idle_layers(model: FittedModel, batch: Sequences, hidden: Collection[str]) -> list[str]:
    """The hidden layers whose states are all alike, judged by a block of the training data."""
    if not hidden:
        return []
    block = model.score(next(part for part in batch.blocks(model.structure.block_tokens) if part.size))
    return [
        layer.name
        for number, layer in enumerate(model.structure.layers)
        if layer.name in hidden and len(layer.classes) > 1 and block.can_sum
        if len(marginals := block.marginals(number)[:, : len(layer.classes)]) and np.ptp(marginals) < ALIKE
    ]
