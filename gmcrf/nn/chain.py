"""The linear-chain layer."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from gmcrf.checks import check_count
from gmcrf.data.arrays import offsets_from
from gmcrf.engines.limits import check_n_best_size, check_sample_size
from gmcrf.errors import DataError
from gmcrf.labels.layer import DEFAULT_LAYER, Labels
from gmcrf.labels.recoding import Recoding
from gmcrf.labels.spans import SpanReader
from gmcrf.nn import chain_torch
from gmcrf.nn.autograd import Inputs, Solve, attached, solved, uncompiled, unit
from gmcrf.nn.batches import SKIP, Chains, NotFinite, checked, fault, integers
from gmcrf.nn.chain_backends import Backend, backend_for, traced_best, traced_solve
from gmcrf.nn.module import Classes, Layer, per_token, scale_of

Result = TypeVar("Result")

BACKENDS = ("auto", "torch")


class TokenSpan(NamedTuple):
    """Positions `start` up to `end` of a padded row. `probability` is that of exactly this extent and label."""

    start: int
    end: int
    label: Any
    probability: float


class ChainCRF(Layer):
    """A linear-chain CRF over an encoder's scores, which are (batch, length, labels).

    A mask is true at the positions that hold a token. The chain links those, whatever lies between them.

    Args:
        labels: A count, a list of names, or a dict of names by number.
        scheme: A span scheme such as "BIO" or "IOBES". Ill-formed paths then have no probability, in training too.
            "plain" takes labels as they are.
        forbid: More (previous, current) pairs of labels that never occur. None stands for the start or the end.
        backend: "auto" takes the Cython engine on the CPU and torch's operations elsewhere; "torch" always the latter.
    """

    def __init__(
        self,
        labels: Classes,
        scheme: str = "plain",
        *,
        forbid: Iterable[tuple[Any, Any]] = (),
        batch_first: bool = True,
        backend: str = "auto",
    ) -> None:
        super().__init__(labels)
        if backend not in BACKENDS:
            raise ValueError(f"backend must be one of {', '.join(BACKENDS)}, not {backend!r}")
        self.scheme, self.batch_first, self.backend = scheme, batch_first, backend
        self.start_transitions = self._table(1)
        self.end_transitions = self._table(1)
        self.transitions = self._table(2)  # [previous, current]
        # Not a buffer, whose values would be lost on the meta device.
        self.forbidden = _forbidden(self.labels, scheme, forbid)
        self._guard_placeholders()
        self.reset_parameters()

    def forward(self, emissions: Tensor, labels: Tensor, mask: Tensor | None = None, reduction: str = "mean") -> Tensor:
        """The negative log-likelihood: for each row ("none"), their "sum", their "mean" or the "token_mean".

        A label of -100 skips its position, and UNKNOWN leaves it open. `labels` may also be a boolean tensor in
        the shape of `emissions`, of the labels that each token may have.
        """
        if labels is None:
            raise DataError("a loss needs labels; `decode` predicts them")
        chains = self.chains(emissions, mask, labels)
        loss = self._solved(chains, scale_of(reduction, chains.emissions.shape[0]))
        return per_token(loss, chains.emissions, chains.mask, chains.labels) if reduction == "token_mean" else loss

    def log_partition(self, emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        """Each row's log Z."""
        return self._solved(self.chains(emissions, mask), None)

    def decode(self, emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        """The most probable labels, (batch, length), with -100 at masked positions."""
        chains = self.chains(emissions, mask)
        if self._is_traced():
            return self._laid_out(traced_best(chains))
        return self._laid_out(self._explained(self._backend(chains).best, chains))

    def marginals(self, emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        """The probability of each label at each token, in the shape of `emissions`; zeros at masked positions."""
        chains = self.chains(emissions, mask)
        found = self._explained(partial(_marginals, self._solve(chains)), chains)
        return self._laid_out(attached(found, chains, partial(_marginals, chain_torch.solve_in_logs)), axis=0)

    @uncompiled
    def n_best(self, emissions: Tensor, n: int, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The n most probable paths, (n, batch, length), and their log-probabilities, (n, batch).

        Where a row has fewer possible paths, the rest hold only -100 and have a log-probability of -inf.
        """
        check_count(n, 1)
        chains = self.chains(emissions, mask)
        check_n_best_size(n, chains.emissions.shape[:2].numel())  # the result is padded to n paths for every row
        paths, log_p = self._explained(self._backend(chains).n_best, chains, n)

        def twin(inputs: Inputs) -> Tensor:
            return -torch.stack([self._solved(Chains(*inputs)._replace(labels=path), None) for path in paths])

        return self._laid_out(paths, axis=1), attached(log_p, chains, twin)

    @uncompiled
    def sample(
        self, emissions: Tensor, n: int = 1, mask: Tensor | None = None, generator: torch.Generator | None = None
    ) -> Tensor:
        """n independent paths for each row, (n, batch, length)."""
        check_count(n, 0)
        chains = self.chains(emissions, mask)
        check_sample_size(n, chains.emissions.shape[:2].numel())
        return self._laid_out(self._explained(self._backend(chains).sample, chains, n, generator), axis=1)

    @uncompiled
    def spans(self, emissions: Tensor, mask: Tensor | None = None) -> list[list[TokenSpan]]:
        """For each row, the spans of its best path. Labels of no scheme spell spans as runs, except for O."""
        chains = self.chains(emissions, mask)
        backend, reader = self._backend(chains), SpanReader(Labels(DEFAULT_LAYER, self.labels))
        paths = self._explained(backend.best, chains).numpy(force=True)
        rows, positions = np.nonzero(paths != SKIP)
        offsets = offsets_from(np.bincount(rows, minlength=len(paths)))
        windows = partial(self._explained, backend.windows, chains)
        start, end, kinds, probabilities = reader.along(paths[rows, positions].astype(np.int32), offsets, windows)
        spans: list[list[TokenSpan]] = [[] for _ in paths]
        columns = rows[start], positions[start], positions[end - 1] + 1, kinds, probabilities
        for row, first, last, kind, probability in zip(*(column.tolist() for column in columns)):
            spans[row].append(TokenSpan(first, last, reader.kinds[kind], probability))
        return spans

    def names(self, paths: Tensor) -> list[Any]:
        """The labels of the paths from `decode`, `n_best` or `sample`, or of one, without the masked positions."""
        return super().names(paths if self.batch_first or integers("paths", paths).dim() < 2 else paths.mT)

    def chains(self, emissions: Tensor, mask: Tensor | None = None, labels: Tensor | None = None) -> Chains:
        """The checked batch, with this layer's scores."""
        classes = self.num_labels
        emissions, mask, labels = checked(emissions, classes, mask, labels, self.batch_first)
        transitions, start, end = self.transitions, self.start_transitions, self.end_transitions
        if transitions.shape != (classes, classes) or not start.shape == end.shape == (classes,):
            raise DataError(f"the layer's parameters do not have the shapes of {classes} labels")
        if transitions.device != emissions.device:
            raise DataError(f"the emissions are on {emissions.device}, but the layer is on {transitions.device}")
        return Chains(emissions, transitions, start, end, self.forbidden, mask, labels)

    def _is_traced(self) -> bool:
        return torch.compiler.is_compiling() and self.backend == "auto"

    def _backend(self, chains: Chains) -> Backend:
        return chain_torch if self.backend == "torch" else backend_for(chains.emissions)

    def _solve(self, chains: Chains) -> Solve:
        return traced_solve if self._is_traced() else self._backend(chains).solve

    def _solved(self, chains: Chains, scale: float | None) -> Tensor:
        try:
            return solved(self._solve(chains), chains, scale, chain_torch.solve_in_logs)
        except NotFinite:
            raise fault(chains, self.labels) from None

    def _explained(self, question: Callable[..., Result], chains: Chains, *arguments: Any) -> Result:
        try:
            with torch.no_grad():
                return question(chains, *arguments)
        except NotFinite:
            raise fault(chains, self.labels) from None

    def _laid_out(self, result: Tensor, axis: int = 0) -> Tensor:
        """With its batch axis, and the next, in the order of the emissions."""
        return result if self.batch_first else result.transpose(axis, axis + 1)

    def extra_repr(self) -> str:
        return super().extra_repr() + (f", scheme={self.scheme!r}" if self.scheme != "plain" else "")


def _marginals(solve: Solve, chains: Inputs) -> Tensor:
    return solve(chains, unit(chains))[1][0]


def _forbidden(labels: list[Any], scheme: str, pairs: Iterable[tuple[Any, Any]]) -> Tensor | None:
    count = len(labels)
    allowed = np.ones((count + 1, count + 1), bool)
    if scheme != "plain":
        if labels == list(range(count)):
            raise ValueError(f"the {scheme} scheme needs the labels' names, such as ['O', 'B-PER', 'I-PER']")
        recoding = Recoding(labels, scheme)
        if unusable := recoding.unusable(count):
            raise ValueError(
                f"under the {scheme} scheme, {unusable[:5]} can be part of no span, since the labels that would "
                "begin or end it are missing; add them, or name the scheme that these labels follow"
            )
        # A pair of labels is well-formed if it is so in some role of each in its span.
        roles = (recoding.label_of == np.arange(count)[:, None]).astype(np.float32)
        allowed[:-1, :-1] = roles @ recoding.allowed_pairs @ roles.T
        allowed[-1, :-1], allowed[:-1, -1] = roles @ recoding.allowed_start, roles @ recoding.allowed_end
    numbers = {label: number for number, label in enumerate([*labels, None])}
    for pair in pairs:
        if isinstance(pair, str) or len(pair) != 2 or not all(label in numbers for label in pair):
            raise ValueError(f"forbid takes pairs of labels, with None for the start or the end, not {pair!r}")
        allowed[numbers[pair[0]], numbers[pair[1]]] = False
    return None if allowed.all() else torch.from_numpy(~allowed)
