"""Names for the kinds of array that the library passes around."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Offsets: TypeAlias = Array  # int64, rising from 0: part i of a packed array is [offsets[i], offsets[i + 1])


def offsets_from(lengths: Iterable[int] | Array) -> Offsets:
    """The offsets of parts of these lengths."""
    sizes = lengths if isinstance(lengths, np.ndarray) else np.fromiter(lengths, np.int64)
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def ranges(starts: Array, lengths: Array) -> Array:
    """So many numbers from each start, end to end."""
    bounds = offsets_from(lengths)
    return np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], lengths)


def best_pairs(first: Array, second: Array, n: int) -> tuple[Array, Array]:
    """The indices into two falling lists of their n best sums.

    Pair (i, j) is no better than (i + 1) * (j + 1) - 1 others, so only about n log n pairs need a look.
    """
    counts = np.minimum(n // np.arange(1, len(first) + 1), len(second))
    rows, columns = np.arange(len(first)).repeat(counts), ranges(np.zeros_like(counts), counts)
    best = np.argsort(-(first[rows] + second[columns]), kind="stable")[:n]
    return rows[best], columns[best]
