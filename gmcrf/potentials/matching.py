"""How the weights of an earlier model correspond to those of one with other features and labels."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gmcrf._kernels import feature_dicts
from gmcrf._kernels.strings import Strings
from gmcrf.data.arrays import Array
from gmcrf.features.fields import NUMBERED

Keys = tuple[Array, Array]  # per weight, its attribute and its cell as the later template numbers them; -1 if gone


class Match(NamedTuple):
    """How an earlier template lies within a later one."""

    old: Sequence[Any]  # the features of each
    new: Sequence[Any]
    states: list[Array]  # per member, the later number of each earlier state, or -1
    shape: tuple[int, ...]  # of the later tables

    def number(self, number: int) -> int | None:
        """The later number of an earlier feature, or None if it is gone."""
        feature = self.old[number]
        if number < len(self.new) and self.new[number] == feature:
            return number
        return self.new.index(feature) if feature in self.new else None

    def cells(self, cells: Array) -> Array:
        """The later numbers of earlier cells; -1 where a label is gone."""
        by_member = np.unravel_index(cells, [len(numbers) for numbers in self.states])
        states = np.array([numbers[member] for numbers, member in zip(self.states, by_member)])
        return np.where((states < 0).any(axis=0), -1, np.ravel_multi_index(tuple(states), self.shape, "clip"))

    def inner(self, number: int) -> "Match":
        """The match of what a feature of labels is multiplied by."""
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
        respelt, places = Strings(), np.full(len(vocabulary), -1)
        places[kept] = feature_dicts.read([names], respelt, True, str)[1]
        return respelt, places

    def copy(self, weights: Array, keys: Keys, out: Array, out_keys: Keys) -> None:
        """Copy each earlier weight to the later one with the same attribute and cell, if there is one."""
        size = math.prod(self.shape)
        wanted, present = (owners.astype(np.int64) * size + cells for owners, cells in (keys, out_keys))
        order = np.argsort(present, kind="stable")
        places = order[np.minimum(present.searchsorted(wanted, sorter=order), len(order) - 1)]
        is_kept = (keys[0] >= 0) & (keys[1] >= 0) & (present[places] == wanted)
        out[places[is_kept]] = weights[is_kept]
