"""The linear-chain layer."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.jit import TracerWarning  # type: ignore[attr-defined]

from gmcrf.checks import check_value, one_of
from gmcrf.errors import DataError
from gmcrf.labels.recoding import Recoding
from gmcrf.nn.batches import Chains, check_batch, integers
from gmcrf.nn.chain import ChainDistribution, TokenSpan, chain_loss
from gmcrf.nn.layers.base import Classes, LabelledLayer
from gmcrf.nn.onnx import is_tracing, refuse_export

BACKENDS = ("auto", "torch")


class ChainCRF(LabelledLayer):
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
        check_value("backend", backend, one_of(BACKENDS))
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
        return chain_loss(self.chains(emissions, mask, labels), self.labels, self.backend, reduction)

    def distribution(
        self, emissions: Tensor, mask: Tensor | None = None, allowed: Tensor | None = None
    ) -> ChainDistribution:
        """The distribution over each row's labels. Its own arguments and results always have their rows first.

        Args:
            emissions: (batch, length, labels) scores.
            mask: (batch, length), true where there is a token.
            allowed: Evidence, in either form of the loss's labels.
        """
        if is_tracing():
            with warnings.catch_warnings(action="ignore", category=TracerWarning):  # that it leaves the checks out
                return self._distribution(emissions, mask, allowed)
        return self._distribution(emissions, mask, allowed)

    def _distribution(self, emissions: Tensor, mask: Tensor | None, allowed: Tensor | None) -> ChainDistribution:
        chains = self.chains(emissions, mask, allowed)
        if allowed is None:
            return ChainDistribution(chains, self.labels, self.backend)
        return ChainDistribution(chains._replace(labels=None), self.labels, self.backend).given(chains.labels)

    def n_best(self, emissions: Tensor, n: int, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The n most probable paths, (n, batch, length), and their probabilities, (n, batch).

        Where a row has fewer possible paths, the rest hold only -100 and have a probability of 0.
        """
        paths, probabilities = self.distribution(emissions, mask).padded_n_best(n)
        return paths if self.batch_first else paths.mT, probabilities

    def sample(
        self, emissions: Tensor, n: int = 1, mask: Tensor | None = None, generator: torch.Generator | None = None
    ) -> Tensor:
        """n independent paths for each row, (n, batch, length)."""
        paths = self.distribution(emissions, mask).sample(n, generator).transpose(0, 1)
        return paths if self.batch_first else paths.mT

    def spans(self, emissions: Tensor, mask: Tensor | None = None) -> list[list[TokenSpan]]:
        """For each row, the spans of its best path. Labels of no scheme spell spans as runs, except for O."""
        return self.distribution(emissions, mask).spans()

    def names(self, paths: Tensor) -> list[Any]:
        """The labels of the paths from `decode`, `n_best` or `sample`, or of one, without the masked positions."""
        refuse_export("a list of names")
        return super().names(paths if self.batch_first or integers("paths", paths).dim() < 2 else paths.mT)

    def chains(self, emissions: Tensor, mask: Tensor | None = None, labels: Tensor | None = None) -> Chains:
        """The checked batch, with this layer's scores."""
        classes = self.num_labels
        emissions, mask, labels = check_batch(emissions, classes, mask, labels, self.batch_first)
        transitions, start, end = self.transitions, self.start_transitions, self.end_transitions
        if transitions.shape != (classes, classes) or not start.shape == end.shape == (classes,):
            raise DataError(f"the layer's parameters do not have the shapes of {classes} labels")
        if transitions.device != emissions.device:
            raise DataError(f"the emissions are on {emissions.device}, but the layer is on {transitions.device}")
        return Chains(emissions, transitions, start, end, self.forbidden, mask, labels)

    def _lay_out(self, result: Tensor) -> Tensor:
        return result if self.batch_first or result.dim() < 2 else result.transpose(0, 1)

    def extra_repr(self) -> str:
        return super().extra_repr() + (f", scheme={self.scheme!r}" if self.scheme != "plain" else "")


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
