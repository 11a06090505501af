"""Features that are read from arrays."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gmcrf.data.array_inputs import ArrayInputs
from gmcrf.data.arrays import Array
from gmcrf.data.matrices import as_matrix, to_dense
from gmcrf.data.sequences import Sequences
from gmcrf.errors import DataError
from gmcrf.features.fields import Feature


class Dense(Feature, ABC):
    """A feature that gives each clique a vector, from the inputs as they are."""

    member = -1  # of the clique, whose token it reads

    @abstractmethod
    def vectors(self, batch: Sequences, scopes: Array) -> tuple[Array, Array]:
        """(float32 vectors, each clique's row or -1)."""


@dataclass(frozen=True, repr=False)
class Similarity(Dense):
    """exp(-d² / 2s²) for each s of `scales`, where d is the distance between the vectors at a pair's two ends."""

    scales: tuple[float, ...]
    channels: tuple[int, ...] | None

    def vectors(self, batch: Sequences, scopes: Array) -> tuple[Array, Array]:
        return self.rows(batch, scopes), np.arange(len(scopes), dtype=np.int32)

    def rows(self, batch: Sequences, scopes: Array) -> Array:
        """Float32 (pairs, scales)."""
        if not len(scopes):
            return np.empty((0, len(self.scales)), np.float32)
        if isinstance(batch, ArrayInputs):
            vectors = to_dense(batch.matrix())
        else:
            vectors = to_dense(as_matrix(batch.tokens, f"for {self!r}, the tokens"))
        if self.channels is not None:
            if max(self.channels) >= vectors.shape[1]:
                raise DataError(f"{self!r} reads channel {max(self.channels)}, but there are {vectors.shape[1]}")
            vectors = vectors[:, self.channels]
        differences = vectors[scopes[:, 0]] - vectors[scopes[:, 1]]
        squares = np.einsum("ij,ij->i", differences, differences, dtype=np.float64)
        return np.exp(np.maximum(squares[:, None] / (-2 * np.square(self.scales)), -50)).astype(np.float32)

    def __repr__(self) -> str:
        channels = "" if self.channels is None else f", channels={list(self.channels)}"
        return f"similarity({', '.join(f'{scale:g}' for scale in self.scales)}{channels})"


def similarity(*scales: float, channels: Iterable[int] | None = None) -> Similarity:
    """Make a feature of pairs that is 1 where their two vectors are equal, and falls to 0 as these part.

    `grid(equal(similarity(0.1)))` is the contrast-sensitive Potts model, which smooths less across an image's edges.

    Args:
        scales: Each scale s gives one value, exp(-d² / 2s²), where d is the Euclidean distance.
        channels: The numbers of the channels or columns to compare; by default all.
    """
    if not scales or not all(isinstance(s, int | float | np.number) and 1e-30 < s < 1e30 for s in scales):
        raise ValueError(f"similarity needs one or more positive scales, not {scales!r}")
    chosen = None if channels is None else tuple(channels)
    if chosen is not None and not (chosen and all(isinstance(c, int | np.integer) and c >= 0 for c in chosen)):
        raise ValueError(f"channels must be one or more integers from 0 up, not {channels!r}")
    return Similarity(tuple(map(float, scales)), None if chosen is None else tuple(map(int, chosen)))
