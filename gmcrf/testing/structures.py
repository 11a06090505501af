"""A user's structure, against the enumeration of its answers for short inputs."""

import operator
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from importlib.util import find_spec

import numpy as np

from gmcrf.data.arrays import Array, offsets_from
from gmcrf.data.sequences import Lengths
from gmcrf.engines import tables
from gmcrf.errors import DataError
from gmcrf.model.crf import CRF
from gmcrf.structures.custom.definition import ArrayStructure, Parts, best_states
from gmcrf.structures.custom.labels import CustomLabels
from gmcrf.structures.custom.plan import CustomPlan
from gmcrf.structures.distribution import Answer, Distribution
from gmcrf.structures.packed import PackedDistribution
from gmcrf.templates import word
from gmcrf.testing.distributions import Cell, check_distribution, hashable, require, require_close

MOST_ANSWERS = 1000  # of one input
C2 = 0.5  # so that at the optimum, a weight equals its feature's gold count less its expected count


def check_structure(structure: ArrayStructure, lengths: Iterable[int] = (0, 1, 2, 3, 4), seed: int = 0) -> None:
    """Check a structure of your own, and raise AssertionError at the first fault.

    The possible answers are found with `best`. Everything else must agree with them: `encode` and `decode`, every verb
    of the distribution with and without forbidden parts, training with sparse features and, if torch is installed,
    `gmcrf.nn.StructuredCRF` and its gradient. A fault in only `n_best`, `sample` or `given` usually means that
    `marginals` or `best` mishandles -inf, with which those verbs forbid parts.

    Args:
        structure: An instance of an `ArrayStructure`.
        lengths: Those of the inputs to try. One with over 1,000 possible answers is left out.
        seed: For the random scores.
    """
    layer, random = CustomLabels.of(structure), np.random.default_rng(seed)
    inputs = [one for one in (Input(layer, length) for length in lengths) if len(one.states) <= MOST_ANSWERS]
    if not any(len(one.parts) for one in inputs):
        raise ValueError(f"give a length at which {structure.name} has parts, and at most {MOST_ANSWERS:,} answers")
    for one in inputs:
        one.check_encoding()
    scores = [random.normal(size=one.shape) for one in inputs]
    with _stage("with random scores"):
        _check_arrays(layer, inputs, scores)
    with _stage("with some scores of -inf"):
        _check_arrays(layer, inputs, [one.forbid_some(table, random) for one, table in zip(inputs, scores)])
    with _stage("after training"):
        _check_training(structure, inputs, random)
    # A padded tensor cannot tell apart two parts that read the same positions.
    if find_spec("torch") and all(len(np.unique(one.parts, axis=0)) == len(one.parts) for one in inputs):
        with _stage("in torch"):
            _check_layer(structure, inputs, scores)


@contextmanager
def _stage(name: str) -> Iterator[None]:
    try:
        yield
    except (AssertionError, DataError) as error:  # the inputs are sound, so the structure is at fault
        raise AssertionError(f"{name}: {error}") from error


class Input:
    """An input of one length, with the (answers, parts) `states` of all its possible `answers`."""

    def __init__(self, layer: CustomLabels, length: int) -> None:
        self.structure, self.length, self.parts = layer.definition, length, layer.parts(length)
        self.shape = len(self.parts), len(layer.classes)
        prefixes: list[list[int]] = [[]]
        for _ in self.parts:
            longer = ([*prefix, state] for prefix in prefixes for state in range(self.shape[1]))
            prefixes = list(filter(self._can_begin, longer))[: MOST_ANSWERS + 1]
        require(prefixes, f"best does not find the best answer at length {length}")
        self.states = np.array(prefixes, np.int32).reshape(len(prefixes), len(self.parts))
        self.answers = [self.structure.decode(states, length) for states in self.states]
        self._states_of = dict(zip(map(hashable, self.answers), self.states))

    def _can_begin(self, prefix: list[int]) -> bool:
        """If only these states score, the best answer has them all whenever any answer does."""
        scores = np.zeros(self.shape)
        scores[np.arange(len(prefix)), prefix] = 1
        return bool(best_states(self.structure, scores, self.length)[: len(prefix)].tolist() == prefix)

    def check_encoding(self) -> None:
        for answer, states in zip(self.answers, self.states if len(self.parts) else ()):
            encoded = np.asarray(self.structure.encode(answer, self.length))
            require(np.array_equal(encoded, states), f"decode({states}) is {answer!r}, which encode makes {encoded}")

    def cells(self, answer: Answer) -> list[Cell]:
        return list(enumerate(self._states_of[hashable(answer)].tolist()))

    def scored_answers(self, scores: Array) -> list[tuple[Answer, float]]:
        return list(zip(self.answers, scores[np.arange(len(self.parts)), self.states].sum(axis=1)))

    def counts(self, number: int) -> Array:
        """One answer's (parts, classes) zeros and ones."""
        return np.eye(self.shape[1])[self.states[number]]

    def forbid_some(self, scores: Array, random: np.random.Generator) -> Array:
        is_spared = self.counts(int(random.integers(len(self.states)))) > 0
        return np.where(is_spared | (random.random(self.shape) < 0.7), scores, -np.inf)


def _check_verbs(distribution: object, inputs: list[Input], scores: list[Array], tolerance: float) -> None:
    answers = [one.scored_answers(table) for one, table in zip(inputs, scores)]
    check_distribution(distribution, answers, cells=lambda i, answer: inputs[i].cells(answer), tolerance=tolerance)


def _check_arrays(layer: CustomLabels, inputs: list[Input], scores: list[Array]) -> None:
    offsets = offsets_from(one.length for one in inputs)
    graph = layer.graph(offsets)
    [parts] = tables.blank_tables(graph, is_double=True)
    tables.cells(parts)[:] = np.concatenate(scores)
    block = PackedDistribution(CustomPlan(layer.definition, graph), [parts], [layer], Lengths(offsets))
    _check_verbs(Distribution.of(block), inputs, scores, 1e-6)


def _check_training(structure: ArrayStructure, inputs: list[Input], random: np.random.Generator) -> None:
    """No word is repeated, so a part's features are its own words and the bias. That gives the optimum's scores."""
    X = [[f"{i}.{t}" for t in range(one.length)] for i, one in enumerate(inputs)]
    gold = [int(random.integers(len(one.states))) for one in inputs]
    words = reduce(operator.and_, (word.of(k) for k in range(structure.arity)))
    model = CRF([Parts(structure, words)], c2=C2, pairs="all", tol=1e-7, n_jobs=1)
    distribution = model.fit(X, [one.answers[number] for one, number in zip(inputs, gold)]).distribution(X)
    residuals = [one.counts(number) - marginals for one, number, marginals in zip(inputs, gold, distribution.marginals)]
    bias = np.concatenate(residuals).sum(axis=0)
    scores = [(one.parts[:, None] == one.parts).all(axis=2) @ table + bias for one, table in zip(inputs, residuals)]
    _check_verbs(distribution, inputs, scores, 0.02)


def _check_layer(structure: ArrayStructure, inputs: list[Input], scores: list[Array]) -> None:
    import torch

    from gmcrf.nn import StructuredCRF

    lengths, answers = [one.length for one in inputs], [one.scored_answers(table) for one, table in zip(inputs, scores)]
    padded = np.full((len(inputs), *[max(lengths)] * structure.arity, len(structure.classes)), np.nan)
    for row, (one, table) in enumerate(zip(inputs, scores)):
        padded[row, *one.parts.T] = table
    tensor, layer = torch.from_numpy(padded).requires_grad_(), StructuredCRF(structure)

    def cells(row: int, answer: Answer) -> list[Cell]:
        return [(*inputs[row].parts[part].tolist(), state) for part, state in inputs[row].cells(answer)]

    distribution = layer.distribution(tensor, lengths)
    check_distribution(distribution, answers, cells=cells, tolerance=1e-6)
    expected = distribution.marginals.numpy(force=True).copy()
    for row, one in enumerate(inputs):
        expected[row, *one.parts.T] -= one.counts(0)
    [gradient] = torch.autograd.grad(layer(tensor, [one.answers[0] for one in inputs], lengths, "sum"), tensor)
    require_close("the gradient of the loss", gradient, expected, 1e-6)
