"""Between users' labels and engines' states."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeAlias

import numpy as np

from gmcrf._kernels import packing
from gmcrf.data.arrays import Array, Offsets, first_true
from gmcrf.data.graph import Labelling
from gmcrf.data.sequences import Extents, Sequences
from gmcrf.errors import DataError
from gmcrf.labels.evidence import Evidence
from gmcrf.labels.recoding import Recoding
from gmcrf.labels.spelling import span_types
from gmcrf.labels.values import is_missing

if TYPE_CHECKING:
    from gmcrf.data.layer_tokens import LayerTokens

DEFAULT_LAYER = "label"
LABELS_AT_ONCE = 1 << 20
Place = Callable[[int], str]
Label: TypeAlias = Any  # a string, a number, or another hashable value
Loss: TypeAlias = Literal["hamming"] | Callable[[Label, Label], float]  # a function is of (true, predicted)


@dataclass(eq=False)
class Labels:
    """One layer's labels. Under a span scheme each label is split into states; otherwise it is one state."""

    name: str
    classes: list[Any]
    scheme: str | None = None

    on_tokens: ClassVar[bool] = True  # whether variable t is token t

    @property
    def source(self) -> "LayerTokens | None":
        """What gives the layer's tokens, unless they are the input's."""
        return None

    def tokens_of(self, batch: Sequences) -> Sequences:
        """The layer's tokens for a block of inputs."""
        return batch

    def extents_of(self, inputs: Extents) -> Extents:
        """Where the layer's tokens lie, for any number of inputs."""
        return inputs

    @cached_property
    def recoding(self) -> Recoding | None:
        return Recoding(self.classes, self.scheme) if self.scheme else None

    @cached_property
    def label_of(self) -> Array:
        """The class of each state."""
        return self.recoding.label_of if self.recoding else np.arange(len(self.classes), dtype=np.int32)

    @cached_property
    def by_state(self) -> list[Any]:
        return packing.take(self.classes, self.label_of)

    @cached_property
    def state_names(self) -> list[Any]:
        return list(self.recoding.names) if self.recoding else self.classes

    def class_marginals(self, marginals: Array, axis: int = -1) -> Array:
        """Float64 marginals of classes, from those of states."""
        states = np.moveaxis(marginals, axis, 0)
        if self.recoding is None:
            return np.moveaxis(states[: len(self.classes)], 0, axis).astype(np.float64, order="C")
        classes = np.zeros((len(self.classes), *states.shape[1:]))
        for state, label in enumerate(self.label_of.tolist()):
            classes[label] += states[state]
        return np.ascontiguousarray(np.moveaxis(classes, 0, axis))

    def decode(self, states: Array, offsets: Offsets) -> list[Any]:
        """Each sequence's labels, from the states of all their variables. `offsets` count tokens."""
        return packing.take_nested(self.by_state, states, offsets)

    def probabilities(self, marginals: Array, offsets: Offsets, as_arrays: bool) -> list[Any]:
        """Each sequence's marginals of classes, from the rows of a node table."""
        rows = self.class_marginals(marginals)
        return np.split(rows, offsets[1:])[:-1] if as_arrays else packing.dicts_nested(self.classes, rows, offsets)

    def gains(self, marginals: Array, loss: Loss) -> Array:
        """(variables, states) scores whose sum over a labelling is a constant minus its expected loss."""
        probabilities = self.class_marginals(marginals)
        if callable(loss):
            costs = np.array([[loss(true, guess) for guess in self.classes] for true in self.classes], np.float64)
            if costs.ndim != 2 or not np.isfinite(costs).all():
                raise ValueError("a loss must give a finite number for each pair of labels")
            probabilities = probabilities @ -costs
        return probabilities[:, self.label_of]

    def masks(self, layers: list["Labels"], y: Sequence[Any], inputs: Extents) -> list[Array]:
        """Of the first of `layers`: a (variables, states) mask for each, from labels in the form of `y`."""
        extents = {layer.name: layer.extents_of(inputs) for layer in layers}
        flat = labels_by_layer(y, {name: tokens.offsets for name, tokens in extents.items()}, inputs.first)
        return [layer.allowed(items, extents[layer.name].place) for layer, items in zip(layers, flat)]

    def states_of(self, label: Any) -> list[int]:
        """The states of a label or a span type, or the one state of this name. There are none if the layer lacks it."""
        named = [state for state, names in enumerate(zip(self.by_state, self.state_names)) if label in names]
        types = span_types(self.classes)
        return named or [state for state, number in enumerate(self.label_of.tolist()) if types[number] == label]

    def allowed(self, labels: list[Any], place: Place) -> Array:
        """A (tokens, states) mask from a label, a set of labels or None for each token."""
        numbers = {label: number for number, label in enumerate(self.classes)}
        known = number_labels(labels, numbers, place, grow=False)
        return known.allowed(len(self.classes)).take(self.label_of, axis=1)


def number_labels(labels: list[Any], numbers: dict[Any, int], place: Place, grow: bool) -> Evidence:
    """Class numbers for flat labels. Missing values mean unknown, and a set or list means any of these."""

    def number(label: Any, token: int) -> int:
        try:
            if label not in numbers:
                if not grow:
                    raise DataError(f"{place(token)}: the model has no label {label!r}")
                numbers[label.item() if isinstance(label, np.generic) else label] = len(numbers)
        except TypeError:
            raise DataError(f"{place(token)}: {label!r:.40} cannot be a label") from None
        return numbers[label]

    values = np.full(len(labels), -1, np.int32)
    choices = {}
    token, codes = -1, {**numbers, None: -1}  # what needs no second look
    while (token := packing.look_up(labels, codes, values, token + 1)) < len(labels):
        label = labels[token]
        if isinstance(label, set | frozenset | list):
            if not label:
                raise DataError(f"{place(token)}: the set of allowed labels is empty")
            choices[token] = sorted({number(member, token) for member in sorted(label, key=repr)})
            values[token] = choices.pop(token)[0] if len(choices[token]) == 1 else -1
        elif not is_missing(label):
            values[token] = codes[label] = number(label, token)
    if (values >= 0).all():
        return Evidence(values, None)
    mask = (values[:, None] == np.arange(len(numbers))) | (values[:, None] < 0)
    for token, members in choices.items():
        mask[token] = False
        mask[token, members] = True
    return Evidence(values, mask)


def flat_labels(y: Iterable[Any], names: list[str], offsets: Offsets, first: int = 0) -> list[list[Any]]:
    """`labels_by_layer` for layers that are all on the same tokens."""
    return labels_by_layer(y, dict.fromkeys(names, offsets), first)


def labels_by_layer(y: Iterable[Any], offsets: Mapping[str, Offsets], first: int = 0) -> list[list[Any]]:
    """Each layer's labels end to end. With several layers, a sequence's labels are a dict by layer."""
    sequences, names, layers = list(y), list(offsets), []
    for name, lengths in zip(names, map(np.diff, offsets.values())):
        if len(sequences) != len(lengths):
            raise DataError(f"there are {len(lengths)} sequences but {len(sequences)} lists of labels")
        lists = [_layer_of(labels, name, names, first + i, lengths[i]) for i, labels in enumerate(sequences)]
        labels, bounds = packing.flatten(lists, first)
        if (i := first_true(np.diff(bounds) != lengths)) is not None:
            counts = f"{lengths[i]} tokens but {bounds[i + 1] - bounds[i]} labels"
            raise DataError(f"sequence {first + i} has {counts}" + f" in the layer {name!r}" * (len(names) > 1))
        layers.append(labels)
    return layers


def _layer_of(labels: Any, name: str, names: list[str], sequence: int, length: int) -> Any:
    if type(labels) is list and len(names) == 1:
        return labels
    if labels is None:
        return [None] * length
    if isinstance(labels, np.ndarray) and hasattr(labels, "mask") and len(names) == 1:
        return labels.tolist()  # with None where it is masked
    if isinstance(labels, Mapping):
        if labels.keys() <= set(names):
            listed = labels.get(name, [None] * length)
            if isinstance(listed, str | bytes) or not isinstance(listed, Iterable):
                raise DataError(f"sequence {sequence}: the labels of {name!r} must be a list, not {listed!r:.40}")
            return listed
    elif len(names) == 1 and isinstance(labels, Iterable) and not isinstance(labels, str | bytes):
        return labels
    wanted = "a list" if len(names) == 1 else f"a dict of lists, keyed by {names}"
    raise DataError(f"sequence {sequence}: the labels must be {wanted}, not {labels!r:.40}")


def layer_number(layers: list[Labels], name: str | None) -> int:
    """A lone layer needs no name."""
    names = [layer.name for layer in layers]
    if name not in names and (name is not None or len(names) > 1):
        raise ValueError(f"layer must be one of {names}")
    return 0 if name is None else names.index(name)


def require_input_tokens(layers: Iterable[Labels], purpose: str) -> None:
    """Refuse layers that have tokens of their own, for a purpose that needs a label for each token of the input."""
    if names := [layer.name for layer in layers if layer.source]:
        raise DataError(f"{purpose} cannot take the layer {names[0]!r}, which has tokens of its own")


def by_layer(layers: list[Labels], values: list[Any]) -> Any:
    """A lone layer's value, or a dict of the values by layer."""
    return values[0] if len(layers) == 1 else {layer.name: value for layer, value in zip(layers, values)}


def by_sequence(layers: list[Labels], values: list[list[Any]]) -> list[Any]:
    """One result per sequence, from one list of results per layer."""
    return values[0] if len(layers) == 1 else [by_layer(layers, list(row)) for row in zip(*values)]


def decode_rows(layers: list[Labels], labellings: Labelling, tokens: int) -> list[Any]:
    """Labels for each row of one input's (labellings, variables) arrays, in pieces between which Ctrl-C is heard."""
    columns: list[list[Any]] = [[] for _ in layers]
    for layer, states, column in zip(layers, labellings, columns):
        step = 1 + LABELS_AT_ONCE // max(states.shape[1], 1)
        for first in range(0, len(states), step):
            piece = states[first : first + step]
            length = states.shape[1] if layer.source else tokens
            column += layer.decode(piece.ravel(), np.arange(len(piece) + 1) * length)
    return by_sequence(layers, columns)
