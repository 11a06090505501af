"""The distribution of one input."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from gmcrf.data.arrays import offsets_from
from gmcrf.engines.plan import Progress
from gmcrf.errors import DataError
from gmcrf.labels.layer import Label, Loss, by_layer, layer_number
from gmcrf.structures.distribution import Answer, Distribution, Seed
from gmcrf.structures.packed import PackedDistribution


class Posterior:
    """A `Distribution` of one input, whose results are not in lists. An impossible input is refused at once.

    With several layers, labellings and marginals are dicts keyed by layer.

    Attributes:
        classes: The labels, in the order of the marginals' last axis.
        engine: The name of what ran.
        exact: Whether that is an exact engine. If not, `iterations`, `residual` and `converged` say how it ended.
    """

    def __init__(self, block: PackedDistribution) -> None:
        self._block, self._batch = block, Distribution.of(block)
        self.classes, self.engine, self.exact = self._batch.classes, block.engine, block.exact
        if block.can_sum:
            block.marginals()
        self.iterations, self.residual, self.converged, _ = block.progress or Progress(0, 0.0, True)

    @property
    def log_partition(self) -> float:
        """log Z, over the labellings that are allowed."""
        return float(self._block.log_partition()[0])

    @property
    def log_partition_bound(self) -> float:
        """A number that the true log Z does not exceed."""
        return float(self._batch.log_partition_bound[0])

    @property
    def gap(self) -> float:
        """How far the score of `best()` can lie below the highest. It is 0 where that is exact."""
        return float(self._batch.gap[0])

    @property
    def marginals(self) -> Any:
        """(tokens, classes): the probability of each label at each token. Charts have an axis more."""
        return self._batch.marginals[0]

    @cached_property
    def pair_marginals(self) -> Any:
        """(tokens - 1, classes, classes): the probability of each pair of neighbouring labels."""
        layers = self._block.layers
        if not layers[0].on_tokens:
            raise DataError("the labels of this model are on spans, which have no pair marginals")
        pairs = zip(layers, self._block.pair_marginals())
        return by_layer(
            layers, [layer.class_marginals(layer.class_marginals(states), axis=1) for layer, states in pairs]
        )

    @property
    def entropy(self) -> float:
        """In nats."""
        return float(self._batch.entropy[0])

    def best(self, loss: Loss | None = None) -> Answer:
        """The most probable labelling, or the one with the least expected `loss`."""
        return self._batch.best(loss)[0]

    def n_best(self, n: int) -> list[tuple[Answer, float]]:
        """The n most probable (labelling, probability), or all that are possible if those are fewer."""
        return self._batch.n_best(n)[0]

    def sample(self, n: int = 1, seed: Seed = None) -> list[Answer]:
        """n independent labellings."""
        return self._batch.sample(n, seed)[0]

    def log_probability(self, labels: Answer) -> float:
        """The log-probability of a labelling, in which a token may also have a set of labels, or None for any."""
        return float(self._batch.log_probability([labels])[0])

    def probability(self, labels: Answer) -> float:
        """The exponential of `log_probability`."""
        return math.exp(self.log_probability(labels))

    def given(self, allowed: Answer) -> "Posterior":
        """The distribution over the labellings that agree with a partial one."""
        return Posterior(self._block.given(self._block.masks([allowed])))

    def span_probability(self, start: int, labels: Iterable[Label], layer: str | None = None) -> float:
        """The probability that the tokens from `start` on have these labels, whatever the others have."""
        number = layer_number(self._block.layers, layer)
        if isinstance(labels, str):
            raise TypeError("labels must be a list, with one label for each token of the span")
        allowed = self._block.layers[number].allowed(list(labels), lambda t: f"token {start + t}")
        length = self._block.offsets(number)[-1]
        if not 0 <= start < start + len(allowed) <= length:
            raise DataError(f"a span of {len(allowed)} from token {start} is not within {length} tokens")
        starts, bounds = np.array([start], np.int64), offsets_from([len(allowed)])
        return min(1.0, float(self._block.windows(number, starts, bounds, allowed)[0]))

    def __repr__(self) -> str:
        log_z = f", log_partition={self.log_partition:.6g}" if self._block.can_sum else ""
        return f"Posterior(engine={self.engine!r}, exact={self.exact}{log_z})"
