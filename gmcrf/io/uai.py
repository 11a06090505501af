"""The files of the UAI inference competitions: models, evidence and results.

A model is a series of words: MARKOV or BAYES; the number of variables and each one's number of states; the number
of factors and each one's scope; then each one's table. A scope or a table starts with its length, and a table's last
variable changes fastest. Files hold potentials, and this module gives and takes their logarithms.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from gmcrf._kernels import uai_models
from gmcrf.data.arrays import Array
from gmcrf.errors import DataError
from gmcrf.io.files import FilePath, Source, name_of, read_utf8
from gmcrf.io.writing import write_atomically

Factor = tuple[tuple[int, ...], Array]  # a scope, and log potentials with an axis for each member

MOST_MEMBERS = 30  # of a scope; numpy limits an array's axes
MOST_FREE_STATES = 1 << 22  # of variables in no factor, which take memory but no room in the file
LARGEST_SCORE = 708  # beyond it, exp is not a normal float64


class Stack(NamedTuple):
    """All the factors of one shape."""

    ids: Array  # int64, rising: their places in the file
    scopes: Array  # int32 (factors, arity)
    tables: Array  # float64 (factors, *shape), of log potentials


class _Words:
    """A file's words, taken in turn. No count is trusted further than the words that are there."""

    def __init__(self, name: str, text: bytes) -> None:
        self.name, self._text = name, re.sub("#.*", "", re.sub("\r\n?", "\n", text.decode()))
        self.words, self.taken = self._text.split(), 0

    def line_lengths(self) -> list[int]:
        return [len(line.split()) for line in self._text.split("\n")]

    def error(self, cause: str, back: int = 1) -> DataError:
        """Make an error at the line of the word that was taken `back` words ago."""
        line = 1 + sum(end <= self.taken - back for end in accumulate(self.line_lengths()))
        return DataError(f"{self.name}, line {line}: {cause}")

    def take(self, count: int, what: str) -> list[str]:
        if self.taken + count > len(self.words):
            needs = f", after {len(self.words) - self.taken:,} of {count:,} numbers" if count > 1 else ""
            raise DataError(f"{self.name}: the file ends too soon, at {what}{needs}")
        self.taken += count
        return self.words[self.taken - count : self.taken]

    def integers(self, count: int, what: str, least: int = 0) -> list[int]:
        words = self.take(count, what)
        for place, word in enumerate(words):
            if not (word.isdecimal() and len(word) < 19 and int(word) >= least):
                raise self.error(f"{what}: expected an integer of at least {least}, not {word[:30]!r}", count - place)
        return list(map(int, words))

    def integer(self, what: str) -> int:
        return self.integers(1, what)[0]

    def potentials(self, count: int, what: str) -> Array:
        words = self.take(count, what)
        values = np.fromiter(map(_number, words), np.float64, count)
        is_valid = (values >= 0) & (values < np.inf)
        if not is_valid.all():
            place = int(is_valid.argmin())
            cause = f"{what}: expected a finite number of at least 0, not {words[place][:30]!r}"
            raise self.error(cause, count - place)
        return values

    def finish(self, what: str) -> None:
        if self.taken < len(self.words):
            raise self.error(f"{self.words[self.taken][:30]!r} follows the end of {what}", 0)


def _number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return math.nan


def read_model(source: Source, encoding: str = "utf-8") -> tuple[list[int], list[Factor]]:
    """Read a model file, as each variable's number of states and the factors."""
    return _model(_Words(name_of(source), read_utf8(source, encoding)))


def read_stacks(source: Source, encoding: str = "utf-8") -> tuple[Array, list[Stack]]:
    """Read a model file quickly, as each variable's number of states and the factors by shape."""
    text = read_utf8(source, encoding)
    if (model := uai_models.read_stacks(text, MOST_MEMBERS)) is None:  # it is faulty, or spelt unusually
        counts, factors = _model(_Words(name_of(source), text))
        return np.array(counts, np.int64), _stacks(factors)
    states, potentials, stacks = model
    _check_states(name_of(source), int(states.sum(dtype=np.int64)), len(states) + potentials.size)
    with np.errstate(divide="ignore"):
        np.log(potentials, out=potentials)
    return states, [Stack(*arrays) for arrays in stacks]


def _stacks(factors: list[Factor]) -> list[Stack]:
    by_shape = defaultdict(list)
    for number, (scope, table) in enumerate(factors):
        by_shape[table.shape].append((number, scope, table))
    columns = (zip(*alike) for alike in by_shape.values())
    return [Stack(np.array(ids), np.array(scopes, np.int32), np.array(tables)) for ids, scopes, tables in columns]


def _model(words: _Words) -> tuple[list[int], list[Factor]]:
    [kind] = words.take(1, "the word MARKOV or BAYES")
    if kind.upper() not in ("MARKOV", "BAYES"):
        raise words.error(f"a UAI model starts with MARKOV or BAYES, not {kind[:30]!r}")
    states = words.integers(words.integer("the number of variables"), "the numbers of states", least=1)
    scopes = [_scope(words, factor, len(states)) for factor in range(words.integer("the number of factors"))]
    factors = []
    with np.errstate(divide="ignore"):
        for factor, scope in enumerate(scopes):
            shape, what = [states[member] for member in scope], f"the table of factor {factor}"
            if (size := words.integer(what)) != math.prod(shape):
                raise words.error(f"{what} has {size:,} entries, but its variables need {math.prod(shape):,}")
            factors.append((scope, np.log(words.potentials(size, what)).reshape(shape)))
    words.finish("the last table")
    _check_states(words.name, sum(states), len(states) + sum(table.size for _, table in factors))
    return states, factors


def _check_states(name: str, states: int, numbers: int) -> None:
    """Refuse far more states than the file has numbers, in its list of variables and in its tables."""
    if states > numbers + MOST_FREE_STATES:
        raise DataError(f"{name}: its variables have {states:,} states, far more than its tables cover")


def _scope(words: _Words, factor: int, variables: int) -> tuple[int, ...]:
    what = f"the scope of factor {factor}"
    if (arity := words.integer(what)) > MOST_MEMBERS:
        raise words.error(f"{what} has {arity:,} variables, and the limit is {MOST_MEMBERS}")
    scope = words.integers(arity, what)
    if max(scope, default=-1) >= variables:
        raise words.error(f"{what}, {scope}, is out of range in a model of {variables} variables")
    if len(set(scope)) < arity:
        raise words.error(f"{what}, {scope}, repeats a variable")
    return tuple(scope)


def read_evidence(source: Source, encoding: str = "utf-8") -> dict[int, int]:
    """Read a UAI evidence file.

    The file has their number, and then a variable and a state for each. In the layout of 2010 the number of
    samples comes first, which must be 1. That makes the count of words even, and so tells the layouts apart.

    Args:
        source: A path, which is unpacked if it ends in .gz, .bz2 or .xz, or a binary file.
        encoding: That of the text.

    Returns:
        The state of each observed variable, by its number.
    """
    words = _Words(name_of(source), read_utf8(source, encoding))
    lengths = [length for length in words.line_lengths() if length]
    count = words.integer("the number of observed variables")
    if count > 1 and lengths[0] == 1 and len(lengths) == count + 1 and all(length % 2 for length in lengths):
        raise words.error(f"the file has {count} samples of evidence; give one at a time")
    if count == 1 and len(words.words) % 2 == 0:
        count = words.integer("the number of observed variables")
    pairs = words.integers(2 * count, "the observed variables")
    words.finish("the evidence")
    evidence: dict[int, int] = {}
    for variable, state in zip(pairs[::2], pairs[1::2]):
        if evidence.setdefault(variable, state) != state:
            raise DataError(f"{words.name}: variable {variable} has the states {evidence[variable]} and {state}")
    return evidence


def write_model(path: FilePath, states: list[int], factors: list[Factor]) -> None:
    """Write a MARKOV model file, from each variable's number of states and the factors."""
    lines = ["MARKOV", str(len(states)), _line(states), str(len(factors))]
    lines += [_line([len(scope), *scope]) for scope, _ in factors]
    for factor, (_, table) in enumerate(factors):
        scores = np.ravel(table)
        if len(extreme := scores[np.isfinite(scores) & (abs(scores) > LARGEST_SCORE)]):
            raise DataError(f"factor {factor}: a UAI file holds exp(score), which is out of range for {extreme[0]:g}")
        lines += ["", str(len(scores)), _line(np.exp(scores).tolist())]
    write_atomically(path, "\n".join([*lines, ""]).encode())


def result(task: str, answer: float | list[int] | list[list[float]]) -> str:
    """Format the answer to PR, which is log10 Z; to MAR, each variable's probabilities; or to MAP, its state."""
    if not isinstance(answer, list):
        return f"{task}\n{answer:.12g}\n"
    items = (_line([len(item), *(f"{p:.9g}" for p in item)]) if isinstance(item, list) else item for item in answer)
    return f"{task}\n{_line([len(answer), *items])}\n"


def _line(values: Iterable[object]) -> str:
    return " ".join(map(str, values))
