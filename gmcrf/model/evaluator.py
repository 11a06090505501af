"""A network's predictions, marked against gold labels."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.graph import Labelling
from gmcrf.data.sequences import Column, Sequences
from gmcrf.errors import DataError
from gmcrf.labels.layer import Labels, flat_labels, number_labels
from gmcrf.metrics.tags import main_score, score
from gmcrf.model.fitted import FittedModel
from gmcrf.potentials.base import Block
from gmcrf.structures.posterior import check_possible
from gmcrf.threads import each


class Marking:
    """Gold labels of tokens. A structure whose labels are of another kind has a `marking` of its own."""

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


class Evaluator:
    """Compiles labelled data once, to score any weights on it. `unseen` lists the labels that the model lacks."""

    def __init__(self, fitted: FittedModel, batch: Sequences, y: Iterable[Any], threads: int) -> None:
        self._network, self._threads = fitted, threads
        self._marking = getattr(fitted.structure, "marking", partial(Marking, fitted.structure.layers))(batch, y)
        self.unseen = self._marking.unseen
        parts = batch.blocks(fitted.structure.block_tokens)
        self._blocks = each(lambda part: (fitted.compile(part), part.first), parts, threads)

    def scores(self, weights: Array, strict: bool = False, sample_weight: Array | None = None) -> list[dict[str, Any]]:
        """Per layer."""
        scorer = self._network.scorer
        prepared = scorer.prepare(weights)

        def best(compiled: tuple[Block, int]) -> Labelling:
            block, first = compiled
            labelling, totals = block.engine.best(scorer.tables(block, prepared))
            check_possible(totals, first)
            return labelling

        found = zip(*each(best, self._blocks, self._threads))
        return self._marking.scores(list(map(np.concatenate, found)), strict, sample_weight)


def mean_score(layers: Iterable[dict[str, Any]]) -> float:
    """The mean of each layer's main score."""
    return float(np.mean([main_score(scores) for scores in layers]))


def checked_sample_weight(sample_weight: Iterable[float], count: int) -> Array:
    """A weight for each of `count` sequences, as an array."""
    weights = np.array(list(sample_weight), np.float64)
    if weights.shape != (count,):
        raise DataError(f"there are {count} sequences, but sample_weight has the shape {weights.shape}")
    if len(wrong := np.flatnonzero(~((weights >= 0) & (weights <= 1e12)))):
        raise DataError(f"sequence {wrong[0]}: its weight is {weights[wrong[0]]}, but must lie between 0 and 1e12")
    return weights
