"""The ways in which tools count offsets, and which of them a record's spans fit."""

import re
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from gmcrf._kernels import tokenising
from gmcrf.data.arrays import Offsets, offsets_from
from gmcrf.data.tokenizers import Tokenizer
from gmcrf.labels.marks import Mark

Ranges: TypeAlias = list[tuple[int, int]]

_UNEVEN = re.compile("[\U00010000-\U0010ffff]|\r\n")
_SPACES = re.compile(r"\s|\\[nr]")  # Label Studio records a line break as a backslash and a letter


class Counting(NamedTuple):
    name: str
    astral: int = 1  # the length of a character beyond U+FFFF, such as most emoji
    crlf: int = 2

    def positions(self, text: str) -> Offsets:
        """This counting's offset for each of Python's, from 0 to len(text)."""
        codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
        widths = np.where(codes > 0xFFFF, self.astral, 1)
        widths[1:][(codes[:-1] == ord("\r")) & (codes[1:] == ord("\n"))] = self.crlf - 1
        return offsets_from(widths)

    def read(self, text: str, marks: Sequence[Mark]) -> Ranges:
        """Where the marks lie in Python's offsets. -1 is outside the text or within a character."""
        positions = self.positions(text)
        given = np.array([min(max(offset, -1), 2 * len(text) + 1) for mark in marks for offset in mark[:2]])
        characters = np.searchsorted(positions, given, side="right") - 1
        offsets = np.where(positions[characters] == given, characters, -1).tolist()
        return list(zip(offsets[::2], offsets[1::2]))


CHARACTERS = Counting("characters")
UTF16 = Counting("UTF-16 units", astral=2)
COUNTINGS = (
    CHARACTERS,
    UTF16,
    Counting("characters with CR LF as one", crlf=1),
    Counting("UTF-16 units with CR LF as one", astral=2, crlf=1),
)


class Fit(NamedTuple):
    """How well one reading of a record's offsets suits its text. Earlier fields weigh more."""

    quotes: int  # recorded texts that match
    edges: int  # span edges on token edges, once spaces are trimmed
    spans: int  # spans within the text
    bare_edges: int  # span edges on token edges as they stand


def is_uneven(text: str) -> bool:
    """Whether the countings differ on this text."""
    return "\r\n" in text if text.isascii() else _UNEVEN.search(text) is not None


def plausible(text: str, marks: Sequence[Mark], witnesses: Sequence[Mark] = ()) -> dict[Counting, Ranges]:
    """The countings that the record leaves open, each with the marks' ranges; none if there is nothing to decide.

    `witnesses` are further quotes that were counted as the marks were.
    """
    if not marks or not is_uneven(text) or any(mark.exact for mark in marks):
        return {}
    tokens = Tokenizer().split([text])
    starts, ends = set(tokens.starts.tolist()), set(tokens.ends.tolist())
    evidence = [*marks, *witnesses]
    readings, fits = {}, {}
    for counting in COUNTINGS:
        ranges = counting.read(text, evidence)
        readings[counting] = ranges[: len(marks)]
        inside = [(start, end) for start, end in readings[counting] if 0 <= start < end]
        fits[counting] = Fit(
            sum(quotes(mark, text, *bounds) for mark, bounds in zip(evidence, ranges)),
            sum((start in starts) + (end in ends) for start, end in (trim(text, *bounds) for bounds in inside)),
            len(inside),
            sum((start in starts) + (end in ends) for start, end in inside),
        )
    best = max(fits.values())
    # Where even the best reading cuts a token, a lead of one edge may be chance.
    least = best._replace(edges=best.edges - 1, bare_edges=0) if best.edges < 2 * len(marks) else best
    return {counting: readings[counting] for counting, fit in fits.items() if fit >= least and fit.spans >= best.spans}


def quotes(mark: Mark, text: str, start: int, end: int) -> bool:
    """Whether text[start:end] is what was recorded with the mark, but for spaces."""
    if mark.quote is None or not 0 <= start < end <= len(text):
        return False
    return mark.quote == text[start:end] or _SPACES.sub("", mark.quote) == _SPACES.sub("", text[start:end])


def trim(text: str, start: int, end: int) -> tuple[int, int]:
    """Without what the tokeniser takes for space at either end."""
    starts, ends, _ = tokenising.split([text[start:end]], False)
    return (start + int(starts[0]), start + int(ends[-1])) if len(starts) else (end, end)
