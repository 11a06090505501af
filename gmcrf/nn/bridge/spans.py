"""Log Z of labelled span scores, read where they lie. The gradient is as large as they are, so it is written once."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gmcrf import _kernels
from gmcrf.data.arrays import Array, Offsets
from gmcrf.data.spans import ends_of, rows_by_token
from gmcrf.nn.autograd import attach
from gmcrf.nn.tensors import array_of, precision_of, row_weights, tensor_like
from gmcrf.structures.constituency.cky import check_lengths
from gmcrf.threads import together

CELLS_PER_THREAD = 1 << 18  # fewer are not worth waking one for


def places_of(spans: Array, words: Offsets, side: int) -> tuple[Array, Array]:
    """Where these rows of a chart lie among the first three axes of padded scores, and the sentence of each."""
    first, last = ends_of(spans, rows_by_token(words))
    rows = words.searchsorted(first, side="right") - 1
    return (rows * side + first - words[rows]) * side + last - words[rows], rows


def _aligned_like(array: Array) -> Array:
    """Memory from numpy, which reuses it or maps huge pages. Faulting in torch's can cost more than all the sums."""
    room = np.empty(array.nbytes + 64, np.uint8)
    return np.ndarray(array.shape, array.dtype, room, -room.__array_interface__["data"][0] % 64)


class SpanSums:
    """Unless `is_sound`, some row needs the general engine: its scores are extreme, or not numbers."""

    def __init__(self, scores: Tensor, words: Offsets) -> None:
        labels = scores.shape[3]
        check_lengths(words, labels, None)
        self._scores, self._words, self._dtype = scores, words, precision_of([scores])
        self._array, self._log_z = array_of(scores, self._dtype), np.empty(len(words) - 1)
        self._gold: tuple[Array, Array] | None = None
        self._shares = [(0, len(self._log_z))]
        if (threads := min(torch.get_num_threads(), self._array.size // CELLS_PER_THREAD)) > 1:
            work = np.cumsum(np.diff(words) ** 2)
            cuts = work.searchsorted(work[-1] * np.arange(1, threads) / threads, side="right")
            self._shares = list(pairwise(sorted({0, *cuts.tolist(), len(work)})))
        self._blocks = [
            (self._array[begin:end], labels, words[begin : end + 1] - words[begin], self._log_z[begin:end])
            for begin, end in self._shares
        ]
        self._notes = together(lambda b: _kernels.span_trees.sums(*self._blocks[b]), len(self._blocks))
        self.is_sound = bool(self._log_z.sum() < np.inf)

    def values(self, gold: Array | None) -> Tensor:
        """Each row's log Z; or, given the state of each span, that minus the gold's score."""
        values = self._log_z.copy()
        if gold is not None:
            spans = np.flatnonzero(gold >= 0)
            places, rows = places_of(spans, self._words, self._array.shape[1])
            self._gold = cells, _ = places * self._array.shape[3] + gold[spans], rows
            values -= np.bincount(rows, self._array.reshape(-1)[cells], len(values))
        return _Sum.apply(self._scores, self, values)  # type: ignore[no-untyped-call]

    def marginals(self, weights: Array | None) -> Tensor:
        """Times each row's weight, and less the gold if `values` was given one."""
        out = _aligned_like(self._array)

        def work(b: int) -> None:
            rows = slice(*self._shares[b])
            amounts = None if weights is None else weights[rows]
            _kernels.span_trees.marginals(*self._blocks[b], self._notes[b], amounts, out[rows])

        together(work, len(self._blocks))
        if self._gold is not None and weights is not None:
            cells, rows = self._gold
            out.reshape(-1)[cells] -= weights[rows]
        return tensor_like(out, [self._scores])


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, sums: SpanSums, values: Array) -> Tensor:
        ctx.sums = sums
        ctx.save_for_backward(scores)  # so that torch notices if they are changed in place
        return tensor_like(values, [scores])

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        [scores] = ctx.saved_tensors
        gradient = ctx.sums.marginals(row_weights(upstream, len(upstream)))
        return attach(gradient, (scores, upstream)) if torch.is_grad_enabled() else gradient, None, None
