"""The inputs of a pool that are most worth labelling, kept in bounded memory while the pool streams past.

A token's doubt is the probability that its predicted label is wrong. A word's worth is the square root of its doubts
in the whole pool, in units of its greatest, so a word that is often in doubt counts for more than a rare one. Then

    gain(input) = Σ over its words of (its greatest doubt about the word × the word's worth) / (tokens + OVERHEAD)

Inputs are taken greedily by gain. Taking one lowers the worth of its words, so a batch does not repeat itself.
"""

import heapq
from typing import NamedTuple, Self

import numpy as np

from gmcrf.data.arrays import Array, Offsets, offsets_from, ranges

WORDS = 1 << 20  # words are hashed to so many numbers; two that collide share their worth
OVERHEAD = 5  # the cost of opening an input, in tokens
REPEAT = 0.1  # what is left of a word's worth once an input with it is taken
LEAST_DOUBT = 1e-3
MOST_HELD = 1 << 19  # candidates and their words, before the shortlist is pruned
SPARE = 10  # pruning keeps so many batches, since worths change as more of the pool is seen


class Budget(NamedTuple):
    """The most that a batch may hold. Either may be infinite."""

    inputs: float
    tokens: float


class Candidates(NamedTuple):
    """Inputs, each with `counts` distinct words in doubt. `words` and `doubts` hold those end to end."""

    numbers: Array  # in the pool
    lengths: Array
    counts: Array
    words: Array
    doubts: Array

    def take(self, chosen: Array) -> Self:
        entries = ranges(offsets_from(self.counts)[chosen], self.counts[chosen])
        by_input = self.numbers[chosen], self.lengths[chosen], self.counts[chosen]
        return type(self)(*by_input, self.words[entries], self.doubts[entries])

    @property
    def size(self) -> int:
        return len(self.numbers) + len(self.words)


class Shortlist:
    """Takes the pool piece by piece. Of inputs with the same fingerprint, only the first is a candidate."""

    def __init__(self, budget: Budget, excluded: Array) -> None:
        self._budget = budget
        self._fingerprints = np.unique(excluded)
        self._total_doubt, self._greatest_doubt = np.zeros(WORDS), np.full(WORDS, LEAST_DOUBT)
        self._pieces: list[Candidates] = []
        self._room = MOST_HELD
        self.inputs = self.candidates = 0  # so far

    def add(self, fingerprints: Array, is_open: Array, offsets: Offsets, words: Array, doubts: Array) -> None:
        """Add the pool's next inputs. The first two arrays have an entry for each, and the last two for each token."""
        lengths = np.diff(offsets)
        is_candidate = self._are_new(fingerprints) & is_open & (lengths > 0)
        owners = np.repeat(np.arange(len(lengths)), lengths)
        counted = is_candidate[owners] & (doubts >= LEAST_DOUBT)
        owners, words, doubts = owners[counted], words[counted], doubts[counted]
        np.add.at(self._total_doubt, words, doubts)
        np.maximum.at(self._greatest_doubt, words, doubts)

        pairs, pair_of = np.unique(owners * WORDS + words, return_inverse=True)
        greatest = np.zeros(len(pairs))
        np.maximum.at(greatest, pair_of, doubts)
        counts = np.bincount(pairs // WORDS, minlength=len(lengths))
        piece = Candidates(self.inputs + np.arange(len(lengths)), lengths, counts, pairs % WORDS, greatest)
        self._pieces.append(piece.take(np.flatnonzero(is_candidate & (lengths <= self._budget.tokens))))
        self.inputs += len(lengths)
        self.candidates += int(is_candidate.sum())
        self._room -= self._pieces[-1].size
        if self._room < 0:
            self._pieces = [self._best(Budget(SPARE * self._budget.inputs, SPARE * self._budget.tokens))]
            self._room = max(MOST_HELD, self._pieces[0].size)

    def batch(self) -> Candidates:
        """The inputs to label, best first."""
        return self._best(self._budget)

    def _are_new(self, fingerprints: Array) -> Array:
        distinct, firsts = np.unique(fingerprints, return_index=True)
        places = self._fingerprints.searchsorted(distinct)
        is_unseen = places == self._fingerprints.searchsorted(distinct, side="right")
        self._fingerprints = np.insert(self._fingerprints, places[is_unseen], distinct[is_unseen])
        is_new = np.zeros(len(fingerprints), bool)
        is_new[firsts[is_unseen]] = True
        return is_new

    def _best(self, budget: Budget) -> Candidates:
        empty = Candidates(*np.empty((5, 0), int))
        held = Candidates(*map(np.concatenate, zip(empty, *self._pieces)))
        return held.take(choose_greedily(held, np.sqrt(self._total_doubt / self._greatest_doubt), budget))


def choose_greedily(candidates: Candidates, worths: Array, budget: Budget) -> Array:
    """The places of the candidates that fill the budget, in the order of taking. It uses up `worths`.

    A gain can only fall, so a candidate's is computed again only when it comes to the top of the heap.
    """
    numbers, lengths, counts, words, doubts = candidates
    owners, bounds = np.repeat(np.arange(len(counts)), counts), offsets_from(counts)
    gains = np.bincount(owners, doubts * worths[words], len(counts)) / (lengths + OVERHEAD)
    heap = list(zip((-gains).tolist(), range(len(numbers))))
    heapq.heapify(heap)
    chosen: list[int] = []
    tokens_left = budget.tokens
    while heap and len(chosen) < budget.inputs and tokens_left > 0:
        _, place = heapq.heappop(heap)
        if lengths[place] > tokens_left:
            continue
        entries = slice(bounds[place], bounds[place + 1])
        entry = -float(doubts[entries] @ worths[words[entries]] / (lengths[place] + OVERHEAD)), place
        if heap and entry > heap[0]:
            heapq.heappush(heap, entry)
            continue
        chosen.append(place)
        tokens_left -= lengths[place]
        worths[words[entries]] *= REPEAT
    return np.array(chosen, int)
