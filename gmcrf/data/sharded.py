"""A corpus that is too big to hold as objects: only its outline is at hand, and its pieces are fetched in turn."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from gmcrf.data.arrays import Array, Offsets, offsets_from
from gmcrf.data.sequences import Column, Sequences, TokenLists
from gmcrf.data.store import Store
from gmcrf.data.weights import weight_of
from gmcrf.errors import DataError

Fetch = Callable[[], Sequences]


class PieceSummary(NamedTuple):
    """What must be known of a piece before its tokens are read."""

    offsets: Offsets
    sentences: Offsets
    documents: Offsets | None
    first_token: Any
    layout: Any
    source: str
    sample_weight: list[float]
    has_context: bool

    @classmethod
    def of(cls, batch: Sequences) -> Self:
        token = batch.first_token() if batch.size else None
        source = getattr(batch, "source", "")
        extents = batch.offsets, batch.sentences, batch.documents
        return cls(*extents, token, batch.layout, source, sample_weights(batch), batch.has_context())


class Pieces(Sequences):
    """Batches end to end."""

    def __init__(self, pieces: Sequence[tuple[PieceSummary, Fetch]]) -> None:
        self._outlines, self._fetches = zip(*pieces)
        self.offsets = self.sentences = _join_offsets([outline.offsets for outline in self._outlines])
        if any(outline.documents is not None for outline in self._outlines):
            self.sentences = _join_offsets([outline.sentences for outline in self._outlines])
            documents = [np.arange(len(o.offsets)) if o.documents is None else o.documents for o in self._outlines]
            self.documents = _join_offsets(documents)
        self.size, self.first, self.layout = int(self.offsets[-1]), 0, _common_layout(self._outlines)
        self.firsts = offsets_from(len(outline.offsets) - 1 for outline in self._outlines)  # each piece's sequences
        self.sample_weight = [weight for outline in self._outlines for weight in outline.sample_weight]
        self._last: Sequences | None = None

    def _piece(self, number: int) -> Sequences:
        if self._last is None or self._last.first != self.firsts[number]:
            self._last = self._fetches[number]()
            self._last.first = int(self.firsts[number])
        return self._last

    def _pieces(self) -> Iterator[Sequences]:
        yield from map(self._piece, np.flatnonzero(np.diff(self.firsts)).tolist())
        self._last = None

    def _piece_with(self, sequence: int) -> Sequences:
        return self._piece(int(np.searchsorted(self.firsts, sequence, side="right")) - 1)

    def blocks(self, tokens: int) -> Iterator[Any]:  # type: ignore[override]
        return chain.from_iterable(piece.blocks(tokens) for piece in self._pieces())

    @property
    def tokens(self) -> list[Any]:  # type: ignore[override]
        return [token for piece in self._pieces() for token in piece.tokens]

    def column(self, key: int | str) -> Column:
        numbers: dict[Any, int] = {}
        parts = []
        for types, codes in (piece.column(key) for piece in self._pieces()):
            parts.append(np.array([numbers.setdefault(one, len(numbers)) for one in types], np.int32)[codes])
        return Column(list(numbers), np.concatenate(parts))

    def part(self, begin: int, end: int) -> Any:
        return TokenLists([self[i] for i in range(begin, end)], begin)

    def take(self, sequences: Array) -> Sequences:
        fetched = {i: self[i] for i in np.unique(sequences).tolist()}  # in order, so that each piece is fetched once
        return TokenLists([fetched[i] for i in sequences.tolist()])

    def _sequence(self, i: int) -> Any:
        piece = self._piece_with(i)
        return piece[i - piece.first]

    def has_context(self) -> bool:
        return any(outline.has_context for outline in self._outlines)

    def first_token(self) -> Any:
        return next(outline.first_token for outline in self._outlines if outline.offsets[-1])

    def place(self, token: int) -> str:
        piece = self._piece_with(min(int(np.searchsorted(self.offsets, token, side="right")), len(self)) - 1)
        return piece.place(token - self.offsets[piece.first])


def sample_weights(batch: Sequences) -> list[float]:
    """The weight that each sequence carries."""
    if isinstance(batch, Pieces):
        return batch.sample_weight
    return list(map(weight_of, batch)) if isinstance(batch, TokenLists) else [1.0] * len(batch)


def shelve(batch: Sequences, store: Store) -> tuple[PieceSummary, Fetch]:
    """A piece that waits in the store as bytes. Tokens that cannot be turned into bytes stay as they are."""
    outline = PieceSummary.of(batch)
    try:
        pickled = pickle.dumps(batch, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, TypeError, AttributeError):
        return outline, lambda: batch
    data = store.keep(np.frombuffer(pickled, np.uint8))

    def fetch() -> Sequences:
        piece = pickle.loads(data.data)
        store.release()
        return piece

    return outline, fetch


def _join_offsets(offsets: list[Offsets]) -> Offsets:
    return offsets_from(np.concatenate(list(map(np.diff, offsets))))


def _common_layout(outlines: Sequence[PieceSummary]) -> Any:
    if (first := outlines[0].layout) is None:
        return None
    largest = max(outlines, key=lambda outline: outline.offsets[-1]).layout
    shared = {"spaces": any(outline.layout.spaces for outline in outlines), "common_values": largest.common_values}
    layout = replace(first, **shared)
    for outline in outlines:
        if replace(outline.layout, **shared) != layout:
            raise DataError(
                f"{outline.source}: it has {outline.layout.width} columns ({outline.layout.format}), "
                f"but {outlines[0].source} has {layout.width} ({layout.format})"
            )
    return layout
