"""Features of label values. Each has one weight for all the labels, where other features have one for each."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.functions import Function
from gmcrf.data.graph import Group
from gmcrf.data.sequences import Sequences
from gmcrf.errors import DataError
from gmcrf.features.fields import Feature, Field, bias, flattened
from gmcrf.labels.layer import Labels
from gmcrf.labels.spelling import span_types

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


def _of_the_input(times: Any) -> tuple[Feature, ...]:
    features = tuple(dict.fromkeys(flattened(times)))
    for feature in features:
        if isinstance(feature, OfLabels | Computed):
            raise TypeError(f"times takes features of the input, but {feature!r} reads labels")
    return features


def of_labels(function: Callable[..., float], times: Any = bias, name: str | None = None) -> OfLabels:
    """`function(*labels)`, a truth or a number, with one weight; or one for each attribute of `times`."""
    return OfLabels(Function.of(function, name), _of_the_input(times))


def equal(times: Any = bias) -> OfLabels:
    """Whether the clique's labels are all equal."""
    return OfLabels("equal", _of_the_input(times))


def same_type(times: Any = bias) -> OfLabels:
    """Like `equal`, but B-PER and I-PER count as one."""
    return OfLabels("same_type", _of_the_input(times))


@dataclass(frozen=True, repr=False)
class Computed(Feature):
    """A table for each clique, from a user's function of the input and the labels together."""

    function: Function

    def tables(self, batch: Sequences, group: Group, layers: Sequence[Labels]) -> Array:
        """(cliques, states of each member)."""
        classes = [layer.classes for layer in layers]
        found = np.empty((len(group.scopes), *map(len, classes)), np.float32)
        for i in np.flatnonzero(np.diff(group.offsets)).tolist():
            own, place = slice(*group.offsets[i : i + 2]), f"sequence {batch.first + i}: {self!r}"
            values = _numbers(self.function.call(batch[i], group.scopes[own] - batch.offsets[i], *classes), place)
            if values.shape != found[own].shape:
                raise DataError(f"{place} must give the shape {found[own].shape}, not {values.shape}")
            found[own] = values
        return found[np.ix_(np.arange(len(found)), *(layer.label_of for layer in layers))]

    def __repr__(self) -> str:
        return self.function.name


def computed(function: Callable[..., Any], name: str | None = None) -> Computed:
    """One weight on `function(sequence, scopes, *classes)`, an array (cliques, classes of each member).

    -inf in it forbids those labels at that clique.
    """
    return Computed(Function.of(function, name))


def _numbers(values: Any, owner: str) -> Array:
    try:
        numbers = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise DataError(f"{owner} must give numbers") from None
    for value in numbers[~((np.abs(numbers) <= LARGEST) | (numbers == -np.inf))][:1]:
        raise DataError(f"{owner} gave {value}; values must lie within ±{LARGEST:g}")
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
            own = labels if len(layers) > 1 and isinstance(labels, tuple) else (labels,)
            return len(own) == len(layers) and all(label in layer.classes for label, layer in zip(own, layers))

        return [] if isinstance(self.rule, Function) else [labels for labels in self.rule if not exists(labels)]

    def cliques(self, batch: Sequences, group: Group) -> Array:
        types, codes = self.field.distinct(batch)
        holds = np.array([value in self.values for value in types], bool)
        return np.flatnonzero(holds[codes[group.scopes[:, self.field.member]]])

    def __repr__(self) -> str:
        return f"forbid({self.rule.name if isinstance(self.rule, Function) else list(self.rule)} if {self.field!r})"


def forbid_if(test: Field, labels: Iterable[Any] | Callable[..., bool], values: Iterable[str] = ("True",)) -> Forbidden:
    """Among a template's features: forbids these labels, or tuples of them, wherever the field has one of `values`."""
    if not isinstance(test, Field) or test.offset:
        raise TypeError(f"the test must be one field without an offset, not {test!r}")
    rule = (
        Function.of(labels)
        if callable(labels)
        else (labels,)
        if isinstance(labels, str)
        else tuple(tuple(own) if isinstance(own, list) else own for own in labels)
    )
    return Forbidden(rule, test, (values,) if isinstance(values, str) else tuple(values))
