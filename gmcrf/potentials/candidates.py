"""Limits each frequent word to the labels that it has had."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from gmcrf._kernels import feature_dicts
from gmcrf._kernels.strings import Strings
from gmcrf._kernels.tables import Table, keep_only
from gmcrf.data.arrays import Array, Offsets, offsets_from, ranges
from gmcrf.errors import DataError
from gmcrf.features.extraction import CliqueFeatures
from gmcrf.features.fields import NUMBERED, Feature, Field, positive, word
from gmcrf.features.transforms import Lower
from gmcrf.labels.layer import Labels
from gmcrf.potentials.base import Potential
from gmcrf.potentials.counts import Counts
from gmcrf.potentials.matching import Match


@dataclass(frozen=True, repr=False)
class Candidates(Feature):
    key: Field
    min_count: int | None
    lexicon: tuple[tuple[str, tuple[Any, ...]], ...]

    @property
    def times(self) -> tuple[Field]:
        """The keys are numbered apart from the template's attributes, as a feature of labels' are."""
        return (self.key,)

    def __repr__(self) -> str:
        return f"candidates({self.key!r}, min_count={self.min_count})"


def candidates(key: Field = word, min_count: int | None = 10, lexicon: Mapping[str, Any] | None = None) -> Candidates:
    """Among the features of Nodes: a word with `min_count` labelled occurrences may have only the labels of those.

    A word in the `lexicon` may have the labels there and any from training, however rare it is. With a
    `min_count` of None, no other word is limited.
    """
    if not isinstance(key, Field):
        raise TypeError(f"the key must be one field, such as word.lower() or column('word'), not {key!r:.40}")
    if not isinstance(lexicon, Mapping | None) or not all(isinstance(text, str) for text in lexicon or ()):
        raise TypeError("the lexicon must be a dict from words to their labels")
    is_lowered = key.transforms[-1:] == (Lower(),)
    entries: dict[str, set[Any]] = {}
    for text, labels in (lexicon or {}).items():
        allowed = labels if isinstance(labels, Iterable) and not isinstance(labels, str) else [labels]
        entries.setdefault(text.lower() if is_lowered else text, set()).update(allowed)
    listed = tuple((text, tuple(sorted(labels, key=repr))) for text, labels in entries.items())
    return Candidates(key, None if min_count is None else positive(min_count, "min_count"), listed)


@dataclass(eq=False)
class Shortlists(Potential):
    """Word a has had `lengths[a]` states, and if `limited[a]` may have no others.

    Rare words are kept too, with their `counts` of labelled occurrences, for more training to add to.
    """

    number: int
    vocabulary: Strings
    lengths: Array
    states: Array
    counts: Array
    limited: Array

    @classmethod
    def of(cls, number: int, feature: Candidates, layer: Labels, counts: Counts) -> Self:
        """Make the lists from the counts of the keys, whose vocabulary gains the lexicon's words."""
        vocabulary = counts.vocabulary
        assert vocabulary is not None
        names = [NUMBERED + b"0=" + text.encode("utf-8", "surrogatepass") for text, _ in feature.lexicon]
        given = feature_dicts.read([names], vocabulary, True, str)[1].tolist()
        states_of: dict[Any, list[int]] = {}
        for state, label in enumerate(layer.by_state):
            states_of.setdefault(label, []).append(state)
        entries = zip(given, feature.lexicon)
        more = [(a, state) for a, (_, labels) in entries for label in labels for state in states_of.get(label, ())]
        if feature.lexicon and not more:
            raise DataError(f"{feature!r}: its lexicon names none of the model's labels, such as {layer.classes[:3]}")
        owners, states = np.concatenate([[counts.owners, counts.cells], np.array(more, int).reshape(-1, 2).T], axis=1)

        labelled = np.bincount(counts.owners, counts.pair_counts, len(vocabulary))  # a set of labels counts for each
        labelled[: len(counts.occurrences)] = np.minimum(labelled[: len(counts.occurrences)], counts.occurrences)
        limited = labelled >= (feature.min_count or np.inf)
        limited[owners[len(counts.owners) :]] = True
        owners, states = _distinct(*_whole_kinds(layer, owners, states))
        lengths = np.bincount(owners, minlength=len(vocabulary)).astype(np.int32)
        return cls(number, vocabulary, lengths, states.astype(np.int32), labelled.astype(np.int32), limited)

    @cached_property
    def _lists(self) -> tuple[Offsets, Array]:
        """Each word's start in `states`, and its length or 0 if it is free. The last entries serve unknown words."""
        return offsets_from(self.lengths), np.append(self.lengths * self.limited, np.int64(0))

    def _lengths(self, observed: CliqueFeatures) -> Array:
        return self._lists[1].take(observed.nested[self.number].attributes.ids)

    def narrow(self, observed: CliqueFeatures) -> CliqueFeatures:
        """Drop the attributes of tokens that have one candidate: their scores would change no probability."""
        if observed.attributes is None:
            return observed
        starts, ids, _ = observed.attributes
        ids = ids[: starts[-1]] | -(self._lengths(observed) == 1).view(np.int8).repeat(np.diff(starts))
        return observed._replace(attributes=observed.attributes._replace(ids=ids))

    def compile(self, observed: CliqueFeatures) -> Any:
        starts, lengths = self._lists[0].take(observed.nested[self.number].attributes.ids), self._lengths(observed)
        return offsets_from(lengths), self.states[ranges(starts, lengths)]

    def add_scores(self, design: Any, prepared: Any, table: Table) -> None:
        keep_only(table, *design)

    def recount(self, counts: Counts, match: Match, least: int) -> Counts:
        if (number := match.number(self.number)) is not None:
            owners = np.repeat(np.arange(len(self.lengths), dtype=np.int32), self.lengths)
            cells = match.states[0][self.states]
            owners, cells = owners[cells >= 0], cells[cells >= 0].astype(np.int32)
            pair_counts = self.counts[owners] * (np.diff(owners, prepend=-1) > 0)  # only each word's total matters
            words = Counts.empty()._replace(vocabulary=self.vocabulary, occurrences=self.counts, squares=self.counts)
            counts.inner[number] = words._replace(owners=owners, cells=cells, pair_counts=pair_counts)
        return counts


def _distinct(owners: Array, states: Array) -> tuple[Array, Array]:
    """The distinct (owner, state) pairs, in order."""
    return np.divmod(np.unique(owners.astype(np.int64) << 31 | states), 1 << 31)


def _whole_kinds(layer: Labels, owners: Array, states: Array) -> tuple[Array, Array]:
    """Widen the (word, state) pairs to every state of each span type, so that every sentence has a labelling.

    A type that no lone token can have brings one along that a lone token can.
    """
    if (recoding := layer.recoding) is None:
        return owners, states
    kind_of = recoding.kind_of + 1  # O is 0
    lone = kind_of[recoding.allowed_start & recoding.allowed_end]
    needy = owners[~np.isin(kind_of[states], lone)]
    owners, kinds = _distinct(np.append(owners, needy), np.append(kind_of[states], np.full(len(needy), lone.min())))
    sizes = np.bincount(kind_of)
    members = ranges(offsets_from(sizes)[kinds], sizes[kinds])
    return owners.repeat(sizes[kinds]), np.argsort(kind_of, kind="stable")[members]
