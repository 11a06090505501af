"""Scoring the labels of tokens, and the classes of whole sequences."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.graph import Labelling
from gmcrf.data.sequences import Column, Extents, Sequences
from gmcrf.labels.evidence import Evidence
from gmcrf.labels.layer import Label, Labels, labels_by_layer, number_labels
from gmcrf.metrics.tags import score
from gmcrf.structures.base import Metric
from gmcrf.structures.packed import PackedDistribution


class LayerGold(NamedTuple):
    """One layer's gold labels."""

    layer: Labels
    tokens: Extents
    labels: list[Label]  # the layer's classes, and then those that it lacks
    known: Evidence

    @property
    def unseen(self) -> list[Label]:
        return self.labels[len(self.layer.classes) :]

    def sentence_weights(self, sample_weight: Array | None) -> Array | None:
        if sample_weight is None or self.tokens.documents is None:
            return sample_weight
        return np.repeat(sample_weight, np.diff(self.tokens.documents))


def metric_for(layers: list[Labels], batch: Sequences, y: Iterable[Any], transitions: Array | None) -> Metric:
    """Choose the metric that suits the gold. `transitions` are what a lone chain allows, if it forbids any."""
    extents = [layer.extents_of(batch) for layer in layers]
    flat = labels_by_layer(y, {layer.name: tokens.offsets for layer, tokens in zip(layers, extents)})
    golds = []
    for layer, tokens, labels in zip(layers, extents, flat):
        numbers = {label: number for number, label in enumerate(layer.classes)}
        known = number_labels(labels, numbers, tokens.place, grow=True)
        golds.append(LayerGold(layer, tokens, list(numbers), known))
    if transitions is not None and len(members := _components(transitions)) > 1:
        classes = _sequence_classes(golds[0], members)
        if classes is not None:
            return SequenceMetric(golds[0], members, classes)
    return TokenMetric(golds)


class TokenMetric(Metric):
    """Gold labels of tokens."""

    def __init__(self, golds: list[LayerGold]) -> None:
        self._golds, self._columns = golds, list(map(_merge_hidden_states, golds))
        self.unseen = [label for gold in golds for label in gold.unseen]

    def scores(self, labelling: Labelling, strict: bool, sample_weight: Array | None) -> list[dict[str, Any]]:
        scores = []
        for gold, (expected, of_class), states in zip(self._golds, self._columns, labelling):
            predicted = Column(of_class.types, of_class.codes[gold.layer.label_of][states])
            weights = gold.sentence_weights(sample_weight)
            options: dict[str, Any] = {"strict": strict, "model_scheme": gold.layer.scheme, "weights": weights}
            scores.append(score(expected, predicted, gold.tokens.sentences, **options))
        return scores


class SequenceMetric(Metric):
    """Gold classes of whole sequences. `members` is the (classes, states) mask of each class's hidden states."""

    def __init__(self, gold: LayerGold, members: Array, classes: Column) -> None:
        self._gold, self._members, self._classes, self.unseen = gold, members, classes, classes.types[len(members) :]

    def decode(self, block: PackedDistribution) -> Labelling:
        """A state of the most probable class, summed over all its paths. The best path may be of another class."""
        if not block.can_sum:
            return block.best()
        return [self._members.argmax(axis=1)[(block.marginals(0) @ self._members.T).argmax(axis=1)]]

    def scores(self, labelling: Labelling, strict: bool, sample_weight: Array | None) -> list[dict[str, Any]]:
        bounds = self._gold.tokens.sentences
        has_tokens = np.diff(bounds) > 0
        codes = self._members.argmax(axis=0)[labelling[0][bounds[:-1][has_tokens]]]
        predicted = Column(self._classes.types[: len(self._members)], codes)
        weights = self._gold.sentence_weights(sample_weight)
        options: dict[str, Any] = {"weights": None if weights is None else weights[has_tokens], "background": None}
        return [score(self._classes, predicted, np.arange(len(codes) + 1), scheme="plain", **options)]


def _merge_hidden_states(gold: LayerGold) -> tuple[Column, Column]:
    """Return the gold, and what each of the layer's classes counts as.

    A set whose members the gold names in no other way holds the hidden states of one label, and is scored as that.
    Any other set is a doubt about the label, and is not scored.
    """
    (values, mask), classes = gold.known, gold.layer.classes
    labels, of_label = list(gold.labels), np.arange(len(gold.labels))
    if mask is None or gold.layer.scheme:
        return Column(labels, values), Column(classes, of_label[: len(classes)])
    tokens, codes = np.flatnonzero((values < 0) & ~mask.all(axis=1)), values.copy()
    sets, set_of = np.unique(mask[tokens], axis=0, return_inverse=True)
    mentions = sets.sum(axis=0) + np.isin(of_label, values)
    for number, members in enumerate(sets):
        if (mentions[members] == 1).all():
            of_label[members] = codes[tokens[set_of.ravel() == number]] = first = members.argmax()
            labels[first] = _name(gold.labels, members)
    used, of_class = np.unique(of_label[: len(classes)], return_inverse=True)
    return Column(labels, codes), Column([labels[number] for number in used], of_class)


def _components(transitions: Array) -> Array:
    """A (components, states) mask of the states that a chain can pass between."""
    linked, least = transitions | transitions.T, np.arange(len(transitions))
    while (least != (lower := np.where(linked, least, least[:, None]).min(axis=1).clip(max=least))).any():
        least = lower
    return np.unique(least)[:, None] == least


def _sequence_classes(gold: LayerGold, members: Array) -> Column | None:
    """The class of each sequence that has tokens, or None unless the gold gives just a class for each."""
    allowed, bounds = gold.known.allowed(len(gold.labels)), gold.tokens.sentences
    lengths = np.diff(bounds)
    firsts = allowed[bounds[:-1][lengths > 0]]
    if not np.array_equal(firsts.repeat(lengths[lengths > 0], axis=0), allowed):
        return None
    names, codes = [_name(gold.labels, states) for states in members], []
    sets, set_of = np.unique(firsts, axis=0, return_inverse=True)
    for states in sets:
        touched = np.flatnonzero(members @ states[: members.shape[1]])
        if len(touched) > 1:
            codes.append(-1)
        elif not len(touched):
            codes.append(len(names))
            names.append(_name(gold.labels, states))
        elif states.sum() == 1 < members[touched[0]].sum():  # the gold tells the states of a class apart
            return None
        else:
            codes.append(int(touched[0]))
    return Column(names, np.array(codes, np.int32)[set_of.ravel()])


def _name(labels: list[Label], chosen: Array) -> Label:
    """Name a set of hidden states: by their class, if they are its pairs (class, state), or else by them all."""
    states = [labels[number] for number in np.flatnonzero(chosen)]
    if all(isinstance(state, tuple) and len(state) == 2 and state[0] == states[0][0] for state in states):
        return states[0][0]
    return "|".join(sorted(map(str, states)))
