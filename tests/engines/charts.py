"""Every tree and every segmentation of a short input, found without the engines."""

import math
from itertools import product

import numpy as np


def free_trees(scores, start=0, end=None):
    """(brackets in preorder, score) of each labelled binary tree."""
    end = len(scores) if end is None else end
    below = [((), 0.0)] if end == start + 1 else []
    for split in range(start + 1, end):
        pairs = product(free_trees(scores, start, split), free_trees(scores, split, end))
        below += [(left + right, a + b) for (left, a), (right, b) in pairs]
    own = enumerate(scores[start, end - 1].tolist())
    return [(((start, end, label), *rest), score + more) for label, score in own for rest, more in below]


def derivations(scores, symbols, rules, preterminals, symbol, start, end, unary_left, most_unary):
    def under(child, begin, stop, left=most_unary):
        return derivations(scores, symbols, rules, preterminals, child, begin, stop, left, most_unary)

    below = [((), 0.0)] if end == start + 1 and symbol in preterminals else []
    for (parent, *children), weight in rules.items():
        if parent == symbol and len(children) == 1 and unary_left:
            below += [(rest, weight + a) for rest, a in under(children[0], start, end, unary_left - 1)]
        for split in range(start + 1, end) if parent == symbol and len(children) == 2 else ():
            pairs = product(under(children[0], start, split), under(children[1], split, end))
            below += [(left + right, weight + a + b) for (left, a), (right, b) in pairs]
    own = float(scores[start, end - 1, symbols.index(symbol)])
    return [(((start, end, symbol), *rest), own + more) for rest, more in below]


def segmentations(scores, transitions, start, end, at=0, previous=None):
    """`transitions` has a table for each pair of neighbouring tokens."""
    length, longest, labels = scores.shape
    if at == length:
        return [((), float(end[previous]) if length else 0.0)]
    found = []
    for d, label in product(range(min(longest, length - at)), range(labels)):
        own = float(scores[at, d, label]) + float(transitions[at - 1, previous, label] if at else start[label])
        rests = segmentations(scores, transitions, start, end, at + d + 1, label)
        found += [(((at, at + d + 1, label), *rest), own + more) for rest, more in rests]
    return found


class Enumerated:
    def __init__(self, structures):
        self.scores = {structure: score for structure, score in structures if score > -math.inf}
        self.log_z = float(np.logaddexp.reduce(list(self.scores.values())))
        self.probabilities = {structure: math.exp(score - self.log_z) for structure, score in self.scores.items()}
        self.entropy = -sum(p * math.log(p) for p in self.probabilities.values() if p)

    def marginals(self, shape, place):
        table = np.zeros(shape)
        for structure, probability in self.probabilities.items():
            for span in set(structure):
                table[place(*span)] += probability
        return table

    def having(self, spans):
        def has(structure, span):
            return any(own[: len(span)] == span for own in structure)

        return Enumerated((s, score) for s, score in self.scores.items() if all(has(s, span) for span in spans))
