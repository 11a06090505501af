"""Structures that a user might write."""

from itertools import permutations, product

import numpy as np

from gmcrf.extend import ArrayStructure


class OneToken(ArrayStructure):
    """An answer is the position of one token."""

    classes = ("other", "chosen")

    def parts(self, length):
        return np.arange(length)

    def encode(self, answer, length):
        return (np.arange(length) == answer).astype(int)

    def decode(self, states, length):
        return int(states.argmax()) if length else None

    def _totals(self, scores):
        return np.where(np.eye(len(scores), dtype=bool), scores[:, 1], scores[:, 0]).sum(axis=1)

    def marginals(self, scores, length):
        log_z = np.logaddexp.reduce(totals := self._totals(scores))
        chosen = np.exp(totals - log_z)
        return log_z, np.stack([1 - chosen, chosen], axis=1)

    def best(self, scores, length):
        return self.encode(self._totals(scores).argmax(), length)


class Permutation(ArrayStructure):
    """An answer gives each token a different position, or None where that is open."""

    classes, arity = ("absent", "present"), 2

    def parts(self, length):
        return list(product(range(length), repeat=2))

    def encode(self, answer, length):
        return [-1 if answer[i] is None else int(answer[i] == j) for i, j in self.parts(length)]

    def decode(self, states, length):
        return np.nonzero(states.reshape(length, length))[1].tolist()

    def _scored(self, scores, length):
        states = np.eye(length, dtype=int)[list(permutations(range(length)))].reshape(-1, length**2)
        return states, scores[np.arange(len(scores)), states].sum(axis=1)

    def marginals(self, scores, length):
        states, totals = self._scored(scores, length)
        log_z = np.logaddexp.reduce(totals)
        present = np.exp(totals - log_z) @ states
        return log_z, np.stack([1 - present, present], axis=1)

    def best(self, scores, length):
        states, totals = self._scored(scores, length)
        return states[totals.argmax()]


class Gaps(ArrayStructure):
    """Two free choices at each gap between tokens. So one token has no parts, and parts share their positions."""

    classes, arity = ("a", "b", "c"), 2

    def parts(self, length):
        return [(t - 1, t) for t in range(1, length) for _ in range(2)]

    def encode(self, answer, length):
        return list(map(self.classes.index, answer))

    def decode(self, states, length):
        return "".join(self.classes[state] for state in states)

    def marginals(self, scores, length):
        sums = np.logaddexp.reduce(scores, axis=1)
        return sums.sum(), np.exp(scores - sums[:, None])

    def best(self, scores, length):
        return scores.argmax(axis=1)
