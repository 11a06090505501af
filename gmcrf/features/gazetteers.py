"""Lists of names, matched against runs of tokens."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gmcrf.data.sequences import Column, Sequences
from gmcrf.errors import DataError
from gmcrf.features.fields import Field, word
from gmcrf.io.files import read_text

_PIECE = re.compile(r"[^\W\u3040-\u9fff]+|\S")
_TAGS = ["O", "S", "B", "I", "E"]
_END = ""  # the key, in a node of the trie, that says an entry ends there


def gazetteer(
    entries: Iterable[str | Iterable[str]] | str | os.PathLike[str],
    name: str = "gazetteer",
    *,
    field: Field = word,
    ignore_case: bool = False,
    encoding: str = "utf-8",
) -> Field:
    """Make a field that tags the longest matches of the entries B, I, E or S (single), and other tokens O.

    Args:
        entries: Strings or lists of tokens, or the path of a file with one entry on each line.
        name: What the features are called.
        field: The text that is matched.
        ignore_case: Whether to match in any case.
        encoding: That of the file.
    """
    if isinstance(entries, str | os.PathLike):
        entries = _read_entries(entries, encoding)
    texts = sorted({entry if isinstance(entry, str) else " ".join(entry) for entry in entries})
    source = Gazetteer(name, texts, replace(field, offset=0, member=-1), ignore_case)
    return Field(source, offset=field.offset, member=field.member)


def _read_entries(path: str | os.PathLike[str], encoding: str) -> list[str]:
    lines = [line.strip() for line in read_text(path, encoding).split("\n")]
    if not any(lines):
        raise DataError(f"{os.fspath(path)}: the file has no entries")
    for number, line in enumerate(lines, 1):
        if "\t" in line:
            raise DataError(
                f"{os.fspath(path)}, line {number}: it has several columns, but a gazetteer has one name on each line; "
                "for names of several types, make a gazetteer of each"
            )
    return list(filter(None, lines))


@dataclass(eq=False, repr=False)
class Gazetteer:
    """A trie of entries. They and tokens are cut into the same pieces, so `U.S.` matches however it was split."""

    name: str
    entries: list[str]
    field: Field
    ignore_case: bool

    def _pieces(self, text: str) -> list[str]:
        return _PIECE.findall(text.casefold() if self.ignore_case else text)

    @cached_property
    def _trie(self) -> dict[str, Any]:
        root: dict[str, Any] = {}
        for entry in self.entries:
            node = root
            for piece in self._pieces(entry):
                node = node.setdefault(piece, {})
            node[_END] = True
        return root

    def matches(self, batch: Sequences) -> Iterator[tuple[int, int]]:
        """The (start, end) of each run of tokens that is an entry, in order."""
        types, codes = self.field.distinct(batch)
        pieces = [self._pieces(text or "") or [" "] for text in types]
        opens = np.array([first in self._trie for first, *_ in pieces], bool)
        starts = np.flatnonzero(opens[codes])
        limits = batch.offsets[np.searchsorted(batch.offsets, starts, side="right")]
        tokens = [pieces[code] for code in codes.tolist()]
        for start, limit in zip(starts.tolist(), limits.tolist()):
            yield from self._entries_from(tokens, start, limit)

    def column(self, batch: Sequences) -> Column:
        tags = np.zeros(batch.size, np.int32)
        free = 0
        for start, end in dict(self.matches(batch)).items():  # the longest from each start
            if start >= free:
                tags[start:end], free = 1 if end == start + 1 else [2, *[3] * (end - start - 2), 4], end
        return Column(_TAGS, tags)

    def _entries_from(self, tokens: list[list[str]], start: int, limit: int) -> Iterator[tuple[int, int]]:
        node: Any = self._trie
        for t in range(start, limit):
            for piece in tokens[t]:
                if (node := node.get(piece)) is None:
                    return
            if _END in node:
                yield start, t + 1
