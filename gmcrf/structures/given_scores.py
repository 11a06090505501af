"""Scores that a user has computed: checking them, and the posterior that they give."""

from typing import Any

import numpy as np

from gmcrf.data.arrays import Array, offsets_from
from gmcrf.data.sequences import Lengths
from gmcrf.engines.plan import Plan
from gmcrf.engines.tables import Tables
from gmcrf.errors import DataError
from gmcrf.labels.layer import Labels
from gmcrf.structures.packed import PackedDistribution
from gmcrf.structures.posterior import Posterior


def as_numbers(name: str, values: Any) -> Array:
    """The values as a float64 array."""
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise DataError(f"{name} must be a rectangular array of numbers") from None


def as_scores(values: Any) -> Array:
    """The main scores, whose precision is that of the work: float32 if they are, and otherwise float64."""
    return values if getattr(values, "dtype", None) == np.float32 else as_numbers("scores", values)


def check_scores(name: str, scores: Array, is_used: Array | bool = True) -> None:
    """Refuse NaN and +inf where the scores are used."""
    if not scores.max(initial=0) < np.inf and len(places := np.argwhere(~(scores < np.inf) & is_used)):
        raise DataError(f"{name}{places[0].tolist()} is {scores[tuple(places[0])]}; a score is a number or -inf")


def with_shape(name: str, values: Any, shape: tuple[int, ...], dtype: Any) -> Array:
    """Checked scores of this shape and precision. None is zeros."""
    scores = np.zeros(shape) if values is None else as_numbers(name, values)
    if scores.shape != shape:
        raise DataError(f"{name} must have the shape {shape}, not {scores.shape}")
    with np.errstate(over="ignore"):
        scores = scores.astype(dtype, copy=False)
    check_scores(name, scores)
    return scores


def chain_scores(scores: Array, transitions: Any, start: Any, end: Any) -> tuple[Array, Array, Array]:
    """The checked transitions, start and end that go with (tokens, ..., labels) scores."""
    labels, is_each = scores.shape[-1], transitions is not None and as_numbers("transitions", transitions).ndim == 3
    shape = (*[max(len(scores) - 1, 0)] * is_each, labels, labels)
    first, last = (with_shape(*pair, (labels,), scores.dtype) for pair in (("start", start), ("end", end)))
    return with_shape("transitions", transitions, shape, scores.dtype), first, last


def posterior_of(plan: Plan, tables: Tables, layer: Labels, tokens: int, allowed: Any) -> Posterior:
    block = PackedDistribution(plan, tables, [layer], Lengths(offsets_from([tokens])))
    return Posterior(block if allowed is None else block.given(block.masks([allowed])))
