"""What an emitter reads of the tokens: packed arrays for a block, and padded tensors for some of its sentences."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch

from gmcrf.data.arrays import Array, Offsets, offsets_from, ranges
from gmcrf.data.sequences import Column, Sequences
from gmcrf.errors import DataError
from gmcrf.features.fields import Conjunction, Field, Given, Numeric

PADDING, UNKNOWN, RESERVED = 0, 1, 2  # ids; a vocabulary's own begin at RESERVED
FORGETTING = 2.0  # in training, a value seen n times passes for unknown with probability this / (this + n)
LONGEST_WORD = 40  # characters; the middle of a longer word is not read
MOST_PADDING, MOST_PADDED = 160, 8192  # tokens, in one call of a network


@dataclass(frozen=True)
class Zeroed:
    """A transform that makes every digit 0."""

    def apply(self, word: str) -> str:
        return re.sub(r"\d", "0", word)

    def __str__(self) -> str:
        return "zeroed()"


@dataclass(frozen=True)
class Spelling:
    """The characters of a field."""

    field: Field


class Letters(NamedTuple):
    """The distinct words of some sentences, spelt end to end."""

    windows: torch.Tensor  # (characters, 3): each one's id between its neighbours', or PADDING at a word's edge
    starts: torch.Tensor  # (words,)
    words: torch.Tensor  # (batch, length): which word each token is


Input = Field | Conjunction | Numeric | Given | Spelling | None  # None is the tokens themselves


class Packed(Protocol):
    def padded(self, tokens: Array, mask: Array, training: bool, device: torch.device) -> Any:
        """The values of the (batch, length) `tokens`, of which only those under the mask are real."""

    def arrays(self) -> tuple[Array, ...]:
        """What tells these inputs from others, for a checkpoint."""


class Ids:
    rarity: Array  # of each id in the training corpus; see `share_rarity`

    def __init__(self, ids: Array) -> None:
        self.ids = ids

    def padded(self, tokens: Array, mask: Array, training: bool, device: torch.device) -> torch.Tensor:
        ids = self.ids[tokens]
        if training:  # or else the embedding of unknown values would never be learnt
            ids[torch.rand(ids.shape).numpy() < self.rarity[ids]] = UNKNOWN
        return torch.as_tensor(ids * mask, device=device)

    def arrays(self) -> tuple[Array, ...]:
        return (self.ids,)


def share_rarity(blocks: Sequence[Packed]) -> None:
    """Count one input's ids over all the blocks of a corpus, and tell each block how often to forget them."""
    if counted := [block for block in blocks if isinstance(block, Ids)]:
        counts = np.bincount(np.concatenate([block.ids for block in counted]))
        rarity = (FORGETTING / (FORGETTING + counts)).astype(np.float32)
        for block in counted:
            block.rarity = rarity


class Rows:
    def __init__(self, matrix: Array, rows: Array) -> None:
        self._matrix, self._rows = np.concatenate([matrix, np.zeros((1, matrix.shape[1]), np.float32)]), rows

    def padded(self, tokens: Array, mask: Array, training: bool, device: torch.device) -> torch.Tensor:
        return torch.as_tensor(self._matrix[np.where(mask, self._rows[tokens], -1)], device=device)

    def arrays(self) -> tuple[Array, ...]:
        return self._matrix, self._rows


class Spelt:
    def __init__(self, column: Column, numbers: Mapping[str, int]) -> None:
        words = list(map(shorten, column.types))
        self._offsets, self._codes = offsets_from(map(len, words)), column.codes
        ids = np.array([numbers.get(letter, UNKNOWN) for letter in "".join(words)], np.int64)
        self._windows = np.stack([np.roll(ids, 1), ids, np.roll(ids, -1)], axis=1)
        spelt = np.flatnonzero(np.diff(self._offsets))
        self._windows[self._offsets[spelt], 0] = self._windows[self._offsets[spelt + 1] - 1, 2] = PADDING

    def padded(self, tokens: Array, mask: Array, training: bool, device: torch.device) -> Letters:
        used, words = np.unique(self._codes[tokens], return_inverse=True)
        lengths = self._offsets[used + 1] - self._offsets[used]
        arrays = (
            self._windows[ranges(self._offsets[used], lengths)],
            offsets_from(lengths)[:-1],
            words.reshape(tokens.shape),
        )
        return Letters(*(torch.as_tensor(array, device=device) for array in arrays))

    def arrays(self) -> tuple[Array, ...]:
        return self._windows, self._offsets, self._codes


class Raw:
    def __init__(self, tokens: list[Any]) -> None:
        self._tokens = tokens

    def padded(self, tokens: Array, mask: Array, training: bool, device: torch.device) -> list[list[Any]]:
        return [self._tokens[first : first + n] for first, n in zip(tokens[:, 0].tolist(), mask.sum(axis=1).tolist())]

    def arrays(self) -> tuple[Array, ...]:
        return ()  # an object's repr may differ from run to run


def check_input(source: Any) -> Input:
    """Return what an emitter can read, and refuse anything else."""
    if isinstance(source, Given) and source == Given():
        return source
    if not isinstance(source, Field | Conjunction | Numeric):
        raise TypeError(
            f"an emitter reads fields, their conjunctions, numbers or vectors, or `given`, not {source!r:.40}"
        )
    for field in (source.field,) if isinstance(source, Numeric) else source.reads:
        if field.mention or field.absolute or field.member not in (0, -1):
            raise ValueError(f"an emitter cannot read {field!r}; it reads at a token, or at an offset from it")
    return source


def vocabulary_of(source: Input, batch: Sequences, most: int | None) -> list[str] | int:
    """The `most` values that get ids, the commonest first; or the length of the vectors."""
    counts: Counter[str] = Counter()
    if isinstance(source, Spelling):
        for word in source.field.distinct(batch).types:
            counts.update(shorten(word))
        # Letters that occur once teach what an unknown one is.
        return [letter for letter, count in counts.most_common() if count > 1][:most]
    if isinstance(source, Field | Conjunction):
        types, codes = _column(source, batch)
        for value, count in zip(types, np.bincount(codes, minlength=len(types)).tolist()):
            counts[value] += count
        return [value for value, _ in counts.most_common() if value is not None][:most]
    if isinstance(source, Numeric):
        return 1 if source.vectors is None else source.vectors.matrix.shape[1]
    return 0 if source is None else np.size(batch.first_token())


def pack(source: Input, batch: Sequences, numbers: Any) -> Packed:
    """Pack one input of a block. `numbers` has the ids of the vocabulary, or is the length of the vectors."""
    if isinstance(source, Spelling):
        types, codes = source.field.distinct(batch)
        return Spelt(Column([*types, None], shift(codes, source.field, batch) % (len(types) + 1)), numbers)
    if isinstance(source, Field | Conjunction):
        types, codes = _column(source, batch)
        return Ids(np.array([numbers.get(value, UNKNOWN) for value in types], np.int64)[codes])
    if isinstance(source, Numeric):
        matrix, rows = source.rows(batch)
        return Rows(matrix, shift(rows, source.field, batch))
    return Raw(batch.tokens) if source is None else Rows(_stack(batch, numbers), np.arange(batch.size))


def buckets(sentences: Offsets, may_pad: bool) -> Iterator[tuple[Array, Array]]:
    """(tokens, mask) for groups of sentences that need little padding. Padding repeats a last token."""
    lengths = np.diff(sentences)
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    starts, lengths = sentences[order, None], lengths[order, None]
    while len(lengths):
        longest = int(lengths[0, 0])
        padding = np.cumsum(longest - lengths[: max(MOST_PADDED // longest, 1), 0])
        count, steps = int(padding.searchsorted(MOST_PADDING * may_pad, side="right")), np.arange(longest)
        yield starts[:count] + np.minimum(steps, lengths[:count] - 1), steps < lengths[:count]
        starts, lengths = starts[count:], lengths[count:]


def shorten(word: str | None) -> str:
    """The characters of a word that are read."""
    half = LONGEST_WORD // 2
    return word[:half] + word[half:][-half:] if word else ""


def shift(codes: Array, field: Field, batch: Sequences) -> Array:
    """The codes at the field's offset from each token, and -1 outside its sentence."""
    if not field.offset:
        return codes
    lengths, tokens = np.diff(batch.sentences), np.arange(batch.size) + field.offset
    within = (batch.sentences[:-1].repeat(lengths) <= tokens) & (tokens < batch.sentences[1:].repeat(lengths))
    return np.where(within, codes.take(tokens, mode="clip"), -1)


def _column(source: Field | Conjunction, batch: Sequences) -> Column:
    if isinstance(source, Field) and not source.offset:
        return source.distinct(batch)
    columns = [field.distinct(batch) for field in source.reads]
    moved = np.stack([shift(column.codes, field, batch) for column, field in zip(columns, source.reads)], axis=1)
    rows, codes = np.unique(moved, axis=0, return_inverse=True)
    values = ([None if code < 0 else column.types[code] for column, code in zip(columns, row)] for row in rows.tolist())
    return Column(list(map(ascii, values)), codes.ravel())


def _stack(batch: Sequences, size: int) -> Array:
    matrix = np.empty((batch.size, size), np.float32)
    with np.errstate(over="ignore"):
        for number, token in enumerate(batch.tokens):
            try:
                matrix[number] = np.asarray(token, np.float32).reshape(size)
            except (TypeError, ValueError):
                raise DataError(f"{batch.place(number)}: the token must be a vector of {size} numbers") from None
    if not (is_finite := np.isfinite(matrix).all(axis=1)).all():
        raise DataError(f"{batch.place(int(is_finite.argmin()))}: the token's numbers must be finite")
    return matrix
