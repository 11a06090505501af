"""Spans checked against their texts: repaired where there is one way to, and always with a warning."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from gmcrf.errors import DataError
from gmcrf.formats.counting import CHARACTERS, COUNTINGS, Counting, Ranges, plausible, quotes, trimmed
from gmcrf.formats.layout import counted
from gmcrf.formats.marks import Exact, Mark, Triple, marks_of
from gmcrf.formats.notices import Notices, listed
from gmcrf.graph.tokenizers import is_whole, place_of

CONVINCING = 3  # a counting that this many records rule out is no longer a rival in the others


class Gold(NamedTuple):
    """One text's spans, with what is known of how they were counted."""

    marks: list[Mark]
    usual: Counting = CHARACTERS
    witnesses: Sequence[Mark] = ()


def checked_spans(texts: Sequence[str], spans: Iterable[Any]) -> list[list[Triple]]:
    """Each text's spans as sorted (start, end, label), in Python's offsets. Checking them again changes nothing.

    A span is a triple, or a dict or object with `start`, `end`, `label` and perhaps `text`. A text's spans may
    be wrapped as spaCy's {"entities": [...]}.
    """
    if not isinstance(spans, Iterable):
        raise DataError(f"expected a list of spans for each text, not {spans!r:.60}")
    spans = list(spans)
    if len(texts) != len(spans):
        raise DataError(f"there are {counted(len(texts), 'text')}, but spans for {len(spans)}")
    golds = [Gold(marks_of(own, place_of(text, i))) for i, (text, own) in enumerate(zip(texts, spans))]
    notices = Notices()
    checked = repaired(texts, golds, notices)
    notices.warn()
    return checked


def repaired(texts: Sequence[str], golds: Sequence[Gold], notices: Notices) -> list[list[Triple]]:
    readings = [plausible(text, gold.marks, gold.witnesses) for text, gold in zip(texts, golds)]
    ruled_out = Counter(counting for own in readings if own for counting in COUNTINGS if counting not in own)
    faults: list[str] = []
    checked = []
    for i, (text, gold, own) in enumerate(zip(texts, golds, readings)):
        repair = _Repair(text, place_of(text, i), notices, faults)
        ranges = repair.recounted(gold, own, ruled_out) if own else [mark[:2] for mark in gold.marks]
        checked.append(repair.spans(gold.marks, ranges))
    if faults:
        raise DataError(listed("spans do not fit their text", faults))
    return checked


class _Repair(NamedTuple):
    """The steps for one text."""

    text: str
    place: str
    notices: Notices
    faults: list[str]

    def recounted(self, gold: Gold, readings: dict[Counting, Ranges], ruled_out: Counter[Counting]) -> Ranges:
        """A tie goes to the counting that suits the other records best, and then to the tool's own."""
        chosen = min(readings, key=lambda other: (ruled_out[other], other.astral != gold.usual.astral))
        ranges = readings[chosen]
        name = next(counting.name for counting in readings if readings[counting] == ranges)
        rivals = [other for other in readings if ruled_out[chosen] or ruled_out[other] < CONVINCING]
        for k, (mark, own) in enumerate(zip(gold.marks, ranges)):
            if min(own) < 0:
                continue
            if own != mark[:2] and ranges != readings.get(gold.usual):  # the tool's own way needs no repair
                self._note(f"offsets that counted {name} were converted", mark, f"to {own}")
            differing = [other for other in rivals if self._words(readings[other][k]) not in ("", self._words(own))]
            if differing and not quotes(mark, self.text, *own):
                self._note(
                    "offsets fit two ways of counting; record each span's text to settle it",
                    mark,
                    f"was read in {name} as {self._words(own)!r:.40}, "
                    f"but is {self._words(readings[differing[0]][k])!r:.40} in {differing[0].name}",
                )
        return ranges

    def spans(self, marks: list[Mark], ranges: Ranges) -> list[Triple]:
        found: set[Triple] = set()
        for mark, own in zip(marks, ranges):
            start, end = self._as_quoted(mark, *own)
            if not 0 <= start < end <= len(self.text):
                self.faults.append(f"{self.place}: {mark[:3]} {self._fault(mark)}")
                continue
            span = Exact((*trimmed(self.text, start, end), mark.label))
            if span[0] == span[1]:
                self._note("spans of nothing but spaces were dropped", mark)
                continue
            if span[:2] != (start, end):
                self._note("spans with outer spaces were trimmed", mark, f"to {span[:2]}")
            if span in found:
                self._note("repeated spans were dropped", mark)
            found.add(span)
        return sorted(found)

    def _as_quoted(self, mark: Mark, start: int, end: int) -> tuple[int, int]:
        if not mark.quote or quotes(mark, self.text, start, end):
            return start, end
        if 0 <= (at := self.text.find(mark.quote)) == self.text.rfind(mark.quote) and is_whole(
            self.text, at, mark.quote
        ):
            start, end = at, at + len(mark.quote)
            self._note("spans were moved to the only place that has their recorded text", mark, f"to {start, end}")
        else:
            detail = f"is {self._words((start, end))!r:.40}, not {mark.quote!r:.40}"
            self._note("spans differ from their recorded text, and their offsets were trusted", mark, detail)
        return start, end

    def _fault(self, mark: Mark) -> str:
        if mark.start >= mark.end:
            return "is empty" if mark.start == mark.end else "ends before it starts"
        if mark.start < 0 or mark.end > len(self.text):
            return f"runs past the text, which has {counted(len(self.text), 'character')}"
        return "is not counted as the text's other spans are"

    def _words(self, own: tuple[int, int]) -> str:
        return self.text[own[0] : own[1]].strip() if min(own) >= 0 else ""

    def _note(self, kind: str, mark: Mark, detail: str = "") -> None:
        self.notices.add(kind, self.place, f"{mark[:3]} {detail}".rstrip())
