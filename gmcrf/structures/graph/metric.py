"""Scoring the labels of tokens."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.graph import Labelling
from gmcrf.data.sequences import Column, Sequences
from gmcrf.labels.layer import Labels, flat_labels, number_labels
from gmcrf.metrics.tags import score


class TokenMetric:
    """Gold labels of tokens."""

    def __init__(self, layers: list[Labels], batch: Sequences, y: Iterable[Any]) -> None:
        self._layers, self._offsets, self._documents = layers, batch.sentences, batch.documents
        self._gold, self.unseen = [], []
        for layer, labels in zip(layers, flat_labels(y, [layer.name for layer in layers], batch.offsets)):
            numbers = {label: number for number, label in enumerate(layer.classes)}
            codes = number_labels(labels, numbers, batch.place, grow=True).values
            self._gold.append(Column(list(numbers), codes))
            self.unseen += list(numbers)[len(layer.classes) :]

    def scores(self, labelling: Labelling, strict: bool, sample_weight: Array | None) -> list[dict[str, Any]]:
        if sample_weight is not None and self._documents is not None:
            sample_weight = np.repeat(sample_weight, np.diff(self._documents))
        scores = []
        for layer, gold, states in zip(self._layers, self._gold, labelling):
            predicted = Column(layer.classes, layer.label_of[states])
            options: dict[str, Any] = {"strict": strict, "model_scheme": layer.scheme, "weights": sample_weight}
            scores.append(score(gold, predicted, self._offsets, **options))
        return scores
