"""Functions of a word. Each runs once per word type.

A saved model names these, so what one computes never changes: a different function is a new version.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, Protocol

import numpy as np

from gmcrf._kernels import word_forms
from gmcrf.data.functions import Function
from gmcrf.errors import DataError

NOWHERE = "<none>"  # the value of a step that leads out of a tree


class Transform(Protocol):
    """A function of a word. Its `str` is how it is spelt in an attribute's name."""

    @property
    def apply(self) -> Callable[[Any], Any]:
        """A word to a string, or to None for no feature."""


def view(transforms: tuple[Transform, ...]) -> Callable[[list[Any]], list[Any]]:
    """Compose the transforms into a function of a list of words. None and NOWHERE stay as they are."""
    return partial(_through, [transform.apply for transform in transforms])


def _through(functions: list[Callable[[Any], Any]], words: list[Any]) -> list[Any]:
    if NOWHERE not in words:
        return word_forms.through(functions, words)
    values = word_forms.through(functions, [None if word is NOWHERE else word for word in words])
    return [word if word is NOWHERE else value for word, value in zip(words, values)]


@dataclass(frozen=True)
class Lower:
    apply = staticmethod(str.lower)

    def __str__(self) -> str:
        return "lower"


@dataclass(frozen=True)
class Capitalised:
    """The word in lower case if it begins with a capital, and otherwise nothing."""

    @staticmethod
    def apply(word: str) -> str | None:
        return word.lower() if word[:1].isupper() else None

    def __str__(self) -> str:
        return "capitalised"


@dataclass(frozen=True)
class Affix:
    """The first `length` characters or, if that is negative, the last. A shorter word is kept whole."""

    length: int

    @cached_property
    def apply(self) -> Callable[[Any], Any]:
        return itemgetter(slice(self.length) if self.length > 0 else slice(self.length, None))

    def __str__(self) -> str:
        return f"prefix{self.length}" if self.length > 0 else f"suffix{-self.length}"


@dataclass(frozen=True)
class Shape:
    """Each character's class, with runs cut to `longest`: McDonald's-24 is XxXx'x-d when that is 1."""

    longest: int

    @cached_property
    def apply(self) -> Callable[[Any], Any]:
        return partial(word_forms.shape, self.longest)

    def __str__(self) -> str:
        return "shape" if self.longest == 1 else f"shape{self.longest}"


@dataclass(frozen=True)
class Matches:
    """Whether a regular expression is found in the word."""

    pattern: str

    def __post_init__(self) -> None:
        re.compile(self.pattern)

    def apply(self, word: str) -> str:
        return str(re.search(self.pattern, word) is not None)

    def __str__(self) -> str:
        return f"matches({self.pattern})"


@dataclass(frozen=True)
class Mapped:
    """A user's function."""

    function: Function

    def apply(self, word: str) -> str | None:
        value = self.function.call(word)
        if value is None or isinstance(value, str):
            return value
        if isinstance(value, int | float | np.generic):
            return str(value)
        if isinstance(value, re.Match):
            return value.group()
        raise DataError(
            f"{self.function.name}({word!r}) gave {value!r:.40}; map needs a string, a number or None. "
            "For several features, give the function itself to the template"
        )

    def __str__(self) -> str:
        return self.function.name
