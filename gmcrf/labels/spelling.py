"""How a corpus spells its span tags: B-PER, b_per, PER|B, BPER, Begin-PER or GROBID's I-<per>; and what it calls O.

The rest of the library reads standard tags, which are O, a bare letter such as B, or a letter and a type such as
B-PER. A spelling depends only on the set of labels, so a model need not save it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

SPAN_LETTERS = "BIMELSU"
# Names, in lower case, of a class that holds whatever is of no interest.
BACKGROUND_NAMES = {"o", "0", "other", "others", "out", "outside", "none", "null", "nil", "noann", "background"}
BLANKS = {"", "-", "_"}  # these too, but they are also tags of punctuation
WORD_PIECE = "X"  # BERT's label for the pieces of a word after the first

_WORDS = "Begin Inside Middle End Last Single Unit"
# Ways to write the SPAN_LETTERS.
_ALPHABETS = [
    tuple(names.split()) for names in ("B I M E L S U", "b i m e l s u", _WORDS, _WORDS.lower(), _WORDS.upper())
]
_ALPHABET_OF = {name: alphabet for alphabet in _ALPHABETS for name in alphabet}
_NAMES = "|".join(sorted(_ALPHABET_OF, key=len, reverse=True))
_SEPARATORS = ["-", "_", ".", ":", "/", "|", " ", ""]
_PLAIN_SEPARATORS = ("/", "|", " ")  # these are as common in plain tags, such as the supertag S/NP
_LETTER_FIRST = re.compile(rf"(?P<name>{_NAMES})(?P<separator>[-_.:/| ]?)")
_LETTER_LAST = re.compile(rf".+(?P<separator>[-_.:/| ])(?P<name>{_NAMES})")


def is_tag(label: Any) -> bool:
    """Whether a label is a standard tag: O, a bare letter such as B, or a letter and a type such as B-ARGM-TMP."""
    if not isinstance(label, str) or not label or label[0] not in SPAN_LETTERS:
        return isinstance(label, str) and label == "O"
    return len(label) == 1 or (label[1] == "-" and len(label) > 2)


@dataclass(frozen=True)
class Spelling:
    """Tags that join a letter and a type. The first of the `outside` labels is written for O."""

    separator: str = "-"
    letter_last: bool = False
    alphabet: tuple[str, ...] = _ALPHABETS[0]
    outside: tuple[Any, ...] = ("O",)

    def read(self, label: Any) -> str | None:
        """The standard tag for a label, or None if the label is not spelt in this way."""
        if label in self.outside:
            return "O"
        return self._read_span_tag(label) if isinstance(label, str) and label else None

    def write(self, tag: str) -> Any:
        """The label for a standard tag."""
        return self.outside[0] if tag == "O" else self._write_span_tag(tag[0], tag[2:])

    def standardise(self, labels: Iterable[Any]) -> list[Any]:
        """The labels as standard tags. One that is spelt otherwise stays as it is."""
        return [self.read(label) or label for label in labels]

    def _read_span_tag(self, label: str) -> str | None:
        for letter, name in zip(SPAN_LETTERS, self.alphabet):
            if label == name:
                return letter
            if self.letter_last:
                kind = label.removesuffix(self.separator + name)
            else:
                kind = label.removeprefix(name + self.separator)
            if kind and kind != label:
                return f"{letter}-{kind}"
        return None

    def _write_span_tag(self, letter: str, kind: str) -> str:
        name = self.alphabet[SPAN_LETTERS.index(letter)]
        if not kind:
            return name
        return kind + self.separator + name if self.letter_last else name + self.separator + kind


class GrobidSpelling(Spelling):
    """I-<date> begins a span, and <date> goes on with it."""

    def _read_span_tag(self, label: str) -> str | None:
        match = re.fullmatch(r"(I-)?<([^<>]+)>", label)
        return match and f"{'B' if match[1] else 'I'}-{match[2]}"

    def _write_span_tag(self, letter: str, kind: str) -> str:
        return f"I-<{kind}>" if letter == "B" else f"<{kind}>"


STANDARD = Spelling()


def spelling_of(labels: Sequence[Any]) -> Spelling:
    """The spelling that reads the most of these distinct labels. The standard one wins a tie."""
    if all(map(is_tag, labels)):
        return STANDARD
    return _search_spellings(*labels)


@lru_cache(maxsize=16, typed=True)  # a score asks several times, and at each iteration
def _search_spellings(*labels: Any) -> Spelling:
    spellings = sorted({STANDARD, *(spelling for label in labels for spelling in _spellings_for(label))}, key=_rank)
    candidates = [_with_outside(spelling, labels) for spelling in spellings]
    candidates = [spelling for spelling in candidates if _is_credible(spelling, labels)]
    if any(isinstance(label, str) and label.startswith("I-<") for label in labels):
        others = tuple(label for label in ("<other>", "I-<other>", "O") if label in labels)
        candidates.append(GrobidSpelling(outside=others or ("<other>",)))
    return max(candidates, key=lambda spelling: sum(spelling.read(label) is not None for label in labels))


def _spellings_for(label: Any) -> Iterator[Spelling]:
    """The spellings in which this label may be a span tag."""
    if not isinstance(label, str):
        return
    if match := _LETTER_FIRST.match(label):
        yield Spelling("-" if label == match["name"] else match["separator"], False, _ALPHABET_OF[match["name"]])
    if match := _LETTER_LAST.fullmatch(label):
        yield Spelling(match["separator"], True, _ALPHABET_OF[match["name"]])


def _rank(spelling: Spelling) -> tuple[bool, int, int]:
    return spelling.letter_last, _SEPARATORS.index(spelling.separator), _ALPHABETS.index(spelling.alphabet)


def _is_credible(spelling: Spelling, labels: Sequence[Any]) -> bool:
    """Whether it is more than chance that the spelling reads labels. With no separator, it would read LOC as L-OC."""
    is_letters = len(spelling.alphabet[0]) == 1
    if is_letters and spelling.separator and spelling.separator not in _PLAIN_SEPARATORS:
        return True
    tags = list(map(spelling.read, labels))
    return _has_partners(tags) or (bool(spelling.separator) and all(tag and (tag == "O" or tag[2:]) for tag in tags))


def _has_partners(tags: Iterable[Any]) -> bool:
    """Whether some type has two of the letters B, I and E, as the tags of a span of several tokens do."""
    kinds = [tag[2:] for tag in set(tags) if is_tag(tag) and tag[0] in "BIE" and tag[2:]]
    return len(set(kinds)) < len(kinds)


def read_in_any_spelling(label: Any) -> str | None:
    """The standard tag for a label with a letter, a separator and a type, or None for any other."""
    tags = (spelling.read(label) for spelling in _spellings_for(label) if spelling.separator)
    return next((tag for tag in tags if tag and tag[2:]), None)


def are_mostly_span_tags(labels: Sequence[Any]) -> bool:
    """Whether these distinct labels are span tags, although they may mix spellings or have others among them."""
    spelling = spelling_of(labels)
    tags = [spelling.read(label) or read_in_any_spelling(label) for label in labels if label != WORD_PIECE]
    typed, others = [tag for tag in tags if tag and tag[2:]], tags.count(None)
    if _has_partners(typed):
        return "O" in tags or others <= len(typed)
    return "O" in tags and others < len(typed) and all(tag[0] in "BI" for tag in typed)


def _with_outside(spelling: Spelling, labels: Sequence[Any]) -> Spelling:
    """The spelling with the corpus's own label for O: one with such a name, or the only one beside typed tags."""
    if "O" in labels:
        return spelling
    tags = {label: spelling.read(label) for label in labels}
    others = [label for label, tag in tags.items() if tag is None]
    if len(others) == len(labels):
        return spelling
    named = [label for label in others if has_background_name(label) or label in BLANKS]
    letters = {tag[0] for tag in tags.values() if tag and len(tag) > 1}
    if named or (len(others) == 1 and len(letters) > 1):
        return replace(spelling, outside=((named or others)[0],))
    return spelling


def standard_tags(labels: Sequence[Any]) -> list[Any]:
    """These distinct labels as standard tags if they all are span tags, and otherwise as they are."""
    tags = spelling_of(labels).standardise(labels)
    return tags if all(map(is_tag, tags)) else list(labels)


def span_types(labels: Sequence[Any]) -> list[Any]:
    """For each of these distinct labels, its span type if it has one, and otherwise the label itself."""
    tags = spelling_of(labels).standardise(labels)
    return [tag[2:] if is_tag(tag) and tag != "O" else tag for tag in tags]


def has_background_name(label: Any) -> bool:
    return str(label).removeprefix("I-<").strip("<>").lower() in BACKGROUND_NAMES


def are_numbers(labels: Iterable[Any]) -> bool:
    """Whether the labels are numbers, or a file's spelling of them, and so say nothing of their meaning."""
    return all(re.fullmatch(r"-?\d+(\.0)?|True|False", str(label)) for label in labels)


def background_of(labels: Sequence[Any], majority: Any = None) -> list[Any]:
    """Those of these distinct plain labels that stand for nothing of interest, such as O beside PER and LOC.

    In an alphabet, O is a letter like any other. It is then the background, as a blank is, only if it is the label
    of the `majority` of tokens.
    """
    if are_numbers(labels):
        return []
    named = [label for label in labels if has_background_name(label)]
    if any(len(str(label)) == 1 and str(label).isalnum() for label in labels if label not in named):
        named = [label for label in named if len(str(label)) > 1]
    if majority is not None and majority not in named and (has_background_name(majority) or majority in BLANKS):
        named.append(majority)
    return named
