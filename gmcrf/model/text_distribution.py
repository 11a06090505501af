"""The distribution over the spans of raw texts."""

from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from gmcrf.data.arrays import Array, best_pairs
from gmcrf.data.texts import Texts
from gmcrf.io.annotations.alignment import token_labels
from gmcrf.io.annotations.repairs import checked_spans
from gmcrf.labels.layer import Loss, layer_number, number_labels, require_input_tokens
from gmcrf.labels.marks import PartialSpans
from gmcrf.model.entities import Span
from gmcrf.model.fitted import FittedModel
from gmcrf.structures.distribution import Distribution, Masks, ScoreBlock, Seed, one_each
from gmcrf.structures.packed import PackedDistribution

Ranked = list[tuple[list[Span], float]]


class TextDistribution(Distribution):
    """Its inputs are texts, and its answers are lists of `Span`. Marginals are those of the tokens' labels.

    A model of sentences divides a text into independent sequences, whose results are joined here.
    """

    def __init__(self, fitted: FittedModel, blocks: Sequence[ScoreBlock], batch: Texts, threads: int = 1) -> None:
        super().__init__(fitted.structure.layers, blocks, batch, threads)
        require_input_tokens(self._layers, "the spans of a raw text")
        self._reader, self._batch = fitted.span_readers[layer_number(self._layers, None)], batch
        bounds = batch.located.offsets
        is_divided = len(batch) != len(batch.texts) or (batch.offsets != bounds).any()
        self._bounds = batch.offsets.searchsorted(bounds) if is_divided else np.arange(len(bounds))  # of sequences

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def _by_text(self, results: Any) -> list[Any]:
        """The results of each text's sequences."""
        return [results[begin:end] for begin, end in pairwise(self._bounds.tolist())]

    def _total(self, values: Array) -> Array:
        return np.array([part.sum() for part in self._by_text(values)], np.float64)

    def _spans(self, block: PackedDistribution, states: Array, is_last: bool = False) -> list[list[Span]]:
        """The spans of each of a block's sequences."""
        located, first = self._batch.located, self._batch.offsets[block.inputs.first]
        start, end, kinds, probabilities = block.spans(self._reader, states, is_last=is_last)
        texts = located.offsets.searchsorted(first + start, side="right") - 1
        columns = texts, located.starts[first + start], located.ends[first + end - 1], kinds, probabilities
        spans = [
            Span(begin, stop, self._reader.kinds[kind], self._batch.texts[text][begin:stop], probability)
            for text, begin, stop, kind, probability in zip(*(column.tolist() for column in columns))
        ]
        return [spans[begin:stop] for begin, stop in pairwise(start.searchsorted(block.inputs.offsets).tolist())]

    @cached_property
    def log_partition(self) -> Array:
        return self._total(super().log_partition)

    @cached_property
    def entropy(self) -> Array:
        return self._total(super().entropy)

    def probabilities(self, as_arrays: bool = False) -> list[Any]:
        parts, empty = self._by_text(super().probabilities(as_arrays)), np.empty((0, len(self.classes)))
        return [np.concatenate([empty, *rows]) if as_arrays else _join(rows) for rows in parts]

    def best(self, loss: Loss | None = None) -> list[list[Span]]:
        def ask(block: PackedDistribution) -> list[list[Span]]:
            [states] = block.best(is_last=False) if loss is None else block.least_loss(loss)
            return self._spans(block, states, is_last=True)

        return list(map(_join, self._by_text(self._gather(ask))))

    def n_best(self, n: int) -> list[Ranked]:
        def ask(block: PackedDistribution) -> list[Ranked]:
            ranked = block.n_best(n, is_last=False)
            by_rank = [
                self._spans(block, np.concatenate([states[min(rank, len(states) - 1)] for [states], _ in ranked]))
                for rank in range(max((len(chances) for _, chances in ranked), default=0))
            ]
            return [
                [(by_rank[rank][i], p) for rank, p in enumerate(chances.tolist())]
                for i, (_, chances) in enumerate(ranked)
            ]

        def join(first: Ranked, second: Ranked) -> Ranked:
            with np.errstate(divide="ignore"):
                pairs = best_pairs(np.log([p for _, p in first]), np.log([p for _, p in second]), n)
            return [(first[i][0] + second[j][0], first[i][1] * second[j][1]) for i, j in zip(*pairs)]

        return [reduce(join, lists) if lists else [([], 1.0)] for lists in self._by_text(self._gather(ask))]

    def sample(self, n: int = 1, seed: Seed = None) -> list[list[list[Span]]]:
        def ask(block: PackedDistribution, random: np.random.Generator) -> list[list[list[Span]]]:
            draws = [self._spans(block, states) for states in block.sample(n, random, is_last=False)[0]]
            return [[draw[i] for draw in draws] for i in range(block.graph.instances())]

        by_text = self._by_text(self._gather_at_random(ask, seed))
        return [[_join(draws[k] for draws in sequences) for k in range(n)] for sequences in by_text]

    def log_probability(self, y: Iterable[Any]) -> Array:
        return self._total(super().log_probability(y))

    def _masks(self, y: Iterable[Any]) -> Masks:
        """A list is all of a text's spans. A set, or a `PartialSpans`, names only some."""
        batch, answers = self._batch, one_each(y, len(self))
        given = [PartialSpans(sorted(one or ())) if isinstance(one, set | frozenset | None) else one for one in answers]
        tags = token_labels(batch.texts, batch.located, checked_spans(batch.texts, given), for_training=False)
        states_of = self._reader.tag_masks()
        beginnings = {tag for tag in states_of if not tag.startswith("I-")}
        for t in range(len(tags) - 1, 0, -1):
            if tags[t] is None and tags[t - 1] is not None:  # a span that is named does not go on
                tags[t] = beginnings
        evidence = number_labels(tags, {tag: number for number, tag in enumerate(states_of)}, batch.place, grow=False)
        mask = evidence.allowed(len(states_of)) @ np.array(list(states_of.values()))
        return lambda block: [mask[batch.offsets[block.inputs.first] :][: block.inputs.offsets[-1]]]


def _join(lists: Iterable[list[Any]]) -> list[Any]:
    return [item for items in lists for item in items]
