"""A network's predictions, marked against gold labels."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from gmcrf.formats.scoring import score
from gmcrf.graph.arrays import Array
from gmcrf.graph.packed import Labelling
from gmcrf.graph.sequences import Column, Sequences
from gmcrf.inference.labels import Labels, flat_labels, number_labels
from gmcrf.inference.posterior import check_possible
from gmcrf.model.network import Network
from gmcrf.potentials.base import Block
from gmcrf.threads import each


class Marking:
    """Gold labels of tokens. A structure whose labels are of another kind has a `marking` of its own."""

    def __init__(self, layers: list[Labels], batch: Sequences, y: Iterable[Any]) -> None:
        self._layers, self._offsets = layers, batch.sentences
        self._gold, self.unseen = [], []
        for layer, labels in zip(layers, flat_labels(y, [layer.name for layer in layers], batch.offsets)):
            numbers = {label: number for number, label in enumerate(layer.classes)}
            codes = number_labels(labels, numbers, batch.place, grow=True).values
            self._gold.append(Column(list(numbers), codes))
            self.unseen += list(numbers)[len(layer.classes) :]

    def scores(self, labelling: Labelling, strict: bool) -> list[dict[str, Any]]:
        scores = []
        for layer, gold, states in zip(self._layers, self._gold, labelling):
            predicted = Column(layer.classes, layer.label_of[states])
            scores.append(score(gold, predicted, self._offsets, strict=strict, model_scheme=layer.scheme))
        return scores


class Marker:
    """Compiles labelled data once, to score any weights on it. `unseen` lists the labels that the model lacks."""

    def __init__(self, network: Network, batch: Sequences, y: Iterable[Any], threads: int) -> None:
        self._network, self._threads = network, threads
        self._marking = getattr(network.structure, "marking", partial(Marking, network.structure.layers))(batch, y)
        self.unseen = self._marking.unseen
        parts = batch.blocks(network.structure.block_tokens)
        self._blocks = each(lambda part: (network.compile(part), part.first), parts, threads)

    def scores(self, weights: Array, strict: bool = False) -> list[dict[str, Any]]:
        """Per layer."""
        scorer = self._network.scorer
        prepared = scorer.prepare(weights)

        def best(compiled: tuple[Block, int]) -> Labelling:
            block, first = compiled
            labelling, totals = block.engine.best(scorer.tables(block, prepared))
            check_possible(totals, first)
            return labelling

        found = zip(*each(best, self._blocks, self._threads))
        return self._marking.scores(list(map(np.concatenate, found)), strict)
