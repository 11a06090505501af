"""Which code solves a batch of chains, and the operators that stand for it in a compiled or exported graph."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

from gmcrf.data.arrays import Array, Offsets
from gmcrf.nn import chain_kernels, chain_torch
from gmcrf.nn.autograd import Inputs
from gmcrf.nn.batches import Chains, NotFinite, fault
from gmcrf.nn.engines import precision_of


class Backend(Protocol):
    """Results are on the batch's device, in float64 if any score is, and else in float32. Paths are int64, with
    SKIP where there is no token. Any bad input, or a row with no allowed path, raises NotFinite.
    """

    def solve(self, chains: Inputs, weights: Tensor | None) -> tuple[Tensor, Sequence[Tensor]]:
        """A `Solve` for each row's log Z or, if the chains have labels, its negative log-likelihood."""

    def best(self, chains: Chains) -> Tensor:
        """(rows, length)."""

    def n_best(self, chains: Chains, n: int) -> tuple[Tensor, Tensor]:
        """(n, rows, length) paths and (n, rows) log-probabilities: SKIP and -inf once a row has no more."""

    def sample(self, chains: Chains, n: int, generator: torch.Generator | None) -> Tensor:
        """(n, rows, length)."""

    def windows(self, chains: Chains, starts: Array, bounds: Offsets, allowed: Array) -> Array:
        """As `Engine.windows`, with the batch's tokens numbered in order."""


def backend_for(emissions: Tensor) -> Backend:
    return chain_kernels if emissions.is_cpu else chain_torch


# The compiler sees these two as single steps, so it neither breaks its graph nor unrolls a loop for each length.
_BATCH = "Tensor[] scores, Tensor? forbidden, Tensor? mask, Tensor? labels"


@torch.library.custom_op("gmcrf::solve_chains", mutates_args=(), schema=f"({_BATCH}, Tensor? weights) -> Tensor[]")
def _solve(scores: list[Tensor], *others: Tensor | None) -> list[Tensor]:
    chains = Chains._make([*scores, *others[:-1]])
    try:
        values, gradients = backend_for(chains.emissions).solve(chains, others[-1])
    except NotFinite:
        raise fault(chains) from None
    return [result.contiguous() for result in (values, *gradients)]


@_solve.register_fake
def _(scores: list[Tensor], *others: Tensor | None) -> list[Tensor]:
    shapes = [scores[0].shape[:1], *([] if others[-1] is None else [part.shape for part in scores])]
    return [scores[0].new_empty(shape, dtype=precision_of(scores)) for shape in shapes]


@torch.library.custom_op("gmcrf::decode_chains", mutates_args=(), schema=f"({_BATCH}) -> Tensor")
def _best(scores: list[Tensor], *others: Tensor | None) -> Tensor:
    chains = Chains._make([*scores, *others])
    try:
        return backend_for(chains.emissions).best(chains).contiguous()
    except NotFinite:
        raise fault(chains) from None


@_best.register_fake
def _(scores: list[Tensor], *others: Tensor | None) -> Tensor:
    return scores[0].new_empty(scores[0].shape[:2], dtype=torch.int64)


def traced_solve(chains: Inputs, weights: Tensor | None) -> tuple[Tensor, Sequence[Tensor]]:
    values, *gradients = _solve(list(chains[:4]), *chains[4:], weights)
    return values, gradients


def traced_best(chains: Inputs) -> Tensor:
    return _best([scores.detach() for scores in chains[:4]], *chains[4:])
