"""Layers that predict structure: trees over span scores, with or without a grammar, and labelled segments.

A tree or a segmentation is a list of (start, end, label), with `end` past the last token. As gold, a set names only
some spans, which may lack their labels, and None leaves the row open.
"""

from collections.abc import Iterable
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from gmcrf.checks import check_count
from gmcrf.data.arrays import Array, Offsets, offsets_from
from gmcrf.data.sequences import Lengths
from gmcrf.engines.limits import check_sample_size
from gmcrf.engines.plan import Plan, check_possible
from gmcrf.engines.tables import Tables, restrict
from gmcrf.errors import DataError
from gmcrf.labels.evidence import Evidence
from gmcrf.labels.layer import DEFAULT_LAYER
from gmcrf.nn.autograd import Inputs, attached, solved, uncompiled
from gmcrf.nn.batches import table_fault
from gmcrf.nn.engines import Run, Scored, array_of, precision_of, residuals, seeded_by, spread, summed
from gmcrf.nn.module import Classes, Layer, scale_of
from gmcrf.nn.span_sums import SpanSums, places_of
from gmcrf.structures.constituency.cky import CKY, TreeChart
from gmcrf.structures.constituency.grammar import Grammar
from gmcrf.structures.constituency.labels import Constituents
from gmcrf.structures.distribution import Distribution, one_each
from gmcrf.structures.packed import PackedDistribution
from gmcrf.structures.segments.labels import SegmentLabels
from gmcrf.structures.segments.semi_markov import SegmentChart, SemiMarkov
from gmcrf.structures.span_labels import Bracket, SpanLabels

RowLengths: TypeAlias = Tensor | Iterable[int] | None


class _Batch(NamedTuple):
    scores: Tensor
    offsets: Offsets
    layer: SpanLabels


class _ChartLayer(Layer):
    """`lengths` gives each row's number of tokens; by default none is padding. Unused scores may hold anything."""

    _axes: str

    def _layer(self, scores: Tensor) -> SpanLabels:
        raise NotImplementedError

    def _used(self, batch: _Batch) -> Array:
        """A mask of the spans that count, over the first three axes of the scores."""
        raise NotImplementedError

    def _posed(self, batch: _Batch) -> tuple[Plan, Tables]:
        raise NotImplementedError

    def _values(self, batch: _Batch, known: Evidence | None) -> Tensor:
        """Each row's loss or, without gold, its log Z."""
        raise NotImplementedError

    def _batch(self, scores: Tensor, lengths: RowLengths) -> _Batch:
        if not isinstance(scores, Tensor) or not scores.is_floating_point():
            raise DataError(f"scores must be a floating-point tensor, not {scores!r:.40}")
        shape = tuple(scores.shape)
        if len(shape) != 4 or shape[3] != self.num_labels or not self._fits(*shape[1:3]):
            raise DataError(f"scores must have the shape (batch, {self._axes}, {self.num_labels}), not {shape}")
        if lengths is None:
            return _Batch(scores, np.arange(shape[0] + 1) * shape[1], self._layer(scores))
        counts = lengths.numpy(force=True) if isinstance(lengths, Tensor) else np.array(list(lengths))
        if counts.shape != shape[:1] or (len(counts) and counts.dtype.kind not in "iu"):
            raise DataError(f"lengths must be {shape[0]} integers, one for each row")
        for row in np.flatnonzero((counts < 0) | (counts > shape[1])):
            raise DataError(f"row {row}: its length is {counts[row]}, but the scores have {shape[1]} tokens")
        return _Batch(scores, offsets_from(counts), self._layer(scores))

    def _fits(self, tokens: int, second: int) -> bool:
        return tokens == second

    def _check_scores(self, batch: _Batch) -> None:
        scores = batch.scores.detach()
        if scores.numel() and not scores.max() < torch.inf:
            scores = torch.where(torch.from_numpy(self._used(batch)).to(scores.device)[..., None], scores, 0)
            if fault := table_fault(scores=scores):
                raise fault
        if fault := table_fault(**dict(self.named_parameters())):
            raise fault

    def _known(self, batch: _Batch, gold: Iterable[Any]) -> Evidence:
        return batch.layer.known(one_each(gold, len(batch.scores)), batch.offsets)

    def _log_partition(self, batch: _Batch) -> Tensor:
        log_z = self._values(batch, None)
        check_possible(log_z.numpy(force=True).astype(np.float64))
        return log_z

    def _marginals(self, batch: _Batch) -> Tensor:
        with torch.inference_mode(False), torch.enable_grad():
            scores = batch.scores.detach().clone().requires_grad_()
            return torch.autograd.grad(self._log_partition(batch._replace(scores=scores)).sum(), scores)[0]

    @uncompiled
    def forward(
        self, scores: Tensor, gold: Iterable[Any], lengths: RowLengths = None, reduction: str = "mean"
    ) -> Tensor:
        """The negative log-likelihood: for each row ("none"), their "sum", their "mean" or the "token_mean"."""
        batch = self._batch(scores, lengths)
        scale, losses = scale_of(reduction, len(scores)), self._values(batch, self._known(batch, gold))
        for row in np.flatnonzero(~np.isfinite(array_of(losses, torch.float64))):
            raise DataError(f"row {row}: the gold is forbidden, or the scores overflow")
        if scale is None:
            return losses
        return losses.sum() * (1 / max(int(batch.offsets[-1]), 1) if reduction == "token_mean" else scale)

    @uncompiled
    def log_partition(self, scores: Tensor, lengths: RowLengths = None) -> Tensor:
        """Each row's log Z."""
        return self._log_partition(self._batch(scores, lengths))

    @uncompiled
    def marginals(self, scores: Tensor, lengths: RowLengths = None) -> Tensor:
        """The expected count of each labelled span, in the shape of `scores`; zeros where they are unused."""
        return attached(self._marginals(self._batch(scores, lengths)), [scores, *self.parameters()])

    @uncompiled
    def decode(self, scores: Tensor, lengths: RowLengths = None, allowed: Iterable[Any] | None = None) -> list[Any]:
        """Each row's most probable structure. `allowed` has the form of the gold."""
        engine, tables = self._posed(batch := self._batch(scores, lengths))
        [states], totals = engine.best(tables if allowed is None else restrict(tables, [_mask(batch, allowed)]))
        check_possible(totals)
        return batch.layer.decode(states, batch.offsets)

    @uncompiled
    def n_best(self, scores: Tensor, n: int, lengths: RowLengths = None) -> list[list[tuple[list[Bracket], float]]]:
        """For each row its n most probable (structure, probability), or all that are possible."""
        engine, tables = self._posed(batch := self._batch(scores, lengths))
        return Distribution.of(PackedDistribution(engine, tables, [batch.layer], Lengths(batch.offsets))).n_best(n)

    @uncompiled
    def sample(
        self, scores: Tensor, n: int = 1, lengths: RowLengths = None, generator: torch.Generator | None = None
    ) -> list[list[Any]]:
        """n independent draws, each with a structure for every row."""
        check_count(n, 0)
        engine, tables = self._posed(batch := self._batch(scores, lengths))
        check_sample_size(n, engine.graph.variables())
        [draws] = engine.sample(tables, n, seeded_by(generator))
        return [batch.layer.decode(states, batch.offsets) for states in draws]

    @uncompiled
    def entropy(self, scores: Tensor, lengths: RowLengths = None) -> Tensor:
        """Of each row, in nats."""
        engine, tables = self._posed(self._batch(scores, lengths))
        check_possible(entropy := engine.entropy(tables))
        found = torch.from_numpy(np.maximum(entropy, 0)).to(scores.device, precision_of([scores]))
        return attached(found, [scores, *self.parameters()])


class _TreeLayer(_ChartLayer):
    _axes = "words, words"

    def _used(self, batch: _Batch) -> Array:
        words = np.arange(batch.scores.shape[1])
        return (words[:, None] <= words) & (words < np.diff(batch.offsets)[:, None, None])

    def _scored(self, batch: _Batch) -> Scored:
        raise NotImplementedError

    def _posed(self, batch: _Batch) -> tuple[Plan, Tables]:
        self._check_scores(batch)
        with torch.no_grad():
            scored = self._scored(batch)
        return scored.engine, scored.tables()

    def _values(self, batch: _Batch, known: Evidence | None) -> Tensor:
        self._check_scores(batch)
        scored = self._scored(batch)
        return scored.differentiable(_run(scored.engine, known))

    def _rows(self, batch: _Batch, chart: TreeChart) -> Tensor:
        """The scores of the chart's spans."""
        places, _ = places_of(np.arange(chart.by_token[-1]), batch.offsets, batch.scores.shape[1])
        return batch.scores.flatten(0, 2).index_select(0, torch.from_numpy(places).to(batch.scores.device))


class SpanCRF(_TreeLayer):
    """A distribution over labelled binary trees. It has no parameters.

    `scores[row, i, j, label]` is for the span from word i to word j inclusive.
    """

    @cached_property
    def _constituents(self) -> Constituents:
        return Constituents(DEFAULT_LAYER, self.labels, chains=[(label,) for label in range(self.num_labels)])

    def _layer(self, scores: Tensor) -> SpanLabels:
        return self._constituents

    def _scored(self, batch: _Batch) -> Scored:
        chart = TreeChart(batch.offsets, self.num_labels, None)
        return Scored(CKY(chart), [self._rows(batch, chart)])

    def _values(self, batch: _Batch, known: Evidence | None) -> Tensor:
        if known is None or known.mask is None:
            sums = SpanSums(batch.scores, batch.offsets)
            if sums.is_sound:
                return sums.values(None if known is None else known.values)
        return super()._values(batch, known)

    def _marginals(self, batch: _Batch) -> Tensor:
        sums = SpanSums(batch.scores, batch.offsets)
        return sums.marginals(None) if sums.is_sound else super()._marginals(batch)


class GrammarCRF(_TreeLayer):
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

    def _layer(self, scores: Tensor) -> SpanLabels:
        return Constituents(DEFAULT_LAYER, self.labels, chains=self.grammar.chains)

    def _known(self, batch: _Batch, gold: Iterable[Any]) -> Evidence:
        """Always a mask, so that the engine finds out a tree that the grammar lacks."""
        mask = _mask(batch, gold)
        return Evidence(np.full(len(mask), -1, np.int32), mask)

    def _scored(self, batch: _Batch) -> Scored:
        grammar, dtype = self.grammar, precision_of([batch.scores, self.rule_scores])
        chart = TreeChart(batch.offsets, len(grammar.chains), grammar.productions)
        # One more entry, of zero, fills up the shorter chains.
        rows = nn.functional.pad(self._rows(batch, chart).to(dtype), (0, 1))
        rules = nn.functional.pad(self.rule_scores.to(rows.device, dtype), (0, 1))
        chains = rules[torch.from_numpy(grammar.chain_rules)].sum(dim=0)
        for symbols in torch.from_numpy(grammar.chain_symbols).to(rows.device):
            chains = chains + rows.index_select(1, symbols)
        binary = rules[torch.from_numpy(grammar.binary)] if len(grammar.binary) else None
        return Scored(CKY(chart), [chains, binary])


class SemiMarkovCRF(_ChartLayer):
    """A distribution over labelled segmentations. `scores[row, t, d, label]` is for the d + 1 tokens from token t."""

    _axes = "tokens, longest"

    def __init__(self, labels: Classes) -> None:
        super().__init__(labels)
        self.start_transitions = self._table(1)
        self.end_transitions = self._table(1)
        self.transitions = self._table(2)  # [previous, current]
        self._guard_placeholders()

    def _fits(self, tokens: int, second: int) -> bool:
        return second > 0

    def _layer(self, scores: Tensor) -> SpanLabels:
        return SegmentLabels(DEFAULT_LAYER, self.labels, longest=scores.shape[2])

    def _used(self, batch: _Batch) -> Array:
        return np.add.outer(*map(np.arange, batch.scores.shape[1:3])) < np.diff(batch.offsets)[:, None, None]

    def _inputs(self, batch: _Batch) -> list[Tensor]:
        return [batch.scores, self.transitions, self.start_transitions, self.end_transitions]

    def _tables(self, batch: _Batch, chart: SegmentChart, inputs: Inputs) -> Tables:
        dtype = precision_of(inputs)
        scores, *weights = (array_of(tensor, dtype) for tensor in inputs)
        if not np.concatenate([scores.max(keepdims=True, initial=0), *weights], axis=None).max() < np.inf:
            self._check_scores(batch)
            scores = np.where(self._used(batch)[..., None], scores, 0)
        return chart.tables(scores.reshape(-1, *scores.shape[2:])[_tokens_of(batch)], *weights)

    def _posed(self, batch: _Batch) -> tuple[Plan, Tables]:
        chart = SegmentChart(batch.offsets, batch.scores.shape[2], self.num_labels)
        return SemiMarkov(chart), self._tables(batch, chart, self._inputs(batch))

    def _values(self, batch: _Batch, known: Evidence | None) -> Tensor:
        shape, labels = batch.scores.shape, self.num_labels
        chart = SegmentChart(batch.offsets, shape[2], labels)
        run = _run(SemiMarkov(chart), known)

        def solve(inputs: Inputs, weights: Tensor | None) -> tuple[Tensor, list[Tensor]]:
            segments, links = tables = self._tables(batch, chart, inputs)
            found = [run(tables, spread(weights, shape[0]))]
            if weights is not None:
                rows = segments.dense[:, :labels]
                padded = np.zeros((shape[0] * shape[1], *shape[2:]), rows.dtype)
                padded[_tokens_of(batch)] = rows.reshape(-1, *shape[2:])
                found += [padded.reshape(shape), links.totals.reshape(labels, -1)[:, :labels]]
                found += [rows[edge].sum(axis=0, dtype=np.float64) for edge in chart.edges]
            homes = [inputs[0], *inputs]
            values, *gradients = (
                torch.from_numpy(array.astype(segments.dense.dtype, copy=False)).to(home.device)
                for array, home in zip(found, homes)
            )
            return values, gradients

        return solved(solve, self._inputs(batch))


def _tokens_of(batch: _Batch) -> slice | Array:
    """Which of the positions of all rows are not padding."""
    rows, side = batch.scores.shape[:2]
    return (
        slice(None) if batch.offsets[-1] == rows * side else (np.arange(side) < np.diff(batch.offsets)[:, None]).ravel()
    )


def _mask(batch: _Batch, given: Iterable[Any]) -> Array:
    return batch.layer.masks([batch.layer], one_each(given, len(batch.scores)), Lengths(batch.offsets))[0]


def _run(engine: Plan, known: Evidence | None) -> Run:
    return partial(summed, engine) if known is None else partial(residuals, engine, [known])
