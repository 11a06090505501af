"""A pretrained tokeniser's pieces of words. It needs the library `tokenizers`, but not torch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from gmcrf.checks import require_extra
from gmcrf.data.arrays import Array, Offsets, offsets_from

if TYPE_CHECKING:
    from tokenizers import Tokenizer

MOST_PIECES = 24  # of a word; the rest of a longer one is not read
MOST_CHARACTERS = 400


@dataclass(eq=False, repr=False)
class WordPieces:
    """Divides each word on its own, so its pieces do not depend on its neighbours or on the spaces around it."""

    description: str  # the tokeniser, as the JSON of `tokenizers`
    unknown: int  # the piece of a word that has no other

    @cached_property
    def _tokenizer(self) -> "Tokenizer":
        require_extra("transformers", "a pretrained model", "tokenizers")
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_str(self.description)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # a user's word "[SEP]" stays a word
        return tokenizer

    def split(self, words: Sequence[str]) -> tuple[Array, Offsets]:
        """The ids of the words' pieces end to end, and each word's share of them, which is never empty."""
        pieces = list(map(self._split, words))
        return np.fromiter(chain.from_iterable(pieces), np.int64), offsets_from(map(len, pieces))

    def _split(self, word: str) -> list[int]:
        """A word of a headline, such as JAPAN, is read in the case that the encoder knows best."""
        spellings = (word, word.title(), word.lower()) if word.isupper() else (word,)
        return min(map(self._encode, spellings), key=len)

    def _encode(self, word: str) -> list[int]:
        text = word[:MOST_CHARACTERS].encode(errors="replace").decode()  # without lone surrogates
        ids = self._tokenizer.encode([text], is_pretokenized=True, add_special_tokens=False).ids
        return ids[:MOST_PIECES] or [self.unknown]

    def spell(self, ids: Iterable[int]) -> list[str]:
        return [self._tokenizer.id_to_token(number) or "" for number in ids]

    @cached_property
    def frame(self) -> tuple[list[int], list[int]]:
        """The pieces that open and close a text, such as [CLS] and [SEP]."""
        encoding = self._tokenizer.encode("a")
        inner = [place for place, sequence in enumerate(encoding.sequence_ids) if sequence is not None]
        return encoding.ids[: inner[0]], encoding.ids[inner[-1] + 1 :]

    def __getstate__(self) -> dict[str, Any]:
        return {"description": self.description, "unknown": self.unknown}
