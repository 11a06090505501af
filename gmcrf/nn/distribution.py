"""The one object that answers every question about a batch of score tensors."""

import copy
from abc import ABC, abstractmethod
from typing import Any, Self, TypeAlias

import numpy as np
from torch import Tensor

from gmcrf.checks import check_value, one_of
from gmcrf.data.arrays import Array, Offsets
from gmcrf.data.graph import Labelling
from gmcrf.errors import DataError
from gmcrf.labels.evidence import Evidence
from gmcrf.labels.layer import Labels, Loss
from gmcrf.nn.autograd import Inputs, attach, uncompiled
from gmcrf.nn.bridge.plans import Bridge, Conditions
from gmcrf.nn.tensors import Seed, numpy_generator, tensor_like
from gmcrf.structures.distribution import Answer
from gmcrf.structures.packed import PackedDistribution

Answers: TypeAlias = Any  # an answer for each row: a tensor of labels, or a list of trees or segmentations
Counts: TypeAlias = list[int] | Tensor  # of each row's ranked answers; a device keeps its own

REDUCTIONS = ("none", "sum", "mean", "token_mean")


class Distribution(ABC):
    """The probability distributions over the answers for a batch, from a layer's `distribution` method.

    The verbs are those of `gmcrf.Distribution`. Every argument and result has an entry for each row, on its first
    axis. An answer has the form of the layer's gold, and so has evidence, which may be partial. Nothing is computed
    until it is asked for, and no result is kept. Make a new distribution once the scores or parameters change.

    Example:
        ```python
        d = crf.distribution(emissions, mask)
        d.best(), d.n_best(3), d.entropy
        d.log_probability(labels).sum().backward()
        ```
    """

    _tensors: Inputs  # the padded scores, then the other tensors that the results depend on
    _layers: list[Labels]
    _offsets: Offsets  # of the rows' tokens
    _conditions: Conditions = ()

    @abstractmethod
    def _evidence(self, y: Answers) -> list[Evidence]: ...

    @abstractmethod
    def _decode(self, labellings: Labelling) -> Any:
        """[k][row] answers, from each layer's (k, variables) states."""

    def _places(self) -> Array:
        """Where each variable lies among the flattened axes of the padded scores, but for the last."""
        raise NotImplementedError

    def _bridge(self) -> Bridge:
        """What `_block` and `_losses` ask, unless they take a fast path."""
        raise NotImplementedError

    def _block(self) -> PackedDistribution:
        return self._bridge().distribution(self._layers, self._conditions, lambda row, _: self._fault(row))

    def _losses(self, gold: list[Evidence] | None) -> Tensor:
        """Each row's log Z, less that of any gold."""
        return self._bridge().losses(gold, self._conditions)

    def _fault(self, row: int, y: Answers = None) -> DataError:
        """Why a row has no finite result."""
        cause = "no labelling obeys the constraints" if y is None else "the gold is forbidden"
        return DataError(f"row {row}: {cause}, or the scores overflow")

    def _check(self, values: Tensor, y: Answers = None) -> Tensor:
        is_finite = np.isfinite(values.numpy(force=True))
        if not is_finite.all():
            raise self._fault(int(is_finite.argmin()), y)
        return values

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __repr__(self) -> str:
        return f"<Distribution of {len(self):,} rows>"

    @property
    @uncompiled
    def log_partition(self) -> Tensor:
        """Each row's log Z, over the answers that any evidence allows. It is differentiable."""
        return self._check(self._losses(None))

    @property
    @uncompiled
    def entropy(self) -> Tensor:
        """Each row's entropy, in nats. Only a chain's has a gradient."""
        return attach(tensor_like(self._block().entropy(), self._tensors), self._tensors)

    @property
    @uncompiled
    def marginals(self) -> Tensor:
        """The probability of each labelled part, in the shape of the scores, with zeros for padding.

        Only a chain's have a gradient.
        """
        shape = self._tensors[0].shape
        marginals = np.zeros(shape)
        marginals.reshape(-1, shape[-1])[self._places()] = self._layers[0].class_marginals(self._block().marginals())
        return attach(tensor_like(marginals, self._tensors), self._tensors)

    @uncompiled
    def best(self, loss: Loss | None = None) -> Answers:
        """Each row's most probable answer, or the possible answer with the least expected `loss`.

        Args:
            loss: "hamming" counts the wrong labels, or the missing and the spurious spans. A function of a true and
                a predicted label, by their names, gives the cost of a token.
        """
        labelling = self._block().best() if loss is None else self._block().least_loss(loss)
        return self._decode([states[None] for states in labelling])[0]

    @uncompiled
    def n_best(self, n: int) -> list[list[tuple[Answer, Tensor]]]:
        """For each row its n most probable (answer, probability), or all that are possible if those are fewer."""
        answers, probabilities, counts = self._rank(n)
        return [
            [(answers[k][row], probabilities[k, row]) for k in range(count)]
            for row, count in enumerate(map(int, counts))
        ]

    def _rank(self, n: int) -> tuple[Any, Tensor, Counts]:
        """[k][row] answers and probabilities, and how many of them each row has."""
        ranked = self._block().n_best(n)
        counts = [len(chances) for _, chances in ranked]
        ranks = np.arange(max(counts, default=0))
        probabilities = np.zeros((len(ranks), len(ranked)))
        columns = [[np.empty((len(ranks), 0), np.int32)] for _ in self._layers]
        for row, (labellings, chances) in enumerate(ranked):
            probabilities[: len(chances), row] = chances
            for column, states in zip(columns, labellings):
                column.append(states if len(states) == len(ranks) else states.take(ranks, axis=0, mode="clip"))
        answers = self._decode([np.concatenate(column, axis=1) for column in columns])
        return answers, self._attach_ranks(answers, tensor_like(probabilities, self._tensors), counts), counts

    def _attach_ranks(self, answers: Any, probabilities: Tensor, counts: Counts) -> Tensor:
        """The probabilities of ranked answers, with their gradient if the structure has one."""
        return attach(probabilities, self._tensors)

    @uncompiled
    def sample(self, n: int = 1, seed: Seed = None) -> Answers:
        """For each row, n answers drawn from its distribution: (batch, n, length) labels, or lists.

        Args:
            seed: An integer, or a generator of torch or numpy. None follows `torch.manual_seed`.
        """
        draws = self._draw(n, seed)
        if isinstance(draws, Tensor):
            return draws.transpose(0, 1)
        return [[draw[row] for draw in draws] for row in range(len(self))]

    def _draw(self, n: int, seed: Seed) -> Any:
        return self._decode(self._block().sample(n, numpy_generator(seed)))

    @uncompiled
    def log_probability(self, y: Answers) -> Tensor:
        """The differentiable log-probability of each row's answer, which is -inf if that is impossible.

        That of a partial answer sums over its completions.
        """
        log_p = -self._losses(self._evidence(y))
        if not log_p.isfinite().all():
            self._check(self._losses(None))
        return log_p.clamp(max=0)

    @uncompiled
    def loss(self, y: Answers, reduction: str = "mean") -> Tensor:
        """The negative log-likelihood, for training. An impossible answer is an error that gives its place.

        Args:
            reduction: "none" for each row's, or their "sum", their "mean" or the "token_mean".
        """
        scale = scale_of(reduction, len(self))
        losses = self._check(self._losses(self._evidence(y)), y)
        if scale is None:
            return losses
        return losses.sum() * (1 / max(int(self._offsets[-1]), 1) if reduction == "token_mean" else scale)

    @uncompiled
    def given(self, allowed: Answers) -> Self:
        """The distribution over the answers that agree with the evidence."""
        twin = copy.copy(self)
        twin._conditions = [*self._conditions, self._evidence(allowed)]
        return twin


def scale_of(reduction: str, rows: int) -> float | None:
    """What the sum of the rows' losses is multiplied by; None to keep them apart."""
    if reduction not in REDUCTIONS:
        check_value("reduction", reduction, one_of(REDUCTIONS))
    return None if reduction == "none" else 1 / max(rows, 1) if reduction == "mean" else 1
