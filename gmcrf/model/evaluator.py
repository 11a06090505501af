"""A model's predictions, scored against gold labels."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Lengths, Sequences
from gmcrf.errors import DataError
from gmcrf.metrics.tags import main_score
from gmcrf.model.fitted import FittedModel
from gmcrf.model.task import Decoder
from gmcrf.potentials.base import Block
from gmcrf.structures.distribution import Distribution
from gmcrf.structures.packed import PackedDistribution
from gmcrf.threads import each


class Evaluator:
    """Compiles labelled data once, to score any weights on it. `unseen` lists the labels that the model lacks."""

    def __init__(self, fitted: FittedModel, batch: Sequences, y: Iterable[Any], threads: int) -> None:
        self._fitted, self._batch, self._y, self._threads = fitted, batch, list(y), threads
        self._metric = fitted.structure.metric(batch, self._y)
        self.unseen = self._metric.unseen
        parts = batch.blocks(fitted.structure.block_tokens)
        self._blocks = each(lambda part: (fitted.compile(part), Lengths(part.offsets, part.first)), parts, threads)

    def distribution(self, weights: Array) -> Distribution:
        """The distribution of the inputs under these weights."""
        scorer, layers = self._fitted.scorer, self._fitted.structure.layers
        prepared = scorer.prepare(weights)

        def score(block: Block, inputs: Lengths) -> PackedDistribution:
            return PackedDistribution(block.plan, scorer.tables(block, prepared), layers, inputs, True)

        return Distribution(layers, [partial(score, *block) for block in self._blocks], self._batch, self._threads)

    def scores(self, weights: Array, strict: bool = False, sample_weight: Array | None = None) -> list[dict[str, Any]]:
        """Each layer's scores under these weights."""
        by_layer = zip(*self.distribution(weights).map(self._metric.decode))
        return self._metric.scores(list(map(np.concatenate, by_layer)), strict, sample_weight)

    def dev_score(self, weights: Array, task: Decoder | None) -> float:
        """The figure that these weights are chosen by: the task's own, if there is a task."""
        if task is None:
            return mean_score(self.scores(weights))
        return task.dev_score(replace(self._fitted, weights=weights), self.distribution(weights), self._batch, self._y)


def mean_score(layers: Iterable[dict[str, Any]]) -> float:
    """The mean of each layer's main score. A layer without gold labels, such as a hidden one, does not count."""
    layers = list(layers)
    labelled = [scores for scores in layers if scores.get("tokens") != 0]
    return float(np.mean([main_score(scores) for scores in labelled or layers]))


def checked_sample_weight(sample_weight: Iterable[float], count: int) -> Array:
    """A weight for each of `count` sequences, as an array."""
    weights = np.array(list(sample_weight), np.float64)
    if weights.shape != (count,):
        raise DataError(f"there are {count} sequences, but sample_weight has the shape {weights.shape}")
    if len(wrong := np.flatnonzero(~((weights >= 0) & (weights <= 1e12)))):
        raise DataError(f"sequence {wrong[0]}: its weight is {weights[wrong[0]]}, but must lie between 0 and 1e12")
    return weights
