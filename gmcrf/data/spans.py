"""The spans of sentences, as rows of a table: ordered by first token, and then by last."""

import numpy as np

from gmcrf.data.arrays import Array, Offsets, offsets_from


def rows_by_token(words: Offsets, longest: int | None = None) -> Offsets:
    """The spans from token t are the rows from result[t] up to result[t + 1]."""
    remaining = np.repeat(words[1:], np.diff(words)) - np.arange(words[-1])
    return offsets_from(remaining if longest is None else np.minimum(remaining, longest))


def ends_of(rows: Array, by_token: Offsets) -> tuple[Array, Array]:
    """The first and the last token of these spans."""
    first = by_token.searchsorted(rows, side="right") - 1
    return first, first + rows - by_token[first]


def all_ends(by_token: Offsets) -> Array:
    """(first, last) for every span."""
    counts = np.diff(by_token)
    scopes = np.empty((by_token[-1], 2), np.int32)
    tokens = np.arange(len(counts))
    scopes[:, 0] = tokens.repeat(counts)
    scopes[:, 1] = np.arange(len(scopes)) - (by_token[:-1] - tokens).repeat(counts)
    return scopes
