"""Which texts of an export nobody has opened, where the tool writes those like texts that have no span."""

from collections.abc import Sequence
from itertools import pairwise
from math import exp, lgamma

SHORTEST_RUN = 10
CHANCE = 1e-3  # of skipping any run in a finished export whose texts without spans are spread at random


def find_unopened(is_empty: Sequence[bool]) -> set[int]:
    """The numbers of the texts that lie in runs without spans too long to be chance.

    Runs are judged from the shortest up, each against those before it, so the limit grows where spans are rare.
    """
    bounds = [-1, *(i for i, empty in enumerate(is_empty) if not empty), len(is_empty)]
    runs = sorted((range(before + 1, after) for before, after in pairwise(bounds)), key=len)
    empty_texts = 0
    for count, run in enumerate(runs):
        if count and len(run) >= SHORTEST_RUN and len(runs) * _chance(len(run), count, empty_texts) < CHANCE:
            return {i for long_run in runs[count:] for i in long_run}
        empty_texts += len(run)
    return set()


def _chance(length: int, runs: int, empty_texts: int) -> float:
    """The probability of a run at least so long, after so many runs with so many empty texts in all.

    Lengths are geometric with a uniform prior on the rate, which gives B(a, b + length) / B(a, b).
    """
    a, b = runs + 1, empty_texts + 1
    return exp(lgamma(b + length) - lgamma(a + b + length) + lgamma(a + b) - lgamma(b))
