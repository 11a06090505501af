"""Text to tokens that know their offsets. Offsets count Python's characters: text[start:end] is the token."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from gmcrf._kernels import tokenising
from gmcrf.data.arrays import Array, Offsets, offsets_from
from gmcrf.data.functions import Function
from gmcrf.data.sequences import Token
from gmcrf.errors import DataError


class Text(str):
    """A string that brings its own tokens, or that knows where it came from.

    A token is a string found in the text, `(start, end)`, or `(start, end, token)`, where the last is what
    features see: a word, a tuple of columns or a feature dict.
    """

    tokens: list[Any] | None
    place: str  # for messages, such as "export.jsonl, line 3"
    document = ""  # shared by the texts that belong together, as those of one Label Studio task do

    def __new__(cls, text: str, tokens: Iterable[Any] | None = None, place: str = "") -> Self:
        if not isinstance(text, str):
            raise TypeError(f"expected a string, not {text!r:.40}")
        if isinstance(tokens, str):
            raise TypeError("tokens must be a list, not one string")
        self = super().__new__(cls, text)
        self.tokens, self.place = None if tokens is None else list(tokens), place
        return self


def place_of(text: str, number: int) -> str:
    return getattr(text, "place", "") or f"text {number}"


class Tokens(NamedTuple):
    """Text i has the tokens from offsets[i] up to offsets[i + 1]."""

    starts: Array  # int64, within the token's own text
    ends: Array
    offsets: Offsets
    objects: list[Any] | None = None  # what features see, where that is not the tokens' text


@dataclass(frozen=True)
class Tokenizer:
    """The built-in rules, or a user's function from a text to its tokens.

    A token is a run of letters, a number (`3.5`, `1,000`), initials (`U.S`), or any other one character.
    Scripts without spaces, such as Chinese, Japanese and Thai, go by character. Combining marks stay with
    their letter, and an emoji sequence stays whole.

    A model that learned from a tokenised corpus gets text `for_corpus`: in sentences, with tokens such as
    `U.S.`, `well-known`, `B52` and `'s`. Otherwise those are finer, so that a span can end anywhere in them.
    """

    function: Function | None = None
    for_corpus: bool = False

    def split(self, texts: list[str], first: int = 0) -> Tokens:
        if self.function is None and all(getattr(text, "tokens", None) is None for text in texts):
            return Tokens(*tokenising.split(texts, self.for_corpus))
        by_text = [_locate(text, self._tokens(text), place_of(text, first + i)) for i, text in enumerate(texts)]
        tokens = [token for of_text in by_text for token in of_text]
        starts, ends = (np.array([token[k] for token in tokens], np.int64) for k in (0, 1))
        return Tokens(starts, ends, offsets_from(map(len, by_text)), [token[2] for token in tokens])

    def _tokens(self, text: str) -> Iterable[Any]:
        if (given := getattr(text, "tokens", None)) is not None:
            return given
        if self.function is not None:
            return self.function.call(text)
        starts, ends, _ = tokenising.split([text], self.for_corpus)
        return zip(starts.tolist(), ends.tolist())


def _locate(text: str, tokens: Iterable[Any], place: str) -> list[tuple[int, int, Any]]:
    located: list[tuple[int, int, Any]] = []
    for token in tokens:
        if isinstance(token, str):
            start = _find(text, token, located[-1][1] if located else 0)
            if start < 0 or not token:
                raise DataError(
                    f"{place}: token {len(located)}, {token!r}, is not in the rest of the text; "
                    "give tokens that differ from the text as (start, end, token)"
                )
            located.append((start, start + len(token), token))
        elif isinstance(token, tuple | list | np.ndarray) and len(token) in (2, 3) and _are_offsets(token, text):
            start, end, *seen = token
            located.append((start, end, seen[0] if seen else text[start:end]))
        else:
            raise DataError(
                f"{place}: token {len(located)} is {token!r:.40}; a token is a string, (start, end) or "
                f"(start, end, token), with 0 <= start < end <= {len(text)}"
            )
    for before, after in pairwise(located):
        if before[1] > after[0]:
            raise DataError(f"{place}: the tokens at {before[:2]} and {after[:2]} overlap or are out of order")
    return located


def is_whole(text: str, start: int, piece: str) -> bool:
    """Whether the piece, found at `start`, cuts no word of the text."""
    first, end = max(start - 1, 0), start + len(piece)
    starts, ends, _ = tokenising.split([text[first : end + 1]], False)
    return not any(((starts < edge - first) & (edge - first < ends)).any() for edge in (start, end))


def _find(text: str, token: str, done: int) -> int:
    """The token's place. Past words that the tokeniser left out, a whole word is preferred to part of one."""
    first = start = text.find(token, done)
    while start >= 0 and text[done:start].strip() and not is_whole(text, start, token):
        start = text.find(token, start + 1)
    return first if start < 0 else start


def _are_offsets(token: Any, text: str) -> bool:
    return all(isinstance(offset, Integral) for offset in token[:2]) and 0 <= token[0] < token[1] <= len(text)


def tokenize(text: str) -> list[Token]:
    """The built-in tokens of a text, as (start, end, word)."""
    return list(map(Token._make, _locate(text, Tokenizer()._tokens(text), "the text")))
