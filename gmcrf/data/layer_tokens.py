"""The tokens of a layer that is not on the input's tokens, but on those that a user's function derives from it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from gmcrf._kernels.scopes import runs
from gmcrf.data.arrays import Array, Offsets, offsets_from
from gmcrf.data.functions import Function
from gmcrf.data.sequences import Lengths, Sequences, TokenLists
from gmcrf.errors import DataError

BLOCK_TOKENS = 1 << 13  # of the inputs, whose derived tokens are held at once while a corpus is measured

# Scopes, features and answers all ask for a batch's derived tokens, so those last as long as the batch does.
_TOKENS: WeakKeyDictionary[Sequences, dict[Function, "DerivedTokens"]] = WeakKeyDictionary()
_EXTENTS: WeakKeyDictionary[Sequences, dict[Function, "DerivedExtents"]] = WeakKeyDictionary()


def _place(name: str, offsets: Offsets, first: int, token: int) -> str:
    sequence = int(offsets.searchsorted(token, side="right")) - 1
    return f"sequence {first + sequence}, token {token - offsets[sequence]} of {name}"


class DerivedTokens(TokenLists):
    """What a function gives for each input of a batch."""

    def __init__(self, function: Function, batch: Sequences) -> None:
        self._name = function.name
        super().__init__([self._checked(function.call(x), batch.first + i) for i, x in enumerate(batch)], batch.first)

    def _checked(self, tokens: Any, sequence: int) -> Any:
        if isinstance(tokens, str | bytes | Mapping | set) or not isinstance(tokens, Iterable):
            raise DataError(f"sequence {sequence}: {self._name} must give a list of tokens, not {tokens!r:.40}")
        return tokens

    def place(self, token: int) -> str:
        return _place(self._name, self.offsets, self.first, token)


class DerivedExtents(Lengths):
    """Where the derived tokens of a whole corpus lie. They are made a block at a time, and not kept."""

    def __init__(self, source: "LayerTokens", batch: Sequences) -> None:
        lengths, sentences, documents = ([np.empty(0, np.int64)] for _ in range(3))
        for tokens in map(source.tokens, batch.blocks(BLOCK_TOKENS)):
            lengths.append(np.diff(tokens.offsets))
            sentences.append(np.diff(tokens.sentences))
            documents.append(np.ones(len(tokens), np.int64) if tokens.documents is None else np.diff(tokens.documents))
        super().__init__(offsets_from(np.concatenate(lengths)), batch.first)
        self.sentences, self.documents = (offsets_from(np.concatenate(counts)) for counts in (sentences, documents))
        self._name = source.function.name

    def place(self, token: int) -> str:
        return _place(self._name, self.offsets, self.first, token)


@dataclass(frozen=True)
class LayerTokens:
    """The scopes of a layer's nodes: one for each token that a function gives for the input."""

    function: Function
    arity = 1

    def of(self, batch: Sequences) -> tuple[Array, Offsets]:
        return runs(self.tokens(batch).offsets, 1)

    def tokens(self, batch: Sequences) -> DerivedTokens:
        """The layer's tokens for a block of inputs."""
        cache = _TOKENS.setdefault(batch, {})
        if self.function not in cache:
            cache[self.function] = DerivedTokens(self.function, batch)
        return cache[self.function]

    def extents(self, batch: Sequences) -> DerivedExtents:
        """Where the layer's tokens lie, for any number of inputs."""
        cache = _EXTENTS.setdefault(batch, {})
        if self.function not in cache:
            cache[self.function] = DerivedExtents(self, batch)
        return cache[self.function]
