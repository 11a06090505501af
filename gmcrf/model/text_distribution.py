"""The distribution over the spans of raw texts."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from itertools import chain, pairwise
from typing import Any

import numpy as np

from gmcrf.data.arrays import Array, best_pairs
from gmcrf.data.sequences import Token
from gmcrf.data.texts import Texts
from gmcrf.io.annotations.alignment import token_labels
from gmcrf.io.annotations.repairs import checked_spans
from gmcrf.labels.layer import Label, Loss, by_layer, by_sequence, number_labels, require_input_tokens
from gmcrf.labels.marks import PartialSpans
from gmcrf.labels.spans import SpanReader
from gmcrf.model.entities import Span, spans_by_layer
from gmcrf.model.fitted import FittedModel
from gmcrf.structures.distribution import Answer, Distribution, Masks, ScoreBlock, Seed, one_each
from gmcrf.structures.packed import PackedDistribution
from gmcrf.structures.posterior import Posterior

Ranked = list[tuple[list[Span], float]]


class TextDistribution(Distribution):
    """Its inputs are texts, and its answers are lists of `Span`. Marginals are those of the tokens' labels.

    A model of sentences divides a text into independent sequences, whose results are joined here. With several
    layers, an answer is a dict of lists by layer.
    """

    def __init__(self, fitted: FittedModel, blocks: Sequence[ScoreBlock], batch: Texts, threads: int = 1) -> None:
        super().__init__(fitted.structure.layers, blocks, batch, threads)
        require_input_tokens(self._layers, "the spans of a raw text")
        self._readers, self._batch = fitted.span_readers, batch
        bounds = batch.located.offsets
        is_divided = len(batch) != len(batch.texts) or (batch.offsets != bounds).any()
        self._bounds = batch.offsets.searchsorted(bounds) if is_divided else np.arange(len(bounds))  # of sequences

    def __len__(self) -> int:
        return len(self._bounds) - 1

    @property
    def tokens(self) -> list[list[Token]]:
        """Each text's tokens as (start, end, word), in the order of the marginals' rows."""
        located = self._batch.located
        extents = list(zip(located.starts.tolist(), located.ends.tolist()))
        return [
            [Token(start, end, text[start:end]) for start, end in extents[first:after]]
            for text, (first, after) in zip(self._batch.texts, pairwise(located.offsets.tolist()))
        ]

    def _by_text(self, results: Any) -> list[Any]:
        """The results of each text's sequences."""
        return [results[begin:end] for begin, end in pairwise(self._bounds.tolist())]

    def _total(self, values: Array) -> Array:
        return np.array([part.sum() for part in self._by_text(values)], np.float64)

    def _join(self, answers: Iterable[Any]) -> Any:
        """A text's lists, from those of its sequences."""
        return by_layer(self._layers, [list(chain.from_iterable(lists)) for lists in self._per_layer(answers)])

    def _per_layer(self, answers: Iterable[Any]) -> list[list[Any]]:
        answers = list(answers)
        if len(self._layers) == 1:
            return [answers]
        return [[answer[layer.name] for answer in answers] for layer in self._layers]

    def _answers(self, block: PackedDistribution, labelling: Iterable[Array]) -> list[Any]:
        """The answer for each of a block's sequences, from the states of each layer."""
        return by_sequence(self._layers, [self._spans(block, states, n) for n, states in enumerate(labelling)])

    def _spans(self, block: PackedDistribution, states: Array, layer: int) -> list[list[Span]]:
        reader = self._readers[layer]
        located, first = self._batch.located, self._batch.offsets[block.inputs.first]
        start, end, kinds, probabilities = block.spans(reader, states, layer, is_last=False)
        texts = located.offsets.searchsorted(first + start, side="right") - 1
        columns = texts, located.starts[first + start], located.ends[first + end - 1], kinds, probabilities
        spans = [
            Span(begin, stop, reader.kinds[kind], self._batch.texts[text][begin:stop], probability)
            for text, begin, stop, kind, probability in zip(*(column.tolist() for column in columns))
        ]
        return [spans[begin:stop] for begin, stop in pairwise(start.searchsorted(block.inputs.offsets).tolist())]

    @cached_property
    def log_partition(self) -> Array:
        return self._total(super().log_partition)

    @cached_property
    def gap(self) -> Array:
        return self._total(super().gap)

    @cached_property
    def log_partition_bound(self) -> Array:
        return self._total(super().log_partition_bound)

    @cached_property
    def entropy(self) -> Array:
        return self._total(super().entropy)

    def probabilities(self, as_arrays: bool = False) -> list[Any]:
        def stack(parts: list[Any]) -> Any:
            pairs = zip(self._layers, self._per_layer(parts))
            arrays = [np.concatenate([np.empty((0, len(layer.classes))), *rows]) for layer, rows in pairs]
            return by_layer(self._layers, arrays)

        return list(map(stack if as_arrays else self._join, self._by_text(super().probabilities(as_arrays))))

    def best(self, loss: Loss | None = None) -> list[list[Span]]:
        def ask(block: PackedDistribution) -> list[list[Span]]:
            return self._answers(block, block.best(is_last=False) if loss is None else block.least_loss(loss))

        return list(map(self._join, self._by_text(self._gather(ask))))

    def n_best(self, n: int) -> list[Ranked]:
        def ask(block: PackedDistribution) -> list[Ranked]:
            ranked = block.n_best(n, is_last=False)
            by_rank = [
                self._answers(
                    block,
                    (
                        np.concatenate([states[min(rank, len(states) - 1)] for states in of_layer])
                        for of_layer in zip(*(labellings for labellings, _ in ranked))
                    ),
                )
                for rank in range(max((len(chances) for _, chances in ranked), default=0))
            ]
            return [
                [(by_rank[rank][i], p) for rank, p in enumerate(chances.tolist())]
                for i, (_, chances) in enumerate(ranked)
            ]

        def join(first: Ranked, second: Ranked) -> Ranked:
            with np.errstate(divide="ignore"):
                pairs = best_pairs(np.log([p for _, p in first]), np.log([p for _, p in second]), n)
            return [(self._join([first[i][0], second[j][0]]), first[i][1] * second[j][1]) for i, j in zip(*pairs)]

        return [reduce(join, lists) if lists else [(self._join([]), 1.0)] for lists in self._by_text(self._gather(ask))]

    def sample(self, n: int = 1, seed: Seed = None) -> list[list[list[Span]]]:
        def ask(block: PackedDistribution, random: np.random.Generator) -> list[list[list[Span]]]:
            draws = [self._answers(block, states) for states in zip(*block.sample(n, random, is_last=False))]
            return [[draw[i] for draw in draws] for i in range(block.graph.instances())]

        by_text = self._by_text(self._gather_at_random(ask, seed))
        return [[self._join(draws[k] for draws in sequences) for k in range(n)] for sequences in by_text]

    def log_probability(self, y: Iterable[Any]) -> Array:
        return self._total(super().log_probability(y))

    def _masks(self, y: Iterable[Any]) -> Masks:
        offsets = self._batch.offsets
        masks = list(map(self._mask, self._readers, spans_by_layer(self._layers, one_each(y, len(self)))))
        return lambda block: [mask[offsets[block.inputs.first] :][: block.inputs.offsets[-1]] for mask in masks]

    def _mask(self, reader: SpanReader, answers: list[Any]) -> Array:
        """A list is all of a text's spans. A set, or a `PartialSpans`, names only some."""
        batch = self._batch
        given = [PartialSpans(sorted(one or ())) if isinstance(one, set | frozenset | None) else one for one in answers]
        tags = token_labels(batch.texts, batch.located, checked_spans(batch.texts, given), for_training=False)
        states_of = reader.tag_masks()
        beginnings = {tag for tag in states_of if not tag.startswith("I-")}
        for t in range(len(tags) - 1, 0, -1):
            if tags[t] is None and tags[t - 1] is not None:  # a span that is named does not go on
                tags[t] = beginnings
        evidence = number_labels(tags, {tag: number for number, tag in enumerate(states_of)}, batch.place, grow=False)
        return evidence.allowed(len(states_of)) @ np.array(list(states_of.values()))


class TextPosterior(Posterior):
    """The `Posterior` of one raw text. Its answers are lists of `Span`, and its positions count the `tokens`."""

    def __init__(self, fitted: FittedModel, batch: Texts, block: PackedDistribution | None = None) -> None:
        super().__init__(block or fitted.score(batch))
        self._fitted, self._texts = fitted, batch
        self._batch = distribution = TextDistribution(fitted, [lambda: self._block], batch)
        [self.tokens] = distribution.tokens

    @property
    def log_partition(self) -> float:
        return float(self._batch.log_partition[0])

    @cached_property
    def pair_marginals(self) -> Any:
        """Neighbours in two sentences are independent."""
        firsts = self._texts.offsets[1:-1]
        rows = firsts - np.arange(1, len(firsts) + 1)

        def with_gaps(pairs: Array, single: Array) -> Array:
            return np.insert(pairs, rows, single[firsts - 1, :, None] * single[firsts, None, :], axis=0)

        pairs, single = super().pair_marginals, self.marginals
        if isinstance(pairs, dict):
            return {name: with_gaps(pairs[name], single[name]) for name in pairs}
        return with_gaps(pairs, single)

    def span_probability(self, start: int, labels: Iterable[Label], layer: str | None = None) -> float:
        """A span over several sentences has the product of its parts' probabilities."""
        labels, part = labels if isinstance(labels, str) else list(labels), super().span_probability
        firsts = [first - start for first in self._texts.offsets[1:-1].tolist() if 0 < first - start < len(labels)]
        return math.prod(part(start + a, labels[a:b], layer) for a, b in pairwise([0, *firsts, len(labels)]))

    def given(self, allowed: Answer) -> "TextPosterior":
        [block] = self._batch.given([allowed]).map(lambda block: block)
        return TextPosterior(self._fitted, self._texts, block)
