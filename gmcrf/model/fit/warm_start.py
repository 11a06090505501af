"""Carries an earlier network's weights into one with other features and labels."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gmcrf._kernels import feature_dicts
from gmcrf._kernels.strings import Strings
from gmcrf.data.arrays import Array
from gmcrf.errors import DataError
from gmcrf.features.fields import NUMBERED
from gmcrf.labels.layer import Labels
from gmcrf.model.fitted import FittedModel
from gmcrf.potentials.base import Potential
from gmcrf.potentials.candidates import Shortlists
from gmcrf.potentials.constraints import Constraint
from gmcrf.potentials.counting import HOT_COUNT, Counts, shortlist_counts
from gmcrf.potentials.dense import DenseWeights
from gmcrf.potentials.shared import SharedWeights
from gmcrf.potentials.sparse import SparseWeights
from gmcrf.potentials.tied import ComputedWeight, TiedWeights
from gmcrf.structures.base import Structure

NONE = np.empty(0, np.int32)


class Match(NamedTuple):
    """How an earlier template lies within a later one."""

    old: Sequence[Any]  # the features of each
    new: Sequence[Any]
    states: list[Array]  # per member, the later number of each earlier state, or -1
    shape: tuple[int, ...]  # of the later tables

    def number(self, number: int) -> int | None:
        feature = self.old[number]
        if number < len(self.new) and self.new[number] == feature:
            return number
        return self.new.index(feature) if feature in self.new else None

    def cells(self, cells: Array) -> Array:
        """-1 where a label is gone."""
        by_member = np.unravel_index(cells, [len(own) for own in self.states])
        states = np.array([own[member] for own, member in zip(self.states, by_member)])
        return np.where((states < 0).any(axis=0), -1, np.ravel_multi_index(tuple(states), self.shape, "clip"))

    def inner(self, number: int) -> "Match":
        """For what a feature of labels is multiplied by."""
        return Match(self.old[number].times, self.old[number].times, [np.zeros(1, int)], (1,))

    def vocabulary(self, vocabulary: Strings) -> tuple[Strings, Array]:
        """The attributes as the later template spells them, and where each went; -1 if its feature is gone."""
        if tuple(self.new[: len(self.old)]) == tuple(self.old):
            return vocabulary, np.arange(len(vocabulary))
        numbers = {b"%d" % old: self.number(old) for old in range(len(self.old))}
        names, kept = [], []
        for i, attribute in enumerate(vocabulary):
            if attribute.startswith(NUMBERED):
                old, _, values = attribute[1:].partition(b"=")
                if (new := numbers[old]) is None:
                    continue
                attribute = NUMBERED + b"%d=" % new + values
            names.append(attribute)
            kept.append(i)
        spelt, places = Strings(), np.full(len(vocabulary), -1)
        places[kept] = feature_dicts.read([names], spelt, True, str)[1]
        return spelt, places


def _states(old: Labels, new: Labels) -> Array:
    """A state is a label and, under a scheme, its part in a span."""

    def keys(layer: Labels) -> Iterator[tuple[Any, ...]]:
        roles = (layer.recoding.opens, layer.recoding.closes) if old.recoding and new.recoding else ()  # type: ignore[union-attr]
        return zip(layer.by_state, *roles)

    numbers = {key: state for state, key in enumerate(keys(new))}
    return np.array([numbers.get(key, -1) for key in keys(old)])


def _matches(earlier: Structure, later: Structure) -> Iterator[tuple[int, int, Match]]:
    """The numbers of the two templates, and how they match."""
    for new, one in enumerate(later.templates):
        for old, other in enumerate(earlier.templates):
            if (one.scopes, one.layers, one.symmetric) == (other.scopes, other.layers, other.symmetric):
                members = list(map(_states, earlier.axes[old], later.axes[new]))
                yield old, new, Match(other.features, one.features, members, later.shapes[new])


def counts_of(earlier: FittedModel, later: Structure, least: int) -> list[Counts | None]:
    """Per template, counts that make a census give every earlier weight a place. `least` passes its thresholds."""
    counts: list[Counts | None] = [None] * len(later.templates)
    for old, new, match in _matches(earlier.structure, later):
        counts[new] = _counts(earlier.potentials[old], match, least)
    return counts


def _counts(potentials: Sequence[Potential], match: Match, least: int) -> Counts:
    counts = Counts(None, NONE, NONE, NONE, NONE, NONE, NONE, NONE, {}, {}, {}, {})
    tied: dict[int, list[Potential]] = {}
    for potential in potentials:
        if isinstance(potential, SparseWeights):
            vocabulary, places = match.vocabulary(potential.vocabulary)
            owners, cells = np.repeat(places, potential.lengths), match.cells(potential.cells)
            occurrences = np.full(len(vocabulary), float(least))
            occurrences[: potential.hot] = max(least, HOT_COUNT)
            kept = (owners >= 0) & (cells >= 0)
            owners, cells = owners[kept].astype(np.int32), cells[kept].astype(np.int32)
            pairs: dict[str, Any] = {"owners": owners, "cells": cells, "pair_counts": np.full(len(cells), least)}
            counts = counts._replace(vocabulary=vocabulary, occurrences=occurrences, squares=occurrences, **pairs)
        elif isinstance(potential, SharedWeights):
            cells = np.setdiff1d(match.cells(potential.cells), [-1])
            counts = counts._replace(seen_cells=cells, cell_counts=np.full(len(cells), least))
        elif isinstance(potential, DenseWeights):
            if (name := _name(potential, match)) is not None:
                counts.vector_squares[name] = np.ones(potential.dimensions + 1)
        elif isinstance(potential, TiedWeights):
            tied.setdefault(potential.number, []).append(potential.inner)
        elif isinstance(potential, Constraint):
            if (number := match.number(potential.number)) is not None:
                counts.holds[number] = 1
        elif isinstance(potential, Shortlists):
            if (number := match.number(potential.number)) is not None:
                counts.inner[number] = shortlist_counts(potential, match.states[0])
        elif not isinstance(potential, ComputedWeight) and not hasattr(potential, "carried"):
            raise DataError(f"partial_fit cannot extend a {type(potential).__name__}; use fit")
    for old, inner in tied.items():
        if (number := match.number(old)) is not None:
            counts.inner[number] = _counts(inner, match.inner(old), least)
    return counts


def _name(potential: DenseWeights, match: Match) -> str | int | None:
    return potential.name if isinstance(potential.name, str) else match.number(potential.name)


def weights_for(later: FittedModel, earlier: FittedModel) -> Array:
    """Each later weight's earlier value, or 0."""
    weights = np.zeros(len(later.weights), np.float32)
    for old, new, match in _matches(earlier.structure, later.structure):
        for source, values in earlier.shares(old, earlier.weights):
            for target, out in later.shares(new, weights):
                if hasattr(source, "carried"):  # an emitter's
                    if (carried := source.carried(values, target, match.states[0])) is not None:
                        out[:] = carried
                elif len(values) and len(out) and (keys := _keys(source, target, match)) is not None:
                    order = np.argsort(keys[1], kind="stable")
                    places = order[np.minimum(keys[1].searchsorted(keys[0], sorter=order), len(order) - 1)]
                    found = keys[1][places] == keys[0]
                    out[places[found]] = values[found]
    return weights


def _keys(old: Potential, new: Potential, match: Match) -> tuple[Array, Array] | None:
    """For the weights of each potential, numbers that are equal where they mean the same."""
    if isinstance(old, TiedWeights) and isinstance(new, TiedWeights):
        return _keys(old.inner, new.inner, match.inner(old.number)) if match.number(old.number) == new.number else None
    if isinstance(old, ComputedWeight) and isinstance(new, ComputedWeight):
        return (np.zeros(1), np.zeros(1)) if match.number(old.number) == new.number else None
    if isinstance(old, SparseWeights) and isinstance(new, SparseWeights):
        vocabulary, places = match.vocabulary(old.vocabulary)
        before = np.repeat(np.append(new.vocabulary.numbers(vocabulary, False), np.int64(-1))[places], old.lengths)
        after = np.repeat(np.arange(len(new.lengths)), new.lengths)
    elif isinstance(old, SharedWeights) and isinstance(new, SharedWeights):
        before = np.array([new.names.index(name) if name in new.names else -1 for name in old.names])[old.owners]
        after = new.owners
    elif isinstance(old, DenseWeights) and isinstance(new, DenseWeights) and _name(old, match) == new.name:
        before, after = old.owners, new.owners
    else:
        return None
    cells, size = match.cells(old.cells), int(np.prod(match.shape))
    if isinstance(old, SharedWeights) and old.symmetric:  # its weights lie on and above the diagonal
        rows, columns = np.divmod(cells, match.shape[1])
        cells = np.where(rows > columns, columns * match.shape[1] + rows, cells)
    known = (before >= 0) & (cells >= 0)
    return np.where(known, before.astype(np.int64) * size + cells, -1), after.astype(np.int64) * size + new.cells
