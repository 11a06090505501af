"""Spans checked against their texts: repaired where there is one way to, and always with a warning."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from gmcrf.data.tokenizers import Tokenizer, place_of
from gmcrf.errors import DataError
from gmcrf.io.annotations.counting import CHARACTERS, COUNTINGS, Counting, Ranges, plausible, quotes, trim
from gmcrf.io.annotations.notices import Notices, describe_cases
from gmcrf.io.columns.layout import count_of
from gmcrf.labels.marks import Exact, Mark, PartialSpans, Triple, marks_of

CONVINCING = 3  # a counting that this many records rule out is no longer a rival in the others
LEAST_SPANS = 10  # by which to judge what offsets count


class GoldSpans(NamedTuple):
    """One text's spans, with what is known of how they were counted."""

    marks: list[Mark]
    usual: Counting = CHARACTERS
    witnesses: Sequence[Mark] = ()
    rejected: list[Mark] | None = None  # a list if the spans are yes-or-no answers, which leave the rest unknown

    @property
    def all_marks(self) -> list[Mark]:
        return self.marks + self.rejected if self.rejected else self.marks


def checked_spans(texts: Sequence[str], spans: Iterable[Any]) -> list[list[Triple]]:
    """Each text's spans as sorted (start, end, label), in Python's offsets. Checking them again changes nothing.

    A span is a triple, or a dict or object with `start`, `end`, `label` and perhaps `text`. A text's spans may
    be wrapped as spaCy's {"entities": [...]}.
    """
    if not isinstance(spans, Iterable):
        raise DataError(f"expected a list of spans for each text, not {spans!r:.60}")
    spans = list(spans)
    if len(texts) != len(spans):
        raise DataError(f"there are {count_of(len(texts), 'text')}, but spans for {len(spans)}")
    golds = [_gold(marks, place_of(text, i)) for i, (text, marks) in enumerate(zip(texts, spans))]
    notices = Notices()
    checked = repair_spans(texts, golds, notices)
    notices.warn()
    return checked


def _gold(spans: Any, place: str) -> GoldSpans:
    rejected = marks_of(spans.rejected, place) if isinstance(spans, PartialSpans) else None
    return GoldSpans(marks_of(spans, place), rejected=rejected)


def repair_spans(texts: Sequence[str], golds: Sequence[GoldSpans], notices: Notices) -> list[list[Triple]]:
    _check_not_of_tokens(texts, golds)
    readings = [plausible(text, gold.all_marks, gold.witnesses) for text, gold in zip(texts, golds)]
    ruled_out = Counter(
        counting for reading in readings if reading for counting in COUNTINGS if counting not in reading
    )
    faults: list[str] = []
    checked = []
    for i, (text, gold, reading) in enumerate(zip(texts, golds, readings)):
        if not reading and gold.rejected is None and (spans := _sound_spans(text, gold.marks)) is not None:
            checked.append(spans)
            continue
        repair = _Repair(text, place_of(text, i), notices, faults)
        ranges = repair.recount(gold, reading, ruled_out) if reading else [mark[:2] for mark in gold.all_marks]
        spans = repair.spans(gold.marks, ranges[: len(gold.marks)])
        if gold.rejected is not None:
            spans = PartialSpans(spans, repair.spans(gold.rejected, ranges[len(gold.marks) :]))
        checked.append(spans)
    if faults:
        raise DataError(describe_cases("spans do not fit their text", faults))
    return checked


def _check_not_of_tokens(texts: Sequence[str], golds: Sequence[GoldSpans]) -> None:
    """Refuse offsets that all could count tokens, and as characters would mostly cut words."""
    spans, cutting = 0, 0
    for text, gold in zip(texts, golds):
        tokens = len(re.findall(r"\w+|\S", text)) if gold.marks else 0
        for start, end, _, quote, exact in gold.marks:
            if exact or end > tokens or quote is not None:
                return
            spans += 1
            cutting += any(0 < edge < len(text) and text[edge - 1 : edge + 1].isalnum() for edge in (start, end))
    if spans >= LEAST_SPANS and 2 * cutting > spans:
        raise DataError(
            f"{place_of(texts[0], 0)} and on: the spans' offsets count tokens, but must count characters; "
            "convert them, or give lists of tokens with a tag for each"
        )


def _sound_spans(text: str, marks: list[Mark]) -> list[Triple] | None:
    """The spans if they plainly need no repair, as nearly all do. This is much quicker than `_Repair`."""
    spans: set[Triple] = set()
    for start, end, label, quote, _ in marks:
        if not 0 <= start < end <= len(text) or (quote is not None and quote != text[start:end]):
            return None
        edges = text[start] + text[end - 1]
        if " " in edges or not edges.isprintable():
            return None
        spans.add(Exact((start, end, label)))
    return sorted(spans) if len(spans) == len(marks) else None


class _Repair(NamedTuple):
    """The steps for one text."""

    text: str
    place: str
    notices: Notices
    faults: list[str]

    def recount(self, gold: GoldSpans, readings: dict[Counting, Ranges], ruled_out: Counter[Counting]) -> Ranges:
        """A tie goes to the counting that suits the other records best, and then to the tool's own."""
        chosen = min(readings, key=lambda other: (ruled_out[other], other.astral != gold.usual.astral))
        ranges = readings[chosen]
        name = next(counting.name for counting in readings if readings[counting] == ranges)
        rivals = [other for other in readings if ruled_out[chosen] or ruled_out[other] < CONVINCING]
        for k, (mark, bounds) in enumerate(zip(gold.all_marks, ranges)):
            if min(bounds) < 0:
                continue
            if bounds != mark[:2] and ranges != readings.get(gold.usual):  # the tool's own way needs no repair
                self._note(f"offsets that counted {name} were converted", mark, f"to {bounds}")
            differing = [other for other in rivals if self._words(readings[other][k]) not in ("", self._words(bounds))]
            if differing and not quotes(mark, self.text, *bounds):
                self._note(
                    "offsets fit two ways of counting; record each span's text to settle it",
                    mark,
                    f"was read in {name} as {self._words(bounds)!r:.40}, "
                    f"but is {self._words(readings[differing[0]][k])!r:.40} in {differing[0].name}",
                )
        return ranges

    def spans(self, marks: list[Mark], ranges: Ranges) -> list[Triple]:
        triples: set[Triple] = set()
        for mark, (start, end) in zip(marks, self._moved_to_quotes(marks, ranges)):
            if not 0 <= start < end <= len(self.text):
                self.faults.append(f"{self.place}: {mark[:3]} {self._fault(mark)}")
                continue
            span = Exact((*trim(self.text, start, end), mark.label))
            if span[0] == span[1]:
                self._note("spans of nothing but spaces were dropped", mark)
                continue
            if span[:2] != (start, end):
                self._note("spans with outer spaces were trimmed", mark, f"to {span[:2]}")
            if span in triples:
                self._note("repeated spans were dropped", mark)
            triples.add(span)
        return sorted(triples)

    def _moved_to_quotes(self, marks: list[Mark], ranges: Ranges) -> Ranges:
        """The ranges, where each that misses its recorded text is moved to it, if the text has it just once."""
        misplaced = {
            k: mark.quote.strip()
            for k, mark in enumerate(marks)
            if mark.quote and not quotes(mark, self.text, *ranges[k])
        }
        if not misplaced:
            return ranges
        occurrences, ranges = _occurrences(self.text, set(misplaced.values())), list(ranges)
        for k, quote in misplaced.items():
            mark = marks[k]
            if len(occurrences[quote]) == 1:
                ranges[k] = occurrences[quote][0]
                self._note("spans were moved to the only place that has their recorded text", mark, f"to {ranges[k]}")
            else:
                detail = f"is {self._words(ranges[k])!r:.40}, not {mark.quote!r:.40}"
                self._note("spans differ from their recorded text, and their offsets were trusted", mark, detail)
        return ranges

    def _fault(self, mark: Mark) -> str:
        if mark.start >= mark.end:
            return "is empty" if mark.start == mark.end else "ends before it starts"
        if mark.start < 0 or mark.end > len(self.text):
            return f"runs past the text, which has {count_of(len(self.text), 'character')}"
        return "is not counted as the text's other spans are"

    def _words(self, bounds: tuple[int, int]) -> str:
        return self.text[bounds[0] : bounds[1]].strip() if min(bounds) >= 0 else ""

    def _note(self, kind: str, mark: Mark, detail: str = "") -> None:
        self.notices.add(kind, self.place, f"{mark[:3]} {detail}".rstrip())


def _occurrences(text: str, phrases: set[str]) -> dict[str, Ranges]:
    """Where each phrase occurs as whole tokens. One pass over the text serves all the phrases."""
    lengths: dict[str, set[int]] = defaultdict(set)  # by first character
    for phrase in phrases:
        lengths[phrase[:1]].add(len(phrase))
    tokens = Tokenizer().split([text])
    ends = set(tokens.ends.tolist())
    occurrences: dict[str, Ranges] = {phrase: [] for phrase in phrases}
    for start in tokens.starts.tolist():
        for length in lengths.get(text[start], ()):
            end = start + length
            if end in ends and text[start:end] in phrases:
                occurrences[text[start:end]].append((start, end))
    return occurrences
