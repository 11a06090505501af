"""Layers that predict structure: trees over span scores, with or without a grammar, and labelled segments.

A tree or a segmentation is a list of (start, end, label), with `end` past the last token. As gold, a set names only
some spans, which may lack their labels, and None leaves the row open.
"""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from gmcrf import _kernels
from gmcrf._kernels.tables import Table
from gmcrf.errors import DataError
from gmcrf.graph.arrays import Array, Offsets, offsets_from
from gmcrf.graph.spans import all_ends
from gmcrf.inference.choice import engine_for
from gmcrf.inference.cky import TreeChart, check_lengths, span_sums
from gmcrf.inference.evidence import Known
from gmcrf.inference.grammar import Grammar
from gmcrf.inference.labels import DEFAULT_LAYER
from gmcrf.inference.posterior import check_count, check_possible, ranked
from gmcrf.inference.semi_markov import SegmentChart
from gmcrf.inference.span_labels import Bracket, Constituents, SegmentLabels, SpanLabels, SpanMasks, one_each
from gmcrf.nn.autograd import ONE, Inputs, attached, solved, uncompiled
from gmcrf.nn.batches import table_fault
from gmcrf.nn.engines import Scored, array_of, precision_of, residuals, seeded_by, spread, summed
from gmcrf.nn.module import Classes, Layer, scale_of
from gmcrf.threads import each

Lengths: TypeAlias = Tensor | Iterable[int] | None
BLOCK_CELLS = 1 << 17  # scores that one thread takes at a time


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

    def _scored(self, batch: _Batch) -> Scored:
        raise NotImplementedError

    def _batch(self, scores: Tensor, lengths: Lengths) -> _Batch:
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
        if batch.scores.numel() and not batch.scores.detach().max() < torch.inf:
            used = torch.from_numpy(self._used(batch)).to(batch.scores.device)
            if fault := table_fault(scores=torch.where(used[..., None], batch.scores.detach(), 0)):
                raise fault

    def _checked(self, batch: _Batch) -> Scored:
        self._check_scores(batch)
        if fault := table_fault(**dict(self.named_parameters())):
            raise fault
        return self._scored(batch)

    def _known(self, batch: _Batch, gold: Iterable[Any]) -> Known:
        return batch.layer.known(one_each(gold, batch.offsets), batch.offsets)

    def _values(self, batch: _Batch, known: Known | None) -> Tensor:
        """Each row's loss or, without gold, its log Z."""
        scored = self._checked(batch)
        run = partial(summed, scored.engine) if known is None else partial(residuals, scored.engine, [known])
        return scored.differentiable(run)

    def _marginals(self, batch: _Batch) -> Tensor:
        with torch.inference_mode(False), torch.enable_grad():
            scores = batch.scores.detach().clone().requires_grad_()
            log_z = self._values(batch._replace(scores=scores), None)
            check_possible(array_of(log_z, torch.float64))
            return torch.autograd.grad(log_z.sum(), scores)[0]

    @uncompiled
    def forward(self, scores: Tensor, gold: Iterable[Any], lengths: Lengths = None, reduction: str = "mean") -> Tensor:
        """The negative log-likelihood: for each row ("none"), their "sum", their "mean" or the "token_mean"."""
        batch = self._batch(scores, lengths)
        scale, losses = scale_of(reduction, len(scores)), self._values(batch, self._known(batch, gold))
        for row in np.flatnonzero(~np.isfinite(array_of(losses, torch.float64))):
            raise DataError(f"row {row}: the gold is forbidden, or the scores overflow")
        if scale is None:
            return losses
        return losses.sum() * (1 / max(int(batch.offsets[-1]), 1) if reduction == "token_mean" else scale)

    @uncompiled
    def log_partition(self, scores: Tensor, lengths: Lengths = None) -> Tensor:
        """Each row's log Z."""
        log_z = self._values(self._batch(scores, lengths), None)
        check_possible(array_of(log_z, torch.float64))
        return log_z

    @uncompiled
    def marginals(self, scores: Tensor, lengths: Lengths = None) -> Tensor:
        """The expected count of each labelled span, in the shape of `scores`; zeros where they are unused."""
        return attached(self._marginals(self._batch(scores, lengths)), [scores, *self.parameters()])

    def _answer(self, scores: Tensor, lengths: Lengths, ask: Callable[[_Batch, Scored], Any]) -> Any:
        batch = self._batch(scores, lengths)
        with torch.no_grad():
            return ask(batch, self._checked(batch))

    @uncompiled
    def decode(self, scores: Tensor, lengths: Lengths = None, allowed: Iterable[Any] | None = None) -> list[Any]:
        """Each row's most probable structure. `allowed` has the form of the gold."""

        def best(batch: _Batch, scored: Scored) -> list[Any]:
            tables = scored.tables()
            if allowed is not None:
                mask = SpanMasks(batch.layer, one_each(allowed, batch.offsets), batch.offsets)[: batch.offsets[-1]]
                tables[0].own()[:, : mask.shape[1]][~mask] = -np.inf
            [states], totals = scored.engine.best(tables)
            check_possible(totals)
            return batch.layer.spelt(states, batch.offsets)

        return self._answer(scores, lengths, best)

    @uncompiled
    def n_best(self, scores: Tensor, n: int, lengths: Lengths = None) -> list[list[tuple[list[Bracket], float]]]:
        """For each row its n most probable (structure, probability), or all that are possible."""

        def listed(batch: _Batch, scored: Scored) -> list[Any]:
            check_possible(log_z := scored.engine.log_partition(scored.tables()))
            return ranked(scored.engine, scored.tables(), [batch.layer], n, log_z)

        return self._answer(scores, lengths, listed)

    @uncompiled
    def sample(
        self, scores: Tensor, n: int = 1, lengths: Lengths = None, generator: torch.Generator | None = None
    ) -> list[list[Any]]:
        """n independent draws, each with a structure for every row."""
        check_count(n, 0)

        def drawn(batch: _Batch, scored: Scored) -> list[Any]:
            [rows] = scored.engine.sample(scored.tables(), n, seeded_by(generator))
            return [batch.layer.spelt(states, batch.offsets) for states in rows]

        return self._answer(scores, lengths, drawn)

    @uncompiled
    def entropy(self, scores: Tensor, lengths: Lengths = None) -> Tensor:
        """Of each row, in nats."""

        def measured(batch: _Batch, scored: Scored) -> Tensor:
            check_possible(entropy := scored.engine.entropy(scored.tables()))
            return scored.tensor(np.maximum(entropy, 0))

        return attached(self._answer(scores, lengths, measured), [scores, *self.parameters()])


class _TreeLayer(_ChartLayer):
    _axes = "words, words"

    def _used(self, batch: _Batch) -> Array:
        words = np.arange(batch.scores.shape[1])
        return (words[:, None] <= words) & (words < np.diff(batch.offsets)[:, None, None])

    def _rows(self, batch: _Batch, chart: TreeChart) -> Tensor:
        """The scores of the chart's spans."""
        side, (first, last) = batch.scores.shape[1], all_ends(chart.by_token).T
        rows = batch.offsets.searchsorted(first, side="right") - 1
        places = (rows * side + first - batch.offsets[rows]) * side + last - batch.offsets[rows]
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
        return Scored(engine_for(chart.graph()), [self._rows(batch, chart)])

    def _solve(self, batch: _Batch, known: Known | None, inputs: Inputs, weights: Tensor | None) -> tuple[Tensor, Any]:
        """Block by block, straight from the scores to their gradient."""
        [scores], labels, offsets = inputs, self.num_labels, batch.offsets
        check_lengths(offsets, labels, None)
        dtype, lengths = precision_of(inputs), offsets[1:] - offsets[:-1]
        squares, amounts = array_of(scores, dtype), spread(weights, len(scores))
        gradient = None if weights is None else torch.empty(scores.shape, dtype=dtype, device="cpu")
        values, spans = np.empty(len(scores)), offsets_from(lengths * (lengths + 1) // 2)
        out, move = None if gradient is None else gradient.numpy(), _kernels.span_tables.squares

        def work(rows: tuple[int, int]) -> None:
            own, words = slice(*rows), offsets[rows[0] : rows[1] + 1] - offsets[rows[0]]
            table = Table(spans[rows[1]] - spans[rows[0]], (labels,), _kernels.padded(labels), dtype is torch.float64)
            if not move(table, squares[own], words, False):
                self._check_scores(batch)
            share = None if amounts is None else amounts[own]
            if known is None:
                values[own] = span_sums(table, words, share, out is not None)
            else:
                engine = engine_for(TreeChart(words, labels, None).graph())
                values[own] = residuals(engine, [known.part(slice(spans[rows[0]], spans[rows[1]]))], [table], share)
            if out is not None:
                move(table, out[own], words, True)

        cuts = np.flatnonzero(np.diff(spans * _kernels.padded(labels) // BLOCK_CELLS)) + 1
        each(work, pairwise(sorted({0, *cuts.tolist(), len(scores)})), torch.get_num_threads())
        found = torch.from_numpy(values).to(scores.device, dtype)
        return found, [] if gradient is None else [gradient.to(scores.device)]

    def _values(self, batch: _Batch, known: Known | None) -> Tensor:
        return solved(partial(self._solve, batch, known), [batch.scores])

    def _marginals(self, batch: _Batch) -> Tensor:
        log_z, [marginals] = self._solve(batch, None, [batch.scores], ONE)
        check_possible(array_of(log_z, torch.float64))
        return marginals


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

    def _known(self, batch: _Batch, gold: Iterable[Any]) -> Known:
        """Always a mask, so that the engine finds out a tree that the grammar lacks."""
        mask = SpanMasks(batch.layer, one_each(gold, batch.offsets), batch.offsets)[: batch.offsets[-1]]
        return Known(np.full(len(mask), -1, np.int32), mask)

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
        return Scored(engine_for(chart.graph()), [chains, binary])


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

    def _scored(self, batch: _Batch) -> Scored:
        scores, lengths = batch.scores, np.diff(batch.offsets)
        _, side, longest, _ = scores.shape
        chart = SegmentChart(batch.offsets, longest, self.num_labels)
        rows, tokens = np.nonzero(np.arange(side) < lengths[:, None])
        left = ((lengths[rows] - tokens)[:, None] - np.arange(1, longest + 1)).ravel()  # tokens after each segment
        places = np.add.outer((rows * side + tokens) * longest, np.arange(longest)).ravel()

        def tensor(array: Array) -> Tensor:
            return torch.from_numpy(array).to(scores.device)

        dtype = precision_of([scores, self.transitions])
        table = scores.flatten(0, 2).index_select(0, tensor(places)).to(dtype)
        table.index_fill_(0, tensor(np.flatnonzero(left < 0)), 0)
        for chosen, weights in (
            ((tokens == 0).repeat(longest), self.start_transitions),
            (left == 0, self.end_transitions),
        ):
            ends = tensor(np.flatnonzero(chosen))
            table.index_add_(0, ends, weights.to(scores.device, dtype).expand(len(ends), -1))
        return Scored(engine_for(chart.graph()), [table, self.transitions])
