"""Scoring the labels of tokens."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.graph import Labelling
from gmcrf.data.sequences import Column, Sequences
from gmcrf.labels.layer import Labels, labels_by_layer, number_labels
from gmcrf.metrics.tags import score


class TokenMetric:
    """Gold labels of tokens."""

    def __init__(self, layers: list[Labels], batch: Sequences, y: Iterable[Any]) -> None:
        self._layers, self._extents = layers, [layer.extents_of(batch) for layer in layers]
        self._gold, self.unseen = [], []
        flat = labels_by_layer(y, {layer.name: tokens.offsets for layer, tokens in zip(layers, self._extents)})
        for layer, tokens, labels in zip(layers, self._extents, flat):
            numbers = {label: number for number, label in enumerate(layer.classes)}
            codes = number_labels(labels, numbers, tokens.place, grow=True).values
            self._gold.append(Column(list(numbers), codes))
            self.unseen += list(numbers)[len(layer.classes) :]

    def scores(self, labelling: Labelling, strict: bool, sample_weight: Array | None) -> list[dict[str, Any]]:
        scores = []
        for layer, tokens, gold, states in zip(self._layers, self._extents, self._gold, labelling):
            weights = sample_weight
            if weights is not None and tokens.documents is not None:
                weights = np.repeat(weights, np.diff(tokens.documents))
            predicted = Column(layer.classes, layer.label_of[states])
            options: dict[str, Any] = {"strict": strict, "model_scheme": layer.scheme, "weights": weights}
            scores.append(score(gold, predicted, tokens.sentences, **options))
        return scores
