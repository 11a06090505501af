"""The best roles of each instance, such that no two arguments overlap and no core role is repeated.

This is branch and bound, best first. A branch is a mask of the labels that each token may take, and its bound is
the engine's best labelling under that mask, so it is exact for any structure. Each round gives the engine the open
branches of all the instances as one batch.
"""

import heapq
import re
from collections.abc import Sequence
from itertools import count

import numpy as np

from gmcrf.data.arrays import Array, Offsets
from gmcrf.data.trees import Trees
from gmcrf.model.fitted import FittedModel
from gmcrf.tasks.roles.candidates import NO_ROLE

CORE = re.compile(r"A(RG)?[0-9A]")


class RoleRules:
    """The two constraints on a predicate's arguments: none overlap, and no core role is repeated."""

    def __init__(self, classes: Sequence[str]) -> None:
        self.is_role = np.array([label != NO_ROLE for label in classes])
        self.is_core = np.array([bool(CORE.fullmatch(label)) for label in classes])

    def branches(self, labels: Array, spans: Array, allowed: Array) -> list[Array]:
        """Two masks that exclude these labels and share out every lawful labelling; none if these are lawful."""
        arguments = np.flatnonzero(self.is_role[labels]).tolist()
        for token in arguments:
            label, (start, end) = labels[token], spans[token]
            overlapping = (spans[:, 0] < end) & (start < spans[:, 1])
            if np.count_nonzero(overlapping[arguments]) > 1:
                return _split_mask(allowed, token, self.is_role, overlapping)
            if self.is_core[label] and np.count_nonzero(labels == label) > 1:
                return _split_mask(allowed, token, np.arange(len(self.is_core)) == label, np.ones(len(labels), bool))
        return []

    def suspects(self, labels: Array, spans: Array, offsets: Offsets) -> list[int]:
        """The instances that break a rule."""
        tokens = np.flatnonzero(self.is_role[labels])
        owners = offsets.searchsorted(tokens, side="right") - 1
        starts, ends = (spans[tokens] + owners[:, None] * spans.max(initial=0)).T
        order = np.argsort(starts)
        overlaps = owners[order][1:][starts[order][1:] < ends[order][:-1]]
        cores, counts = np.unique(
            (owners * len(self.is_core) + labels[tokens])[self.is_core[labels[tokens]]], return_counts=True
        )
        return np.union1d(overlaps, cores[counts > 1] // len(self.is_core)).tolist()


def _split_mask(allowed: Array, token: int, labels: Array, rivals: Array) -> list[Array]:
    """Split a mask in two: the token takes none of these labels; or it takes one, and its rivals take none."""
    without, alone = allowed.copy(), allowed.copy()
    without[token] &= ~labels
    alone[rivals] &= ~labels
    alone[token] = allowed[token] & labels
    return [without, alone]


def best_lawful(
    fitted: FittedModel, trees: Trees, rules: RoleRules, labels: Array, spans: Array, allowed: Array
) -> Array:
    """Return the best labels that keep the rules. `labels` are the best under the mask `allowed` alone."""
    offsets = trees.offsets
    labels, ties = labels.copy(), count()
    shares = {i: slice(offsets[i], offsets[i + 1]) for i in rules.suspects(labels, spans, offsets)}
    queues = {i: [(0.0, next(ties), labels[tokens], allowed[tokens])] for i, tokens in shares.items()}
    while queues:
        opened = []
        for i in list(queues):
            _, _, best, mask = heapq.heappop(queues[i])
            if masks := rules.branches(best, spans[shares[i]], mask):
                opened += [(i, mask) for mask in masks]
            else:
                labels[shares[i]] = best
                del queues[i]
        if opened:
            distribution = fitted.score(trees.take(np.array([i for i, _ in opened])), one_question=True)
            [states], scores = distribution.given([np.concatenate([mask for _, mask in opened])]).try_best()
            parts = np.split(states, np.cumsum([len(mask) for _, mask in opened]))
            for (i, mask), best, score in zip(opened, parts, scores.tolist()):
                heapq.heappush(queues[i], (-score, next(ties), best, mask))
    return labels
