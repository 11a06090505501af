"""Reading and setting weights by name, including those that training left out."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, islice, pairwise, product
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gmcrf._kernels import feature_dicts
from gmcrf._kernels.strings import Strings
from gmcrf.data.arrays import Array, offsets_from
from gmcrf.features.documents import InDocument
from gmcrf.features.fields import NUMBERED, PADDING, SEPARATOR, Categorical, Field, Given, Pattern, constants
from gmcrf.features.transforms import NOWHERE, Affix, Lower, view
from gmcrf.features.trees import Each
from gmcrf.model.explain.weight_groups import (
    WeightGroup,
    cells_named,
    only_template,
    state_names,
    templates_named,
    weight_groups,
)
from gmcrf.model.fitted import FittedModel, Weight
from gmcrf.potentials.dense import DenseWeights
from gmcrf.potentials.parts import PartWeights
from gmcrf.potentials.shared import SharedWeights
from gmcrf.potentials.sparse import SparseWeights
from gmcrf.potentials.tied import ComputedWeight, TiedWeights

LARGEST = 1e4  # beside a larger weight, float32 scores would lose the others
MOST_READINGS = 100  # of a name whose values hold the "|" that also separates them

Layer = str | tuple[str, ...] | None


class Slot(NamedTuple):
    """Where the weights of one feature and some labels are, or would be."""

    weight_group: int
    owner: Any  # an attribute's bytes, or the number of a dimension or a constant
    cells: list[int]
    is_known: bool  # whether the potential has this feature already


def weight_of(fitted: FittedModel, feature: str, labels: tuple[Any, ...], template: str | None, layer: Layer) -> float:
    groups = weight_groups(fitted)
    slot = _slot(fitted, groups, feature, labels, template, layer)
    weight_group = groups[slot.weight_group]
    cells, weights = _weights_of(
        getattr(weight_group.potential, "inner", weight_group.potential), weight_group.weights, slot.owner
    )
    values = {cell: float(weights[cells == cell].sum()) for cell in slot.cells}
    if len(set(values.values())) > 1:
        states = " or ".join(
            repr(state_names(fitted.structure, weight_group.template, cell)).strip("(,)") for cell in values
        )
        raise ValueError(f"these labels are split into states with weights of their own; name {states}")
    return values[slot.cells[0]]


def edit_weights(
    fitted: FittedModel, changes: Mapping[Any, float] | Iterable[Weight], template: str | None, layer: Layer
) -> FittedModel:
    """A new network, so that an error changes nothing, and threads that are predicting see old or new."""
    groups = weight_groups(fitted)
    wanted: dict[int, dict[tuple[Any, int], float]] = defaultdict(dict)
    for feature, labels, value, *where in _spelt_out(changes, template, layer):
        if not isinstance(value, Real) or not abs(float(value)) <= LARGEST:
            raise ValueError(
                f"{feature!r}: a weight is a number within ±{LARGEST:g}, not {value!r}; "
                "use `forbid` or `allowed` for a hard constraint"
            )
        slot = _slot(fitted, groups, feature, labels, *where)
        wanted[slot.weight_group] |= {(slot.owner, cell): float(value) for cell in slot.cells}
    for number, values in wanted.items():
        groups[number] = WeightGroup(
            groups[number].template, *_with_values(groups[number].potential, groups[number].weights, values)
        )
    potentials = [
        [weight_group.potential for weight_group in groups if weight_group.template == t]
        for t in range(len(fitted.potentials))
    ]
    weights = np.concatenate([np.empty(0, np.float32), *(weight_group.weights for weight_group in groups)])
    return replace(fitted, potentials=potentials, weights=weights).without_zeros()


def _spelt_out(changes: Any, template: str | None, layer: Layer) -> Iterator[tuple[Any, ...]]:
    """(feature, labels, value, template, layer) of each."""
    if isinstance(changes, Mapping):
        for key, value in changes.items():
            feature, *labels = key if isinstance(key, tuple) and key else (key,)
            yield feature, tuple(labels), value, template, layer
        return
    for weight in [changes] if isinstance(changes, Weight) else changes:
        if not isinstance(weight, Weight):
            raise TypeError(f"give a dict of values by (feature, *labels), or a list of Weights, not {weight!r:.40}")
        yield weight.feature, weight.labels, weight.value, weight.template, weight.layers


def _slot(
    fitted: FittedModel,
    groups: list[WeightGroup],
    feature: str,
    labels: tuple[Any, ...],
    template: str | None,
    layer: Layer,
) -> Slot:
    if not isinstance(feature, str):
        raise TypeError(f"a feature is named by a string, as weights() and explain() spell it, not {feature!r}")
    structure = fitted.structure
    cells = {
        t: cells_named(structure, t, labels) if labels else [0] for t in templates_named(structure, template, layer)
    }
    for t, potential, _ in groups:
        is_part = isinstance(potential, PartWeights) and len(labels) == 1 and labels[0] in potential.part_names
        if is_part and cells.get(t) == []:
            cells[t] = [potential.shape[0] + potential.part_names.index(labels[0])]
    if not any(cells.values()):
        raise ValueError(f"no {template or 'template'} of the model scores the labels {labels!r}")
    slots = []
    for number, (t, potential, _) in enumerate(groups):
        if cells.get(t) and isinstance(potential, TiedWeights | ComputedWeight) != bool(labels):
            slots += [
                Slot(number, owner, _free_cells(potential, cells[t]), is_known)
                for owner, is_known in _owners(
                    potential, structure.templates[t].features, t < len(structure.layers), feature
                )
            ]
    slots = [slot for slot in slots if slot.is_known] or slots
    slots = [
        slot for slot in slots if groups[slot.weight_group].template < len(structure.layers)
    ] or slots  # nodes come first
    numbers = list(dict.fromkeys(groups[slot.weight_group].template for slot in slots))
    only_template(structure, numbers, f"feature {feature!r} for the labels {labels!r}")
    if len(slots) > 1:
        raise ValueError(f"the name {feature!r} can be read in more than one way")
    if not slots[0].cells:
        if isinstance(groups[slots[0].weight_group].potential, DenseWeights):
            raise ValueError(f"the vector {feature!r} has weights for whole labels only")
        raise ValueError(f"the model forbids the labels {labels!r}, so no weight applies to them")
    return slots[0]


def _free_cells(potential: Any, cells: list[int]) -> list[int]:
    """Without those that a shared table forbids; and above its diagonal, if it is symmetric."""
    if isinstance(potential, DenseWeights):  # a vector has no weights for the parts of labels
        return [cell for cell in cells if cell < math.prod(potential.shape)]
    if not isinstance(potential, SharedWeights):
        return cells
    if potential.symmetric:
        states = potential.shape[0]
        cells = [min(cell, cell % states * states + cell // states) for cell in cells]
    return [cell for cell in cells if cell not in potential.forbidden]


def _owners(potential: Any, features: Sequence[Any], on_nodes: bool, name: str) -> list[tuple[Any, bool]]:
    """Each (owner, whether the potential has it already) that the name may stand for."""
    if isinstance(potential, TiedWeights):
        feature = features[potential.number]
        if name != repr(feature) and not name.startswith(f"{feature!r} * "):
            return []
        return _owners(potential.inner, feature.times, on_nodes, name[len(f"{feature!r} * ") :] or "bias")
    if isinstance(potential, SparseWeights):
        shared = [] if on_nodes else constants(features)
        readings = {one for n, feature in enumerate(features) if n not in shared for one in _readings(feature, n, name)}
        return [(attribute, _numbers(potential.vocabulary, [attribute])[0] >= 0) for attribute in sorted(readings)]
    if isinstance(potential, DenseWeights | SharedWeights | ComputedWeight):
        return [(owner, True) for owner, known in enumerate(potential.describe(features)[0]) if known == name]
    return []


def _readings(feature: Any, number: int, name: str) -> Iterator[bytes]:
    """The attributes of this feature that `features.readable` spells so."""
    if isinstance(feature, InDocument):
        for pattern in feature.patterns:
            for attribute in _readings(pattern, number, name):
                yield re.sub(b"(?<=[=|])(?=<(start|end)>)", PADDING, attribute)
    elif isinstance(feature, Pattern | Given):
        if isinstance(feature, Given) or re.fullmatch(".*".join(map(re.escape, feature.literals)), name, re.DOTALL):
            yield _encode(name)
    elif isinstance(feature, Categorical | Each) and name.startswith(f"{feature!r}="):
        fields = (feature.field,) if isinstance(feature, Each) else feature.reads
        pieces = name.removeprefix(f"{feature!r}=").split("|")
        for cuts in islice(combinations(range(1, len(pieces)), len(fields) - 1), MOST_READINGS):
            values = ["|".join(pieces[begin:end]) for begin, end in pairwise([0, *cuts, len(pieces)])]
            for spelt in product(*map(_values, fields, values)):
                yield NUMBERED + b"%d=" % number + SEPARATOR.join(spelt)


def _values(field: Field, text: str) -> list[bytes]:
    """None if the field can never have this value, as a word in lower case is never "Paris"."""
    if text in ("<start>", "<end>") and (field.offset or field.absolute or field.mention):
        return [PADDING + text.encode()]
    is_checked = text != NOWHERE and all(isinstance(transform, Lower | Affix) for transform in field.transforms)
    return [] if is_checked and view(field.transforms)([text]) != [text] else [_encode(text)]


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _numbers(vocabulary: Strings, attributes: list[bytes], grow: bool = False) -> Array:
    return feature_dicts.read([attributes], vocabulary, grow, str)[1]


def _weights_of(potential: Any, weights: Array, owner: Any) -> tuple[Array, Array]:
    """One owner's cells and weights."""
    if isinstance(potential, ComputedWeight):
        return np.zeros(potential.size), weights
    if isinstance(potential, SparseWeights):
        [attribute] = _numbers(potential.vocabulary, [owner])
        of_feature: Any = slice(0) if attribute < 0 else slice(*offsets_from(potential.lengths[: attribute + 1])[-2:])
    else:
        of_feature = potential.owners == owner
    return potential.cells[of_feature], weights[of_feature]


def _with_values(potential: Any, weights: Array, values: dict[tuple[Any, int], float]) -> tuple[Any, Array]:
    """The potential and its weights, with these values by (owner, cell)."""
    if isinstance(potential, TiedWeights):
        inner, weights = _with_values(potential.inner, weights, values)
        return replace(potential, inner=inner), weights
    new_weights = np.array(list(values.values()), np.float32)
    if isinstance(potential, ComputedWeight):
        return replace(potential, size=1), new_weights
    new_owners: Any = [owner for owner, _ in values]
    if is_sparse := isinstance(potential, SparseWeights):
        vocabulary = potential.vocabulary.take(np.arange(len(potential.lengths), dtype=np.int32))
        new_owners = _numbers(vocabulary, new_owners, grow=True)
        owners = np.repeat(np.arange(len(potential.lengths)), potential.lengths)
    else:
        owners = potential.owners

    # Sorted by (owner, cell), and where both have a weight, the new one alone.
    size = math.prod(potential.row_shape if is_sparse else potential.shape)
    keys = np.append(new_owners, owners).astype(np.int64) * size
    keys += np.append([cell for _, cell in values], potential.cells).astype(np.int64)
    keys, firsts = np.unique(keys, return_index=True)
    owners, cells, weights = (
        keys // size,
        (keys % size).astype(np.min_scalar_type(size)),
        np.append(new_weights, weights),
    )
    if not is_sparse:
        return replace(potential, owners=owners.astype(np.int32), cells=cells), weights[firsts]
    lengths = np.bincount(owners, minlength=len(vocabulary)).astype(cells.dtype)
    return replace(potential, vocabulary=vocabulary, lengths=lengths, cells=cells), weights[firsts]
