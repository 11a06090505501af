"""Sequences that carry their own sample weight, so that it survives slices, shuffles and folds."""

from collections.abc import Iterable
from typing import Any


class WeightedSequence(list[Any]):
    """A list of tokens that counts `sample_weight` times in training."""

    sample_weight: float


def with_weight(tokens: list[Any], weight: float) -> list[Any]:
    """The tokens as a sequence of this weight. A plain list has the weight 1."""
    if weight == 1:
        return tokens
    sequence = WeightedSequence(tokens)
    sequence.sample_weight = weight
    return sequence


def weight_of(sequence: Iterable[Any]) -> float:
    return sequence.sample_weight if isinstance(sequence, WeightedSequence) else 1.0
