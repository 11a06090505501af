"""The distribution of a batch of chains, and the operators that stand for it in a compiled or exported graph."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from gmcrf.checks import check_count
from gmcrf.data.arrays import Array, Offsets
from gmcrf.engines.limits import check_n_best_size
from gmcrf.errors import DataError
from gmcrf.labels.layer import Label, Loss
from gmcrf.labels.spans import SpanReader
from gmcrf.nn import batches
from gmcrf.nn.autograd import Inputs, Solve, attach, differentiable, uncompiled, unit_weight
from gmcrf.nn.batches import Chains, NotFinite, fault, kept
from gmcrf.nn.bridge import chains as kernels
from gmcrf.nn.device_chain import backend as device
from gmcrf.nn.distribution import Answers, Counts, scale_of
from gmcrf.nn.onnx import exported_best, is_exporting, refuse_export
from gmcrf.nn.tensors import Seed, numpy_generator, precision_of
from gmcrf.nn.tokens import TokenDistribution, ranks_in_use
from gmcrf.structures.packed import PackedDistribution

Result = TypeVar("Result")


class TokenSpan(NamedTuple):
    """Positions `start` up to `end` of a padded row. `probability` is that of exactly this extent and label."""

    start: int
    end: int
    label: Label
    probability: float


def chain_loss(chains: Chains, names: list[Label], backend: str, reduction: str) -> Tensor:
    """The rows' negative log-likelihoods or, if the chains have no labels, their log Z."""
    scale = scale_of(reduction, chains.emissions.shape[0])
    try:
        loss = differentiable(_solver(chains, backend), chains, scale, device.solve_in_logs)
    except NotFinite:
        raise fault(chains, names) from None
    if reduction == "token_mean":
        return loss / kept(chains.emissions, chains.mask, chains.labels).sum().clamp(min=1)
    return loss


def chain_best(chains: Chains, names: list[Label], backend: str) -> Tensor:
    """The (rows, length) best labels."""
    if is_exporting():
        return exported_best(chains)
    if backend == "auto" and torch.compiler.is_compiling():
        return _best([scores.detach() for scores in chains[:4]], *chains[4:])
    try:
        if backend == "auto" and chains.emissions.is_cpu:
            return kernels.best(chains)
        with torch.no_grad():
            return device.best(chains)
    except NotFinite:
        raise fault(chains, names) from None


def _solver(chains: Chains, backend: str) -> Solve:
    if backend == "auto":
        refuse_export("a CRF's loss, log Z or marginals")
    if backend == "auto" and torch.compiler.is_compiling():
        return _traced_solve
    return kernels.solve if backend == "auto" and chains.emissions.is_cpu else device.solve


def _marginals(solve: Solve, chains: Inputs) -> Tensor:
    return solve(chains, unit_weight(chains))[1][0]


class ChainDistribution(TokenDistribution):
    """The kernels or torch's operations answer, by `backend` and device. The latter give all second derivatives."""

    def __init__(self, chains: Chains, names: list[Label], backend: str) -> None:
        super().__init__(chains[:4], chains.mask, names)
        self._chains, self._backend = chains, backend
        self._in_torch = backend == "torch" or not chains.emissions.is_cpu

    def _ask(self, question: Callable[..., Result], *arguments: Any) -> Result:
        try:
            with torch.no_grad():
                return question(self._chains, *arguments)
        except NotFinite:
            raise self._fault(0) from None

    def _fault(self, row: int, y: Answers = None) -> DataError:
        return fault(self._chains, self._names)

    def _block(self) -> PackedDistribution:
        refuse_export("a CRF's entropy, n best paths or samples")
        return self._ask(kernels.distribution, self._layers, lambda row, _: self._fault(row))

    @property
    def log_partition(self) -> Tensor:
        return chain_loss(self._chains, self._names, self._backend, "none")

    @property
    def marginals(self) -> Tensor:
        marginals = self._ask(partial(_marginals, _solver(self._chains, self._backend)))
        return attach(marginals, self._chains, partial(_marginals, device.solve_in_logs))

    @property
    @uncompiled
    def entropy(self) -> Tensor:
        entropy = self._ask(device.entropy) if self._in_torch else super().entropy.detach()
        return attach(entropy, self._chains, device.entropy)

    def best(self, loss: Loss | None = None) -> Tensor:
        return chain_best(self._chains, self._names, self._backend) if loss is None else super().best(loss)

    def _rank(self, n: int) -> tuple[Tensor, Tensor, Counts]:
        if not self._in_torch:
            return super()._rank(n)
        check_count(n, 1)
        check_n_best_size(n, self._tensors[0].shape[:2].numel())
        paths, log_p = self._ask(device.n_best, n)
        counts = log_p.isfinite().sum(dim=0)
        return paths, self._attach_ranks(paths, log_p.exp().detach(), counts), counts

    def _attach_ranks(self, answers: Tensor, probabilities: Tensor, counts: Counts) -> Tensor:
        def twin(inputs: Inputs) -> Tensor:
            labelled = (Chains(*inputs)._replace(labels=path) for path in answers)
            losses = torch.stack([chain_loss(chains, self._names, self._backend, "none") for chains in labelled])
            return (-losses).exp() * ranks_in_use(answers, counts)

        return attach(probabilities, self._chains, twin)

    def _draw(self, n: int, seed: Seed) -> Tensor:
        if not self._in_torch:
            return super()._draw(n, seed)
        if not (seed is None or isinstance(seed, torch.Generator)):
            seed = torch.Generator(self._tensors[0].device).manual_seed(int(numpy_generator(seed).integers(2**62)))
        return self._ask(device.sample, n, seed)

    def loss(self, y: Answers, reduction: str = "mean") -> Tensor:
        return chain_loss(self._chains._replace(labels=self._labels(y)), self._names, self._backend, reduction)

    @uncompiled
    def log_probability(self, y: Answers) -> Tensor:
        try:
            return -self.loss(y, "none").clamp(min=0)
        except DataError:  # the backends refuse forbidden gold, so such rows are found and masked
            log_p = self._block().log_probability([self._evidence(y)[0].allowed(len(self._names))])
        is_possible = torch.from_numpy(log_p > -np.inf).to(self._tensors[0].device)
        others = self._with(mask=kept(self._tensors[0], self._mask, None) & is_possible[:, None])
        return -others.loss(y, "none").clamp(min=0).where(is_possible, torch.inf)

    def given(self, allowed: Answers) -> Self:
        is_allowed = batches.allowed(self._labels(allowed), len(self._names))
        return self._with(emissions=self._tensors[0].masked_fill(~is_allowed, -torch.inf))

    def _with(self, **changes: Any) -> Self:
        return type(self)(self._chains._replace(**changes), self._names, self._backend)

    @uncompiled
    def spans(self) -> list[list[TokenSpan]]:
        """For each row, the spans of its best path."""
        refuse_export("a list of spans")
        reader, tokens = SpanReader(self._layers[0]), self._tokens
        states = self.best().numpy(force=True).ravel()[tokens.places].astype(np.int32)
        rows, positions = np.divmod(tokens.places, max(tokens.length, 1))
        start, end, kinds, probabilities = reader.along(states, tokens.offsets, self._windows)
        spans: list[list[TokenSpan]] = [[] for _ in range(len(self))]
        columns = rows[start], positions[start], positions[end - 1] + 1, kinds, probabilities
        for row, first, last, kind, probability in zip(*(column.tolist() for column in columns)):
            spans[row].append(TokenSpan(first, last, reader.kinds[kind], probability))
        return spans

    def _windows(self, starts: Array, bounds: Offsets, masks: Array) -> Array:
        if self._in_torch:
            return self._ask(device.windows, starts, bounds, masks)
        return self._block().windows(0, starts, bounds, masks)


# The compiler sees these two as single steps, so it neither breaks its graph nor unrolls a loop for each length.
_BATCH = "Tensor[] scores, Tensor? forbidden, Tensor? mask, Tensor? labels"


@torch.library.custom_op("gmcrf::solve_chains", mutates_args=(), schema=f"({_BATCH}, Tensor? weights) -> Tensor[]")
def _solve(scores: list[Tensor], *others: Tensor | None) -> list[Tensor]:
    chains = Chains._make([*scores, *others[:-1]])
    try:
        values, gradients = (kernels.solve if chains.emissions.is_cpu else device.solve)(chains, others[-1])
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
        return (kernels.best if chains.emissions.is_cpu else device.best)(chains).contiguous()
    except NotFinite:
        raise fault(chains) from None


@_best.register_fake
def _(scores: list[Tensor], *others: Tensor | None) -> Tensor:
    return scores[0].new_empty(scores[0].shape[:2], dtype=torch.int64)


def _traced_solve(chains: Inputs, weights: Tensor | None) -> tuple[Tensor, Sequence[Tensor]]:
    values, *gradients = _solve(list(chains[:4]), *chains[4:], weights)
    return values, gradients
