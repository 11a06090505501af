"""Layers that predict structure: trees over span scores, with or without a grammar, and labelled segments.

A tree or a segmentation is a list of (start, end, label), with `end` past the last token. As gold, a set names only
some spans, which may lack their labels, and None leaves the row open.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from gmcrf.data.arrays import Array, Offsets, offsets_from
from gmcrf.data.graph import Labelling
from gmcrf.data.sequences import Lengths
from gmcrf.data.spans import rows_by_token
from gmcrf.errors import DataError
from gmcrf.labels.evidence import Evidence
from gmcrf.labels.layer import DEFAULT_LAYER, Labels
from gmcrf.nn.autograd import attach, uncompiled
from gmcrf.nn.batches import table_fault
from gmcrf.nn.bridge.plans import Bridge, SegmentBridge
from gmcrf.nn.bridge.spans import SpanSums, places_of
from gmcrf.nn.distribution import Answers, Distribution
from gmcrf.nn.layers.base import Classes, LabelledLayer
from gmcrf.nn.tensors import array_of, precision_of
from gmcrf.structures.constituency.cky import CKY, TreeChart
from gmcrf.structures.constituency.grammar import Grammar
from gmcrf.structures.constituency.labels import Constituents
from gmcrf.structures.distribution import Answer, one_each
from gmcrf.structures.segments.labels import SegmentLabels
from gmcrf.structures.segments.semi_markov import SegmentChart
from gmcrf.structures.span_labels import SpanLabels

RowLengths: TypeAlias = Tensor | Iterable[int] | None


class ChartDistribution(Distribution):
    """Its answers are lists. The layer says where the parts lie in the padded scores, and which plan takes them."""

    def __init__(self, layer: "ChartLayer", scores: Tensor, offsets: Offsets) -> None:
        self._layer, self._offsets, self._layers = layer, offsets, [layer._label_layer(scores)]
        self._tensors = [scores, *layer.parameters()]

    def _evidence(self, y: Answers) -> list[Evidence]:
        [labels], answers = self._layers, one_each(y, len(self))
        if self._layer._has_any_gold and isinstance(labels, SpanLabels):
            return [labels.known(answers, self._offsets)]
        [mask] = labels.masks([labels], answers, Lengths(self._offsets))
        return [Evidence(np.full(len(mask), -1, np.int32), mask)]

    def _decode(self, labellings: Labelling) -> list[list[Answer]]:
        return [self._layers[0].decode(states, self._offsets) for states in labellings[0]]

    def _places(self) -> Array:
        return self._layer._places(self._tensors[0], self._offsets)

    def _bridge(self) -> Bridge:
        scores, dtype = self._tensors[0], precision_of(self._tensors)
        first, *weights = (array_of(tensor, dtype) for tensor in self._tensors)
        if not np.concatenate([first.max(initial=0), *weights], axis=None).max() < np.inf:
            is_used = torch.from_numpy(self._layer._used(scores, self._offsets)).to(scores.device)
            scores = scores.where(is_used[..., None], 0)
            if fault := table_fault(scores=scores, **dict(self._layer.named_parameters())):
                raise fault
        return self._layer._bridge(scores, self._offsets)


class SpanDistribution(ChartDistribution):
    """Sums read the scores where they lie, unless there is a mask or the scores are extreme."""

    def _sums(self) -> SpanSums | None:
        sums = None if self._conditions else SpanSums(self._tensors[0], self._offsets)
        return sums if sums is not None and sums.is_sound else None

    def _losses(self, gold: list[Evidence] | None) -> Tensor:
        if (gold is None or gold[0].mask is None) and (sums := self._sums()):
            return sums.values(None if gold is None else gold[0].values)
        return super()._losses(gold)

    @property
    @uncompiled
    def marginals(self) -> Tensor:
        return attach(sums.marginals(None), self._tensors) if (sums := self._sums()) else super().marginals


class ChartLayer(LabelledLayer):
    """A layer over padded scores of parts, whose answers are not a label for each token."""

    _axes: tuple[str, ...] = ("words", "words")  # of the scores, between rows and labels; a name has one size
    _distribution = ChartDistribution
    _has_any_gold = False  # whether any well-formed gold is possible; if not, it is a mask, and the plan finds out

    def _label_layer(self, scores: Tensor) -> Labels:
        raise NotImplementedError

    def _bridge(self, scores: Tensor, offsets: Offsets) -> Bridge:
        raise NotImplementedError

    def _places(self, scores: Tensor, offsets: Offsets) -> Array:
        """Where each part lies among the flattened axes of the scores, but for the last. By default, a tree's."""
        return places_of(np.arange(rows_by_token(offsets)[-1]), offsets, scores.shape[1])[0]

    def _used(self, scores: Tensor, offsets: Offsets) -> Array:
        """A mask of the parts that count, over those axes."""
        is_used = np.zeros(scores.shape[:-1], bool)
        is_used.ravel()[self._places(scores, offsets)] = True
        return is_used

    def _part_scores(self, scores: Tensor, offsets: Offsets) -> Tensor:
        """(parts, labels)."""
        return scores.flatten(0, -2).index_select(0, torch.from_numpy(self._places(scores, offsets)).to(scores.device))

    @uncompiled
    def distribution(self, scores: Tensor, lengths: RowLengths = None, allowed: Answers = None) -> Distribution:
        """The distribution over each row's answers.

        Args:
            scores: Padded scores of the parts. Those that are not used may hold anything.
            lengths: Each row's number of tokens. By default nothing is padding.
            allowed: Evidence for each row, in the form of the gold.
        """
        if not isinstance(scores, Tensor) or not scores.is_floating_point():
            raise DataError(f"scores must be a floating-point tensor, not {scores!r:.40}")
        shape = tuple(scores.shape)
        sizes = dict(zip(self._axes, shape[1:]))
        if shape[1:] != (*map(sizes.get, self._axes), self.num_labels) or sizes.get("longest") == 0:
            wanted = f"(batch, {', '.join(self._axes)}, {self.num_labels})"
            raise DataError(f"scores must have the shape {wanted}, not {shape}")
        distribution = self._distribution(self, scores, _offsets(lengths, *shape[:2]))
        return distribution if allowed is None else distribution.given(allowed)

    def forward(self, scores: Tensor, gold: Answers, lengths: RowLengths = None, reduction: str = "mean") -> Tensor:
        """The negative log-likelihood: for each row ("none"), their "sum", their "mean" or the "token_mean"."""
        return self.distribution(scores, lengths).loss(gold, reduction)

    def n_best(self, scores: Tensor, n: int, lengths: RowLengths = None) -> list[list[tuple[Answer, float]]]:
        """For each row its n most probable (answer, probability), or all that are possible."""
        return [[(answer, p.item()) for answer, p in row] for row in self.distribution(scores, lengths).n_best(n)]

    def sample(
        self, scores: Tensor, n: int = 1, lengths: RowLengths = None, generator: torch.Generator | None = None
    ) -> list[list[Answer]]:
        """n independent draws, each with an answer for every row."""
        rows = self.distribution(scores, lengths).sample(n, generator)
        return [[row[k] for row in rows] for k in range(n)]


def _offsets(lengths: RowLengths, rows: int, longest: int) -> Offsets:
    if lengths is None:
        return np.arange(rows + 1) * longest
    counts = lengths.numpy(force=True) if isinstance(lengths, Tensor) else np.array(list(lengths))
    if counts.shape != (rows,) or (rows and counts.dtype.kind not in "iu"):
        raise DataError(f"lengths must be {rows} integers, one for each row")
    if len(wrong := np.flatnonzero((counts < 0) | (counts > longest))):
        raise DataError(f"row {wrong[0]}: its length is {counts[wrong[0]]}, but the scores have {longest} tokens")
    return offsets_from(counts)


class SpanCRF(ChartLayer):
    """A distribution over labelled binary trees. It has no parameters.

    `scores[row, i, j, label]` is for the span from word i to word j inclusive.
    """

    _distribution, _has_any_gold = SpanDistribution, True

    @cached_property
    def _constituents(self) -> Constituents:
        return Constituents(DEFAULT_LAYER, self.labels, chains=[(label,) for label in range(self.num_labels)])

    def _label_layer(self, scores: Tensor) -> Labels:
        return self._constituents

    def _bridge(self, scores: Tensor, offsets: Offsets) -> Bridge:
        return Bridge(CKY(TreeChart(offsets, self.num_labels, None)), [[self._part_scores(scores, offsets)]])


class GrammarCRF(ChartLayer):
    """A distribution over the derivations of a grammar. `rule_scores` starts as the grammar's, in their order.

    `scores[row, i, j, symbol]` is for the span from word i to word j inclusive.
    """

    def __init__(self, grammar: Grammar) -> None:
        super().__init__(grammar.symbols)
        self.grammar = grammar
        self.rule_scores = nn.Parameter(torch.tensor(grammar.scores, dtype=torch.get_default_dtype()))

    def reset_parameters(self) -> None:
        with torch.no_grad():
            self.rule_scores.copy_(torch.from_numpy(self.grammar.scores))

    def _label_layer(self, scores: Tensor) -> Labels:
        return Constituents(DEFAULT_LAYER, self.labels, chains=self.grammar.chains)

    def _bridge(self, scores: Tensor, offsets: Offsets) -> Bridge:
        grammar, dtype = self.grammar, precision_of([scores, self.rule_scores])
        plan = CKY(TreeChart(offsets, len(grammar.chains), grammar.productions))
        spans, rules = self._part_scores(scores, offsets).to(dtype), self.rule_scores.to(scores.device, dtype)
        binary = [rules[grammar.binary]] if len(grammar.binary) else []
        return Bridge(plan, [[grammar.chain_scores(spans, rules)], binary])


class SemiMarkovCRF(ChartLayer):
    """A distribution over labelled segmentations. `scores[row, t, d, label]` is for the d + 1 tokens from token t."""

    _axes, _has_any_gold = ("tokens", "longest"), True

    def __init__(self, labels: Classes) -> None:
        super().__init__(labels)
        self.start_transitions = self._table(1)
        self.end_transitions = self._table(1)
        self.transitions = self._table(2)  # [previous, current]
        self._guard_placeholders()

    def _label_layer(self, scores: Tensor) -> Labels:
        return SegmentLabels(DEFAULT_LAYER, self.labels, longest=scores.shape[2])

    def _places(self, scores: Tensor, offsets: Offsets) -> Array:
        return np.flatnonzero(_token_mask(scores, offsets).repeat(scores.shape[2]))

    def _used(self, scores: Tensor, offsets: Offsets) -> Array:
        return np.add.outer(*map(np.arange, scores.shape[1:3])) < np.diff(offsets)[:, None, None]

    def _bridge(self, scores: Tensor, offsets: Offsets) -> Bridge:
        tokens = slice(None) if offsets[-1] == scores.shape[:2].numel() else _token_mask(scores, offsets)
        tensors = [scores, self.transitions, self.start_transitions, self.end_transitions]
        return SegmentBridge(SegmentChart(offsets, scores.shape[2], self.num_labels), tokens, tensors)


def _token_mask(scores: Tensor, offsets: Offsets) -> Array:
    """Which of the positions of all rows are not padding."""
    return (np.arange(scores.shape[1]) < np.diff(offsets)[:, None]).ravel()
