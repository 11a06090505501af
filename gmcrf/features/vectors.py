"""Pretrained word vectors."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.errors import DataError

MEAN_LENGTH = 2  # chosen on development data


@dataclass(eq=False, repr=False)
class WordVectors:
    """Pretrained vectors of words, for use as dense features.

    Args:
        words: The vocabulary.
        matrix: (words, dimensions), with the vector of `words[i]` in row i.
        scale: What the vectors are multiplied by. The penalty on weights makes their size matter; by default they get a
            mean length of 2.
        name: What the features are called.
    """

    words: list[str]
    matrix: Array
    scale: float | None = None
    name: str = "vector"

    def __post_init__(self) -> None:
        self.words, self.matrix = list(self.words), np.asarray(self.matrix)
        if self.matrix.ndim != 2 or len(self.matrix) != len(self.words) or not self.matrix.size:
            raise DataError(f"{len(self.words)} words need a row each, not the shape {self.matrix.shape}")
        if self.matrix.dtype != np.float16:
            self.matrix = self.matrix.astype(np.float32, copy=False)
        lengths = np.sqrt(np.einsum("ij,ij->i", self.matrix, self.matrix, dtype=np.float64))
        if len(bad := np.flatnonzero(~np.isfinite(lengths))):
            raise DataError(f"the vector of {self.words[bad[0]]!r} is not finite")
        if self.scale is None:
            self.scale = MEAN_LENGTH / (float(lengths.mean()) or 1)
        if not 0 < self.scale < np.inf:
            raise ValueError(f"scale must be a positive number, not {self.scale!r}")

    @classmethod
    def read(cls, source: str | os.PathLike[str], scale: float | None = None, name: str = "vector") -> Self:
        """Read vectors from word2vec or GloVe text, or from a folder with words.txt and one .npy file."""
        from gmcrf.io.vectors import read_vectors

        return cls(*read_vectors(source), scale, name)

    @cached_property
    def _rows(self) -> dict[str, int]:
        return dict(zip(reversed(self.words), range(len(self.words) - 1, -1, -1)))

    def rows_of(self, words: list[str | None]) -> Array:
        """Give each word's row of the matrix, or -1. A word is also tried in lower case."""
        rows = self._rows
        return np.array([-1 if w is None else rows.get(w, rows.get(w.lower(), -1)) for w in words], np.int64)

    def look_up(self, words: list[str | None]) -> tuple[Array, Array]:
        """Give the known words' vectors, and each word's row among them or -1."""
        word_rows = self.rows_of(words)
        known = word_rows >= 0
        matrix = self.matrix[word_rows[known]].astype(np.float32) * np.float32(self.scale)
        return matrix, np.where(known, np.cumsum(known) - 1, -1).astype(np.int32)

    def __repr__(self) -> str:
        return f"WordVectors({len(self.words):,} words, {self.matrix.shape[1]} dimensions)"
