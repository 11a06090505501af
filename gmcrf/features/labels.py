"""Features of label values. Each has one weight for all the labels, where other features have one for each."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from gmcrf.checks import check_value, number
from gmcrf.data.arrays import Array
from gmcrf.data.functions import Function
from gmcrf.data.graph import Group
from gmcrf.data.sequences import Sequences
from gmcrf.errors import DataError
from gmcrf.features.fields import Feature, Field, bias, flatten_features
from gmcrf.labels.layer import Labels
from gmcrf.labels.spelling import span_types

MARGIN = 3.0  # chosen on development data
LARGEST = 1e15  # it is multiplied by the values of input features


@dataclass(frozen=True, repr=False)
class OfLabels(Feature):
    """A function of a clique's labels, times each of some input features. `test` may be "equal" or "same_type"."""

    test: Function | str
    times: tuple[Feature, ...]

    def table(self, layers: Sequence[Labels]) -> Array:
        """Its value for each tuple of states."""
        test = _all_equal if isinstance(self.test, str) else self.test.call
        axes = [span_types(layer.classes) if self.test == "same_type" else layer.classes for layer in layers]
        values = [test(*labels) for labels in product(*axes)]
        table = _numbers(values, repr(self))
        if table.ndim > 1:
            raise DataError(f"{self!r} must give one number for each tuple of labels")
        table = table.reshape([len(layer.classes) for layer in layers])
        if np.isinf(table).any():
            raise DataError(f"{self!r} gave -inf; use `forbid` for a constraint")
        return table[np.ix_(*(layer.label_of for layer in layers))]

    def __repr__(self) -> str:
        return self.test if isinstance(self.test, str) else self.test.name


def _all_equal(*labels: Any) -> bool:
    return len(set(labels)) == 1


def _input_features(times: Any) -> tuple[Feature, ...]:
    features = tuple(dict.fromkeys(flatten_features(times)))
    for feature in features:
        if isinstance(feature, OfLabels | Computed):
            raise TypeError(f"times takes features of the input, but {feature!r} reads labels")
    return features


def of_labels(function: Callable[..., float], times: Any = bias, name: str | None = None) -> OfLabels:
    """Make a feature of a clique's labels, with one weight for all of them.

    Args:
        function: From the labels of the clique's members to a truth or a number.
        times: Features of the input. The function's value has a weight for each of their attributes.
        name: What the feature is called; by default the function's name.
    """
    return OfLabels(Function.of(function, name), _input_features(times))


def equal(times: Any = bias) -> OfLabels:
    """Make a feature of whether a clique's labels are all equal. `times` is as in `of_labels`."""
    return OfLabels("equal", _input_features(times))


def same_type(times: Any = bias) -> OfLabels:
    """Make a feature like `equal`, for which B-PER and I-PER count as one."""
    return OfLabels("same_type", _input_features(times))


@dataclass(frozen=True, repr=False)
class LabelParts(Feature):
    """Asks for the attributes of `Nodes` to have weights for the parts of labels too."""

    def __repr__(self) -> str:
        return "label_parts"


label_parts = LabelParts()
"""Among the features of Nodes: the others also get weights that labels with the same part, such as Case=Nom, share."""


@dataclass(frozen=True, repr=False)
class SpanMargin(Feature):
    """Asks for training to add `size` to the score of each wrong state at the first token of a gold span."""

    size: float

    def __repr__(self) -> str:
        return f"span_margin({self.size:g})"


def span_margin(size: float = MARGIN) -> SpanMargin:
    """Among the features of Nodes: train the labels of spans to beat the others by a margin, which finds more spans.

    Args:
        size: The margin, which applies at the first token of each span. Labels without a span scheme have none.
    """
    check_value("a margin", size, number(0, 100))
    return SpanMargin(float(size))


@dataclass(frozen=True, repr=False)
class Computed(Feature):
    """A table for each clique, from a user's function of the input and the labels together."""

    function: Function

    def tables(self, batch: Sequences, group: Group, layers: Sequence[Labels]) -> Array:
        """(cliques, states of each member)."""
        classes = [layer.classes for layer in layers]
        tables = np.empty((len(group.scopes), *map(len, classes)), np.float32)
        starts = np.stack([layer.tokens_of(batch).offsets for layer in layers], axis=1)
        for i in np.flatnonzero(np.diff(group.offsets)).tolist():
            cliques, place = slice(*group.offsets[i : i + 2]), f"sequence {batch.first + i}: {self!r}"
            values = _numbers(self.function.call(batch[i], group.scopes[cliques] - starts[i], *classes), place)
            if values.shape != tables[cliques].shape:
                raise DataError(f"{place} must give the shape {tables[cliques].shape}, not {values.shape}")
            tables[cliques] = values
        return tables[np.ix_(np.arange(len(tables)), *(layer.label_of for layer in layers))]

    def __repr__(self) -> str:
        return self.function.name


def computed(function: Callable[..., Any], name: str | None = None) -> Computed:
    """Make a feature of the input and the labels together, with one weight.

    Args:
        function: From (sequence, scopes, *classes) to an array (cliques, classes of each member). -inf in it forbids
            those labels at that clique.
        name: What the feature is called; by default the function's name.
    """
    return Computed(Function.of(function, name))


def _numbers(values: Any, owner: str) -> Array:
    try:
        numbers = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise DataError(f"{owner} must give numbers") from None
    if len(bad := numbers[~((np.abs(numbers) <= LARGEST) | (numbers == -np.inf))]):
        raise DataError(f"{owner} gave {bad[0]}; values must lie within ±{LARGEST:g}")
    return numbers.astype(np.float32)


@dataclass(frozen=True, repr=False)
class Forbidden(Feature):
    """Tuples of labels, or a function that is true of them, forbidden where a field has one of some values."""

    rule: Function | tuple[Any, ...]
    field: Field
    values: tuple[str, ...]

    def table(self, layers: Sequence[Labels]) -> Array:
        """Whether each tuple of states is forbidden."""
        rule = self.rule
        if isinstance(rule, Function):
            return OfLabels(rule, ()).table(layers) != 0
        listed = Function("forbid", lambda *labels: (labels if len(labels) > 1 else labels[0]) in rule)
        return OfLabels(listed, ()).table(layers) != 0

    def unknown(self, layers: Sequence[Labels]) -> list[Any]:
        """The listed labels, or tuples of them, that these layers lack."""

        def exists(labels: Any) -> bool:
            members = labels if len(layers) > 1 and isinstance(labels, tuple) else (labels,)
            return len(members) == len(layers) and all(label in layer.classes for label, layer in zip(members, layers))

        return [] if isinstance(self.rule, Function) else [labels for labels in self.rule if not exists(labels)]

    def cliques(self, batch: Sequences, group: Group) -> Array:
        types, codes = self.field.distinct(batch)
        holds = np.array([value in self.values for value in types], bool)
        return np.flatnonzero(holds[codes[group.scopes[:, self.field.member]]])

    def __repr__(self) -> str:
        return f"forbid({self.rule.name if isinstance(self.rule, Function) else list(self.rule)} if {self.field!r})"


def forbid_if(test: Field, labels: Iterable[Any] | Callable[..., bool], values: Iterable[str] = ("True",)) -> Forbidden:
    """Make a constraint, to go among a template's features, that forbids labels wherever a field has some value.

    Args:
        test: A field without an offset.
        labels: The labels or tuples of labels to forbid, or a function that is true of them.
        values: The values of `test` at which they are forbidden.
    """
    if not isinstance(test, Field) or test.offset:
        raise TypeError(f"the test must be one field without an offset, not {test!r}")
    rule: Function | tuple[Any, ...]
    if callable(labels):
        rule = Function.of(labels)
    elif isinstance(labels, str):
        rule = (labels,)
    else:
        rule = tuple(tuple(entry) if isinstance(entry, list) else entry for entry in labels)
    return Forbidden(rule, test, (values,) if isinstance(values, str) else tuple(values))
