"""Carries an earlier model's weights into one with other features and labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.scopes import GraphEdges
from gmcrf.labels.layer import Labels
from gmcrf.model.fitted import FittedModel
from gmcrf.potentials.base import Potential
from gmcrf.potentials.counts import Counts
from gmcrf.potentials.matching import Match
from gmcrf.structures.base import Structure
from gmcrf.structures.cliques import Cliques


def _states(old: Labels, new: Labels) -> Array:
    """The later number of each earlier state, or -1. A state is a label and, under a scheme, its part in a span."""

    def keys(layer: Labels) -> Iterator[tuple[Any, ...]]:
        roles = (layer.recoding.opens, layer.recoding.closes) if old.recoding and new.recoding else ()  # type: ignore[union-attr]
        return zip(layer.by_state, *roles)

    numbers = {key: state for state, key in enumerate(keys(new))}
    return np.array([numbers.get(key, -1) for key in keys(old)])


def _is_alike(one: Cliques, other: Cliques) -> bool:
    are_edges = isinstance(one.scopes, GraphEdges) and isinstance(other.scopes, GraphEdges)  # of any version
    return (are_edges or one.scopes == other.scopes) and (one.layers, one.symmetric) == (other.layers, other.symmetric)


def _matches(earlier: Structure, later: Structure) -> Iterator[tuple[int, int, Match]]:
    """The numbers of the two templates, and how they match."""
    for new, one in enumerate(later.templates):
        for old, other in enumerate(earlier.templates):
            if _is_alike(one, other):
                members = list(map(_states, earlier.axes[old], later.axes[new]))
                yield old, new, Match(other.features, one.features, members, later.shapes[new])


def potentials_for(template: Cliques, earlier: FittedModel | None) -> list[Potential]:
    """The earlier model's potentials on the same cliques as this template's."""
    pairs = zip(earlier.structure.templates, earlier.potentials) if earlier else ()
    return [potential for old, potentials in pairs if _is_alike(old, template) for potential in potentials]


def counts_of(earlier: FittedModel, later: Structure, least: int) -> list[Counts]:
    """Per template, counts that make a counter give every earlier weight a place. `least` passes its thresholds."""
    counts = [Counts.empty() for _ in later.templates]
    for old, new, match in _matches(earlier.structure, later):
        counts[new] = Counts.empty()
        for potential in earlier.potentials[old]:
            counts[new] = potential.recount(counts[new], match, least)
    return counts


def weights_for(later: FittedModel, earlier: FittedModel) -> Array:
    """Each later weight's earlier value, or 0."""
    weights = np.zeros(len(later.weights), np.float32)
    for old, new, match in _matches(earlier.structure, later.structure):
        for source, values in earlier.shares(old, earlier.weights):
            for target, out in later.shares(new, weights):
                if len(values) and len(out):
                    source.carry(values, target, out, match)
    return weights
