"""Every verb of a distribution, against a list of all its answers."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.structures.distribution import Answer

Cell: TypeAlias = tuple[Any, ...]  # an index into one input's marginals; with several layers, the layer's name is first
Cells: TypeAlias = Callable[[int, Answer], Iterable[Cell]]
Scored: TypeAlias = Iterable[tuple[Answer, float]]

DRAWS = 200
MOST_RANKED = 12


def hashable(answer: Any) -> Hashable:
    """An answer as nested tuples, whether it is made of lists, dicts, sets, arrays or tensors."""
    answer = answer.tolist() if hasattr(answer, "tolist") else answer
    if isinstance(answer, Mapping):
        return frozenset((name, hashable(value)) for name, value in answer.items())
    if isinstance(answer, list | tuple):
        return tuple(map(hashable, answer))
    return frozenset(answer) if isinstance(answer, set) else answer


def require(holds: Any, message: str) -> None:
    """An assertion that `python -O` keeps."""
    if not holds:
        raise AssertionError(message)


def require_close(what: str, actual: Any, expected: Any, tolerance: Any) -> None:
    actual, expected = _array(actual), _array(expected)
    is_close = actual.shape == expected.shape and np.allclose(actual, expected, rtol=0, atol=tolerance)
    require(is_close, f"{what} is {actual}, but enumeration gives {expected}")


def _array(values: Any) -> Array:
    return np.asarray(values.tolist() if hasattr(values, "tolist") else values, np.float64)


class Enumeration:
    """One input's possible answers, the most probable first."""

    def __init__(self, number: int, scored: Scored, cells: Cells, key: Callable[[Answer], Hashable]) -> None:
        possible = sorted((pair for pair in scored if pair[1] > -np.inf), key=lambda pair: -pair[1])
        if not possible:
            raise ValueError(f"input {number} has no possible answer")
        self.name, self._key = f"input {number}", key
        self.answers, scores = [answer for answer, _ in possible], np.array([score for _, score in possible])
        self._ranks = {key(answer): rank for rank, answer in enumerate(self.answers)}
        if len(self._ranks) < len(possible):
            raise ValueError(f"input {number} has an answer that is listed twice")
        self.log_partition = np.logaddexp.reduce(scores)
        self.log_p = scores - self.log_partition
        self.probabilities = np.exp(self.log_p)
        cells_by_answer = [set(cells(number, answer)) for answer in self.answers]
        self.cells = list(set().union(*cells_by_answer))
        self.has_cell = np.array([[cell in used for cell in self.cells] for used in cells_by_answer], np.float64)
        self.marginals = self.probabilities @ self.has_cell

    def rank(self, verb: str, answer: Answer) -> int:
        require(self._key(answer) in self._ranks, f"{self.name}: {verb} gives {answer!r}, which is not possible")
        return self._ranks[self._key(answer)]

    def check_marginals(self, marginals: Any, tolerance: float) -> None:
        if isinstance(marginals, Mapping):
            expected = {name: np.zeros(np.shape(table)) for name, table in marginals.items()}
            for (name, *index), probability in zip(self.cells, self.marginals):
                expected[name][*index] = probability
            for name, table in marginals.items():
                require_close(f"{self.name}: marginals[{name!r}]", table, expected[name], tolerance)
        else:
            table = np.zeros(_array(marginals).shape)
            for cell, probability in zip(self.cells, self.marginals):
                table[*cell] = probability
            require_close(f"{self.name}: marginals", marginals, table, tolerance)

    def check_best(self, best: Answer, least_loss: Answer, tolerance: float) -> None:
        log_p = self.log_p[self.rank("best", best)]
        require_close(f"{self.name}: the log-probability of best", log_p, self.log_p[0], tolerance)
        losses = self.marginals.sum() + self.has_cell @ (1 - 2 * self.marginals)  # the cells missed, and spurious
        loss = losses[self.rank('best("hamming")', least_loss)]
        require_close(f'{self.name}: the expected loss of best("hamming")', loss, losses.min(), 10 * tolerance)

    def check_n_best(self, ranked: list[tuple[Answer, Any]], n: int, tolerance: float) -> None:
        ranks = [self.rank("n_best", answer) for answer, _ in ranked]
        require(len(set(ranks)) == len(ranks), f"{self.name}: n_best({n}) repeats an answer")
        require_close(
            f"{self.name}: the log-probabilities of n_best({n})", self.log_p[ranks], self.log_p[:n], tolerance
        )
        claimed = [probability.item() if hasattr(probability, "item") else probability for _, probability in ranked]
        require_close(f"{self.name}: the probabilities from n_best({n})", claimed, self.probabilities[ranks], tolerance)

    def check_samples(self, samples: Sequence[Answer]) -> None:
        require(len(samples) == DRAWS, f"{self.name}: sample({DRAWS}) gives {len(samples)} answers")
        shares = np.bincount([self.rank("sample", answer) for answer in samples], minlength=len(self.answers)) / DRAWS
        actual, expected = np.r_[shares, shares @ self.has_cell], np.r_[self.probabilities, self.marginals]
        margin = 5 * np.sqrt(np.abs(expected * (1 - expected)) / DRAWS) + 5 / DRAWS
        require_close(f"{self.name}: the frequency of samples", actual, expected, margin)


def check_distribution(
    distribution: Any,
    answers: Sequence[Scored],
    *,
    cells: Cells | None = None,
    evidence: Sequence[Answer] | None = None,
    agrees: Callable[[Answer, Answer], bool] | None = None,
    key: Callable[[Answer], Hashable] = hashable,
    tolerance: float = 1e-4,
) -> None:
    """Check every verb of an exact distribution against an enumeration, and raise AssertionError at the first fault.

    Args:
        distribution: A `gmcrf.Distribution` or a `gmcrf.nn.Distribution`.
        answers: For each input, every (answer, score). An answer that scores -inf is checked to be impossible.
        cells: Given an input's number and an answer, the indices of the marginals that the answer has. With several
            layers, an index starts with the layer's name. The default is for a label on each token.
        evidence: A partial answer for each input. With it, `given` and `log_probability` are checked on those too.
        agrees: Whether an input's evidence, the first argument, allows an answer. It must come with `evidence`.
        key: What answers are compared by.
        tolerance: The absolute error that is allowed in probabilities and their logarithms.

    Example:
        ```python
        check_distribution(model.distribution([["a"]]), [[(["X"], 0.4), (["Y"], -0.4)]])
        ```
    """
    if (evidence is None) != (agrees is None):
        raise ValueError("evidence and agrees go together")
    cells, answers = cells or _token_cells(distribution), [list(scored) for scored in answers]
    inputs = [Enumeration(number, scored, cells, key) for number, scored in enumerate(answers)]
    require(len(distribution) == len(inputs), f"there are {len(distribution)} inputs, not {len(inputs)}")
    _check_verbs(distribution, inputs, key, tolerance)

    worst = [min(scored, key=lambda pair: pair[1]) for scored in answers]
    expected = [score - one.log_partition for (_, score), one in zip(worst, inputs)]
    require_close("log_probability", distribution.log_probability([y for y, _ in worst]), expected, tolerance)
    certain = distribution.given([one.answers[-1] for one in inputs])
    scores = [one.log_p[-1] + one.log_partition for one in inputs]
    require_close("log_partition, given whole answers,", certain.log_partition, scores, tolerance)

    if evidence is not None and agrees is not None:
        allowed = [
            Enumeration(number, [pair for pair in scored if agrees(evidence[number], pair[0])], cells, key)
            for number, scored in enumerate(answers)
        ]
        expected = [part.log_partition - whole.log_partition for part, whole in zip(allowed, inputs)]
        require_close("log_probability of the evidence", distribution.log_probability(evidence), expected, tolerance)
        try:
            _check_verbs(distribution.given(evidence), allowed, key, tolerance)
        except AssertionError as error:
            raise AssertionError(f"given the evidence, {error}") from None
    unchanged = [one.log_partition for one in inputs]
    require_close("log_partition, after other questions,", distribution.log_partition, unchanged, tolerance)


def _check_verbs(
    distribution: Any, inputs: list[Enumeration], key: Callable[[Answer], Hashable], tolerance: float
) -> None:
    require_close("log_partition", distribution.log_partition, [one.log_partition for one in inputs], tolerance)
    for one, marginals in zip(inputs, distribution.marginals, strict=True):
        one.check_marginals(marginals, tolerance)
    for one, best, least_loss in zip(inputs, distribution.best(), distribution.best("hamming"), strict=True):
        one.check_best(best, least_loss, tolerance)
    require_close("entropy", distribution.entropy, [-one.probabilities @ one.log_p for one in inputs], tolerance)
    for n in (1, MOST_RANKED):
        for one, ranked in zip(inputs, distribution.n_best(n), strict=True):
            one.check_n_best(ranked, n, tolerance)
    for one, samples in zip(inputs, distribution.sample(DRAWS, seed=0), strict=True):
        one.check_samples(samples)
    first, again = ([list(map(key, row)) for row in distribution.sample(3, seed=1)] for _ in range(2))
    require(first == again, "sample gives other answers for the same seed")
    log_p = distribution.log_probability([one.answers[0] for one in inputs])
    require_close("log_probability", log_p, [one.log_p[0] for one in inputs], tolerance)


def _token_cells(distribution: Any) -> Cells:
    classes = distribution.classes

    def cells(number: int, answer: Answer) -> list[Cell]:
        if isinstance(answer, Mapping):
            return [(name, t, classes[name].index(label)) for name in answer for t, label in enumerate(answer[name])]
        return [(t, classes.index(label)) for t, label in enumerate(answer)]

    return cells
