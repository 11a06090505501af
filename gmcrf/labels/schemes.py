"""Span schemes: how labels such as B-NP and I-NP spell spans, and which spelling a corpus uses.

Every scheme is read by one rule, conlleval's: neighbours share a span when they have the same type, the
first does not claim to close a span and the second does not claim to open one. Schemes differ only in how
they write. A label is well-formed when it is what its scheme would write for the spans that were read.
Labels may have any `Spelling`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gmcrf.data.arrays import Array, Offsets
from gmcrf.errors import DataError
from gmcrf.labels.spelling import BLANKS, STANDARD, has_background_name, is_tag, spelling_of, standard_tags

# A token's role in its span, as two bits: BEGIN if it opens the span, END if it closes it.
INSIDE, BEGIN, END, SINGLE = range(4)
# Kinds that are no span type. They index the last two rows of a table.
OUTSIDE, UNKNOWN = -1, -2

# Each scheme's letters for the four roles. Where data fits several schemes, the first is taken.
LETTERS = {
    "IO": "IIII",
    "IOB2": "IBIB",
    "IOB1": "IBIB",
    "IOE2": "IIEE",
    "IOE1": "IIEE",
    "IOBES": "IBES",
    "BILOU": "IBLU",
    "BMES": "MBES",
    "IOBS": "IBIS",
    "IOBE": "IBEB",
    "BME": "MBEB",
}
SCHEMES = ("IOB1", "IOB2", "IOE1", "IOE2", "IOBES", "BILOU", "BMES", "IO", "IOBS", "IOBE", "BME")
# These mark a boundary only where two spans of one type meet.
SPARING = ("IOB1", "IOE1")

_ALIASES = {"BIO": "IOB2", "BIOES": "IOBES", "BILUO": "BILOU", "BIOS": "IOBS", "BIOE": "IOBE"}
_CLAIMS = {"O": INSIDE, "I": INSIDE, "M": INSIDE, "B": BEGIN, "E": END, "L": END, "S": SINGLE, "U": SINGLE}


class Spans(NamedTuple):
    """Span i covers tokens `start[i]` up to `end[i]` and has the type `kinds[kind[i]]`. Starts rise."""

    start: Array
    end: Array
    kind: Array
    kinds: list[str]


def scheme_named(name: str) -> str:
    """The name in SCHEMES for a user's spelling of it."""
    scheme = str(name).upper()
    scheme = _ALIASES.get(scheme, scheme)
    if scheme not in SCHEMES:
        raise ValueError(f"unknown span scheme {name!r}: choose from {', '.join(SCHEMES)}")
    return scheme


def misfits(classes: Sequence[Any], scheme: str) -> list[int]:
    """The numbers of the classes that the scheme never writes."""
    tags = spelling_of(classes).standardise(classes)
    return [number for number, tag in enumerate(tags) if not is_tag(tag) or tag[0] not in "O" + LETTERS[scheme]]


def check_labels(classes: Sequence[Any], scheme: str) -> None:
    """Refuse a label that the scheme never writes."""
    if numbers := misfits(classes, scheme):
        raise _misfit(classes[numbers[0]], scheme)


def _misfit(label: Any, scheme: str) -> DataError:
    forms = ", ".join(f"{letter}-TYPE" for letter in sorted(set(LETTERS[scheme])))
    return DataError(f"the label {label!r} does not fit the {scheme} scheme, which has {forms} and O")


def tag_for(scheme: str, role: int, kind: str) -> str:
    """The label that marks this role in a span of this type."""
    letter = LETTERS[scheme][role]
    return f"{letter}-{kind}" if kind else letter


class Tags:
    """A list of labels, taken apart. Each array ends with an extra entry, which code -1 selects.

    `kinds` lists the types in order of appearance; bare letters have the type "". Per label, `kind` indexes
    that list, `letter` is a character code, and `claim` is the role that the letter promises at least.
    """

    def __init__(self, labels: Sequence[str]) -> None:
        labels = standard_tags(labels)
        numbers: dict[str, int] = {}
        kind = [OUTSIDE if label == "O" else numbers.setdefault(label[2:], len(numbers)) for label in labels]
        self.kinds = list(numbers)
        self.kind = np.array([*kind, UNKNOWN], np.int32)
        self.letter = np.array([*(ord(label[0]) for label in labels), 0], np.uint8)
        self.claim = np.array([*(_CLAIMS[label[0]] for label in labels), INSIDE], np.uint8)


class Reading:
    """The lenient reading of packed labels.

    `codes`, `kind` and `letter` have an entry per token. The others have one per gap, gap t lying before token t:
    `edge` between sequences, `vague` beside an unknown label, `alike` between tokens of one type, and `cut`
    where no span goes across. An unknown label passes as alike, so it never makes a neighbour ill-formed.
    """

    def __init__(self, tags: Tags, codes: Array, offsets: Offsets) -> None:
        self.codes = codes = codes.astype(np.intp, copy=False)  # or each lookup would convert them again
        self.kind, self.letter, claim = tags.kind[codes], tags.letter[codes], tags.claim[codes]
        self.edge, self.vague, self.alike = np.zeros((3, len(codes) + 1), bool)
        self.edge[offsets] = True
        within, unknown = ~self.edge[1:-1], self.kind == UNKNOWN
        self.vague[1:-1] = within & (unknown[:-1] | unknown[1:])
        self.alike[1:-1] = within & (self.kind[:-1] == self.kind[1:]) | self.vague[1:-1]
        self.cut = ~self.alike
        self.cut[:-1] |= (claim & BEGIN) > 0
        self.cut[1:] |= (claim & END) > 0

    def roles(self, scheme: str | None = None) -> Array:
        """Each token's role, or the part of it that `scheme` spells out. Meaningless outside spans."""
        cut = (self.cut & self.alike if scheme in SPARING else self.cut).view(np.uint8)
        return cut[:-1] * np.uint8(BEGIN) + cut[1:] * np.uint8(END)

    def ill_formed(self, scheme: str) -> Array:
        """Per token, whether the scheme would have written another letter."""
        proper = np.frombuffer(LETTERS[scheme].encode(), np.uint8).take(self.roles(scheme))
        return (proper != self.letter) & (self.kind >= 0)


def detect(
    classes: Sequence[Any], codes: Array, offsets: Offsets, likely: str | None = None, respelt: bool = False
) -> str | None:
    """The scheme that leaves fewest labels ill-formed, or None for plain tags. It may lack a letter that is a slip.

    A tie goes to a scheme that has all the letters, and then to `likely`. Labels such as SIZE_B may be no span tags
    at all, so any that are not standard, or were not before they were `respelt`, must also behave as span tags do.
    """
    standard = standard_tags(classes)
    if not all(map(is_tag, standard)) or not (letters := {tag[0] for tag in standard} - {"O"}):
        return None
    tags = Tags(standard)
    reading = Reading(tags, codes, offsets)
    complete = [scheme for scheme in LETTERS if letters <= set(LETTERS[scheme])]

    def faults(scheme: str) -> tuple[int, bool, bool]:
        return int(np.count_nonzero(reading.ill_formed(scheme))), scheme not in complete, scheme != likely

    if tags.kinds == [""]:  # bare letters may as well be parts of speech or characters
        scheme = min(complete, key=faults, default=None)
        return scheme if scheme and _bare_letters_spell_spans(set(standard), reading, scheme) else None
    scheme = min(LETTERS, key=faults)
    is_plainly_tagged = complete and not respelt and spelling_of(classes) == STANDARD
    return scheme if is_plainly_tagged or _behave_as_span_tags(reading, scheme) else None


def strays(classes: Sequence[Any], codes: Array) -> list[int]:
    """The classes that are no span tags, if they are so rare among typed tags that they must be slips."""
    tags = spelling_of(classes).standardise(classes)
    odd = [
        number
        for number, (label, tag) in enumerate(zip(classes, tags))
        if not is_tag(tag) or (tag == "O" and not has_background_name(label) and label not in BLANKS)
    ]
    if not odd or sum(is_tag(tag) and len(tag) > 2 for tag in tags) < 2:
        return []
    return odd if 50 * np.count_nonzero(np.isin(codes, odd)) <= np.count_nonzero(codes >= 0) else []


def _bare_letters_spell_spans(letters: set[str], reading: Reading, scheme: str) -> bool:
    if letters <= set("BIO"):
        return len(letters) > 1
    has_ends = letters & set("EL") and ("B" in letters or letters >= set("IO"))
    return bool(has_ends) and _behave_as_span_tags(reading, scheme)


def _behave_as_span_tags(reading: Reading, scheme: str) -> bool:
    """Whether the scheme would write two thirds of the tags, and of the uses of each of its letters."""
    uses = np.bincount(reading.letter[reading.kind >= 0], minlength=256)
    misuses = np.bincount(reading.letter[reading.ill_formed(scheme)], minlength=256)
    letters = list(LETTERS[scheme].encode())
    return bool(3 * misuses.sum() <= uses.sum() and np.all(3 * misuses[letters] <= uses[letters]))


def convert(tags: Sequence[str], codes: Array, offsets: Offsets, scheme: str) -> tuple[list[str], Array]:
    """(tags, codes) that spell the same spans in another scheme. A code of -1 stays."""
    table = Tags(tags)
    reading = Reading(table, codes, offsets)
    converted = ["O", *(tag_for(scheme, role, kind) for kind in table.kinds for role in range(4))]
    new_codes = np.where(reading.kind >= 0, 1 + 4 * reading.kind + reading.roles(scheme), np.minimum(codes, 0))
    return converted, new_codes.astype(np.int32)


def spans(classes: Sequence[Any], codes: Array, offsets: Offsets, scheme: str, strict: bool = False) -> Spans:
    """The spans that the labels spell, less those next to an unknown label, whose extent is in doubt.

    An ill-formed span is read as conlleval reads it or, if `strict`, discarded. Another scheme's letters
    keep their meaning, and are ill-formed.
    """
    scheme = scheme_named(scheme)
    for label, tag in zip(classes, spelling_of(classes).standardise(classes)):
        if not is_tag(tag):
            raise _misfit(label, scheme)
    tags = Tags(classes)
    reading = Reading(tags, codes, offsets)
    tagged, bound = reading.kind >= 0, reading.cut | reading.vague
    start = np.flatnonzero(tagged & bound[:-1])
    end = np.flatnonzero(tagged & bound[1:]) + 1
    keep = ~(reading.vague[start] | reading.vague[end])
    if strict:
        ill_formed = reading.ill_formed(scheme)
        if scheme == "IOB1":  # as in seqeval: a needless B is skipped, and the I tags after it are a span
            start += ill_formed[start]
            keep &= start < end
        faults = np.concatenate([[0], np.cumsum(ill_formed)])
        keep &= faults[start] == faults[end]
    start, end = start[keep], end[keep]
    return Spans(start, end, reading.kind[start], tags.kinds)
