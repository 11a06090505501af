"""A network's predictions, marked against gold labels."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.graph import Labelling
from gmcrf.data.sequences import Lengths, Sequences
from gmcrf.errors import DataError
from gmcrf.metrics.tags import main_score
from gmcrf.model.fitted import FittedModel
from gmcrf.potentials.base import Block
from gmcrf.structures.packed import PackedDistribution
from gmcrf.threads import each


class Evaluator:
    """Compiles labelled data once, to score any weights on it. `unseen` lists the labels that the model lacks."""

    def __init__(self, fitted: FittedModel, batch: Sequences, y: Iterable[Any], threads: int) -> None:
        self._fitted, self._threads = fitted, threads
        self._metric = fitted.structure.metric(batch, y)
        self.unseen = self._metric.unseen
        parts = batch.blocks(fitted.structure.block_tokens)
        self._blocks = each(lambda part: (fitted.compile(part), Lengths(part.offsets, part.first)), parts, threads)

    def scores(self, weights: Array, strict: bool = False, sample_weight: Array | None = None) -> list[dict[str, Any]]:
        """Each layer's scores under these weights."""
        scorer, layers = self._fitted.scorer, self._fitted.structure.layers
        prepared = scorer.prepare(weights)

        def best(compiled: tuple[Block, Lengths]) -> Labelling:
            block, inputs = compiled
            return PackedDistribution(block.plan, scorer.tables(block, prepared), layers, inputs, True).best()

        by_layer = zip(*each(best, self._blocks, self._threads))
        return self._metric.scores(list(map(np.concatenate, by_layer)), strict, sample_weight)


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
