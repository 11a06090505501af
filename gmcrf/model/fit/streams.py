"""Training data that comes as files or iterators, and is never held whole as Python objects."""

import os
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from gmcrf.data.sequences import Sequences, TokenLists
from gmcrf.data.sharded import Pieces, shelve
from gmcrf.data.store import Store
from gmcrf.errors import DataError
from gmcrf.io.columns.layout import Layout
from gmcrf.io.files import FilePath

PIECE_TOKENS = 1 << 14
LISTED_TOKENS = 1 << 18  # an iterator that ends within so many is simply listed
_OF_ANY_LAYOUT = ("format", "unknown", "either", "trust_columns", "encoding")
_ENDED = object()


@dataclass(init=False)
class Files:
    """Files of tokens that make one corpus, to pass to `fit` as X. They are read one at a time.

    Args:
        paths: One path, or several.
        options: Those of `gmcrf.read`.
    """

    paths: list[FilePath]
    options: dict[str, Any]

    def __init__(self, paths: FilePath | Iterable[FilePath], **options: Any) -> None:
        self.paths, self.options = [paths] if isinstance(paths, str | os.PathLike) else list(paths), options
        if not self.paths:
            raise DataError("there is no file to read")

    def with_layout(self, layout: Layout | None) -> "Files":
        """These files, to be read as a trained model's were."""
        return self if layout is None else Files(self.paths, **{"like": layout} | self.options)

    def like(self, batch: Sequences, files: "Files | None") -> "Files":
        """These files with the columns of the training data, unless they name their answer."""
        if batch.layout is None or self.options:
            return self
        shared = {key: value for key, value in (files.options if files else {}).items() if key in _OF_ANY_LAYOUT}
        return Files(self.paths, like=batch, **shared)

    def read(self) -> tuple[Sequences, list[Any]]:
        """Read the files, and return X and y."""
        from gmcrf.io.columns.corpus import read_several
        from gmcrf.io.reading import require_token_rows

        for path in () if self.options.get("format") else self.paths:
            require_token_rows(path, self.options.get("encoding", "utf-8"))
        files = read_several(self.paths, self.options)
        if len(self.paths) == 1:
            [only] = files
            return only
        store, pieces, y = Store(0), [], []
        for batch, labels in files:
            pieces.append(shelve(batch, store))
            y += labels
        return Pieces(pieces), y


def gather(X: Any, y: Iterable[Any] | None) -> tuple[Any, Any]:
    """Read X and y side by side. Without y, X holds pairs of a sequence and its labels."""
    if y is not None and (isinstance(X, Sized) or not isinstance(X, Iterable)):
        return X, y
    pairs = _pairs(X) if y is None else _zip_strictly(X, y)
    inputs, labels = _next_piece(pairs, LISTED_TOKENS, None)
    ahead = next(pairs, None)
    if ahead is None:
        return inputs, labels
    pairs = chain([ahead], pairs)
    if not isinstance(inputs[0], list | tuple | np.ndarray):  # texts, trees and graphs are compact already
        more, their_labels = _next_piece(pairs, np.inf, None)
        return inputs + more, labels + their_labels
    store, pieces, y, interned = Store(0), [], list[Any](), dict[str, str]()
    while inputs:
        pieces.append(shelve(TokenLists(inputs, len(y)), store))
        y += labels
        inputs, labels = _next_piece(pairs, PIECE_TOKENS, interned)
    return Pieces(pieces), y


def _next_piece(
    pairs: Iterator[tuple[Any, Any]], tokens: float, interned: dict[str, str] | None
) -> tuple[list[Any], list[Any]]:
    inputs, labels = [], []
    for sequence, answer in pairs:
        inputs.append(list(sequence) if isinstance(sequence, Iterator) else sequence)
        if isinstance(answer, Iterator) or (interned is not None and type(answer) is list):
            shared = {} if interned is None else interned
            answer = [shared.setdefault(label, label) if type(label) is str else label for label in answer]
        labels.append(answer)
        tokens -= len(inputs[-1]) if isinstance(inputs[-1], Sized) else 1
        if tokens <= 0:
            break
    return inputs, labels


def is_pair(item: Any) -> bool:
    """Whether an item is a sequence and its labels, rather than a sequence of two tokens."""
    if not (isinstance(item, tuple) and len(item) == 2):
        return False
    return not isinstance(item[0], dict) and not isinstance(item[1], str | bytes)


def _pairs(X: Any) -> Iterator[tuple[Any, Any]]:
    for number, pair in enumerate(X):
        if not is_pair(pair):
            raise DataError(
                f"without y or y_dev, inputs are files or (sequence, labels) pairs, but item {number} is {pair!r:.40}"
            )
        yield pair


def _zip_strictly(X: Iterable[Any], y: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    for number, (sequence, labels) in enumerate(zip_longest(X, y, fillvalue=_ENDED)):
        if sequence is _ENDED or labels is _ENDED:
            more = f"more than {number}"
            inputs, answers = (number, more) if sequence is _ENDED else (more, number)
            raise DataError(f"there are {inputs} sequences but {answers} lists of labels")
        yield sequence, labels
