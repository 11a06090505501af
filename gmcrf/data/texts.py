"""Raw texts as packed sequences of tokens."""

import copy
import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gmcrf._kernels import packing, tokenising
from gmcrf.data.arrays import Array, Offsets, offsets_from
from gmcrf.data.sequences import Column, Sequences
from gmcrf.data.tokenizers import Tokens, place_of
from gmcrf.errors import DataError

NONE, SPACE, LINE, PARAGRAPH = range(4)  # what stands before a token
LONGEST = 20_000  # a sequence of more tokens is labelled in overlapping windows, to bound memory

ABBREVIATIONS = {"Mr", "Mrs", "Ms", "Dr", "Prof", "St", "Mt", "Jr", "Sr", "Gen", "Gov", "Sen", "Rep", "Co", "Inc", "No"}


class Texts(Sequences):
    """One sequence per text, until `cut` divides them further."""

    def __init__(self, texts: list[str], located: Tokens) -> None:
        self.texts, self.located = texts, located
        self.offsets = self.sentences = located.offsets
        self.size, self.first = len(located.starts), 0
        types, codes, self.gaps = tokenising.words(texts, located.starts, located.ends, located.offsets)
        self._words, self._objects = Column(types, codes), located.objects
        self._numbers: range | Array = range(self.size)  # of its tokens in `located`

    @property
    def tokens(self) -> list[Any]:  # type: ignore[override]
        if self._objects is None:
            self._objects = self._words.values()
        return self._objects

    def column(self, key: int | str) -> Column:
        if self.located.objects is not None:
            return Column(*packing.field(self.tokens, key, self.place))
        if key != 0:
            raise DataError(
                f"the model reads column {key!r}, but raw text has only words; train on the words alone "
                "(name their column with --inputs), or give tokens as (start, end, columns)"
            )
        return self._words

    def part(self, begin: int, end: int) -> Self:
        part, tokens = self._narrow(begin, end)
        part._numbers = self._numbers[tokens]
        part._words, part.gaps = Column(self._words.types, self._words.codes[tokens]), self.gaps[tokens]
        part._objects = None if self._objects is None else self._objects[tokens]
        return part

    def excerpt(self, tokens: Array) -> Self:
        """These tokens of one sequence, in rising order, as a sequence of their own."""
        excerpt = copy.copy(self)
        excerpt.runs = None
        excerpt.size, excerpt.first = len(tokens), int(self.offsets.searchsorted(tokens[0], side="right")) - 1
        excerpt.offsets = excerpt.sentences = offsets_from([len(tokens)])
        if self.documents is not None:
            _, lengths = np.unique(self.sentences.searchsorted(tokens, side="right"), return_counts=True)
            excerpt.sentences, excerpt.documents = offsets_from(lengths), offsets_from([len(lengths)])
        excerpt._numbers = tokens
        excerpt._words, excerpt.gaps = Column(self._words.types, self._words.codes[tokens]), self.gaps[tokens]
        excerpt._objects = None if self._objects is None else [self._objects[t] for t in tokens.tolist()]
        return excerpt

    def take(self, sequences: Array) -> "Texts":
        """These texts, of a batch that has not been cut."""
        offsets, located = offsets_from(np.diff(self.offsets)[sequences]), self.located
        tokens = np.arange(offsets[-1]) + np.repeat(self.offsets[sequences] - offsets[:-1], np.diff(offsets))
        objects = None if located.objects is None else [located.objects[t] for t in tokens.tolist()]
        chosen = located._replace(
            starts=located.starts[tokens], ends=located.ends[tokens], offsets=offsets, objects=objects
        )
        return Texts([self.texts[i] for i in sequences.tolist()], chosen)

    def place(self, token: int) -> str:
        token = self._numbers[token]
        number = int(np.searchsorted(self.located.offsets, token, side="right")) - 1
        return f"{place_of(self.texts[number], number)}, offset {self.located.starts[token]}"

    def cut(self, sentences: bool, documents: bool, known: Array | None = None) -> Self:
        """With `sentences`, divide every text into sentences, unless it brought its own tokens.

        With `documents`, the sentences of a text still make one sequence. `known` overrules the guesses: it is 1 for
        a token that begins a sentence, -1 for one that does not, and otherwise 0.
        """
        if not sentences:
            return self
        unsplit = np.array([getattr(text, "tokens", None) is None for text in self.texts], bool)
        begins = self._begins_sentence() & unsplit.repeat(np.diff(self.offsets))
        breaks = np.flatnonzero(begins if known is None else np.where(known, known > 0, begins))
        self.offsets, self.sentences = np.unique(self.offsets), np.union1d(self.offsets, breaks)
        if documents:
            self.documents = self.sentences.searchsorted(self.offsets).astype(np.int64)
        else:
            # A long text is divided, so that no block has far to look for its context.
            limits = self.sentences.searchsorted(_long_text_seams(self.offsets))
            self.runs = np.union1d(self.sentences.searchsorted(self.offsets), limits)
            self.offsets = self.sentences
        return self

    def seams(self) -> list[int]:
        """The tokens at which to divide long sequences into even windows."""
        return _long_text_seams(self.offsets)

    def _begins_sentence(self) -> Array:
        """Whether each token surely begins a sentence: it follows an empty line, or the end of a sentence."""
        types, codes = self._words
        stop, wide_stop, closer, lower, abbreviation = np.array(list(map(_traits, types)), bool).reshape(-1, 5)[codes].T
        stop[1:] &= ~abbreviation[:-1]
        closing = closer[1:] & (self.gaps[1:] == NONE)  # quotes and brackets after a stop belong to its sentence
        stop[1:] |= stop[:-1] & closing
        begins = self.gaps == PARAGRAPH
        begins[1:] |= (wide_stop[:-1] | stop[:-1] & (self.gaps[1:] > NONE)) & ~closing & ~lower[1:]
        return begins


def _long_text_seams(offsets: Offsets) -> list[int]:
    if offsets[-1] <= LONGEST:
        return []
    seams = []
    for i in np.flatnonzero(np.diff(offsets) > LONGEST):
        begin, end = offsets[i : i + 2].tolist()
        count = math.ceil((end - begin) / LONGEST)
        seams += [begin + (end - begin) * k // count for k in range(1, count)]
    return seams


def _traits(word: str) -> tuple[bool, ...]:
    is_abbreviation = word in ABBREVIATIONS or (len(word) == 1 and word.isupper())
    return word in ".!?", word in "。！？", word in "\"')]»”’」』）", word[0].islower(), is_abbreviation


@dataclass(frozen=True)
class Spacing:
    """The column of what stands before each token. Tokens that come without a text have spaces between."""

    name = "spacing"

    def column(self, batch: Sequences) -> Column:
        if isinstance(batch, Texts):
            return Column(tokenising.GAPS, batch.gaps)
        gaps = np.full(batch.size + 1, SPACE, np.int32)
        gaps[batch.sentences] = PARAGRAPH
        return Column(tokenising.GAPS, gaps[:-1])
