"""A small task for each structure beyond the chain, with full and with partial answers."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import gmcrf
from gmcrf import Brackets, Chain, Nodes, Rules, Segments
from gmcrf.extend import ArrayStructure, Parts
from gmcrf.templates import column, word

SAMPLE = Path(__file__).parents[2] / "examples/sample/train.txt"
TREES = """
(S (NP (D the) (N cat)) (VP (V saw) (NP (NP (D a) (N dog)) (PP (P with) (NP (N spots))))))
(S (NP (D a) (N dog)) (VP (V ate) (NP (N meat)) (PP (P with) (NP (N joy)))))
(S (NP (N cats)) (VP (V sleep)))
(S (NP (NP (N dogs)) (PP (P with) (NP (N spots)))) (VP (V saw) (NP (D the) (N cat))))
"""


class Pointers(ArrayStructure):
    """Each token points at one token. A part is a (token, target) pair."""

    classes = ("absent", "present")
    arity = 2

    def parts(self, length):
        return np.indices((length, length)).reshape(2, -1).T

    def encode(self, answer, length):
        return [-1 if target is None else int(target == t) for target in answer for t in range(length)]

    def decode(self, states, length):
        return np.nonzero(states.reshape(length, length))[1].tolist()

    def _choices(self, scores, length):
        absent, present = scores.reshape(length, length, 2).transpose(2, 0, 1)
        return present + np.where(np.eye(length, dtype=bool), 0, absent[:, None, :]).sum(axis=2)

    def marginals(self, scores, length):
        choices = self._choices(scores, length)
        present = softmax(choices, axis=1).ravel()
        return logsumexp(choices, axis=1).sum(), np.column_stack([1 - present, present])

    def best(self, scores, length):
        return np.eye(length, dtype=int)[self._choices(scores, length).argmax(axis=1)].ravel()


class Task(NamedTuple):
    templates: list[Any]
    settings: dict[str, Any]
    X: Any
    y: list[Any]
    partial: list[Any]  # answers to X that say less than those of y


def task_named(name, folder):
    if name == "segments":
        X, y = (list(part[:6]) for part in gmcrf.read(SAMPLE))
        templates = [Nodes(word, column(1)), Chain(), Segments(word, word.of(0), column(1), column(1).of(0))]
        partial = [[None if t % 3 == 0 else label for t, label in enumerate(labels)] for labels in y]
        return Task(templates, {"scheme": "auto"}, X, y, partial)
    if name == "trees":
        (folder / "trees.mrg").write_text(TREES)
        X, y = map(list, gmcrf.read_treebank(folder / "trees.mrg"))
        templates = [Brackets(word, word.of(0), word & word.of(0)), Rules(word, word[-1])]
        return Task(templates, {}, X, y, [set(tree[:2]) for tree in y])
    X = [list(text) for text in ("()", "[]", "([])", "[()]", "()[]", "<>()", "<[]>")]
    partner = dict(zip("([<)]>", ")]>([<"))
    y = [[x.index(partner[bracket]) for bracket in x] for x in X]
    return Task([Parts(Pointers(), word & word.of(0))], {}, X, y, [[None, *targets[1:]] for targets in y])


@pytest.fixture(params=["segments", "trees", "custom"])
def task(request, tmp_path):
    return task_named(request.param, tmp_path)
