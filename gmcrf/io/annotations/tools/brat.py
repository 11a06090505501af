"""brat's standoff format: NAME.txt holds a text, and each line of NAME.ann an annotation of it."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from gmcrf.data.tokenizers import Text
from gmcrf.errors import DataError
from gmcrf.io.annotations import plain
from gmcrf.io.annotations.counting import COUNTINGS, Ranges
from gmcrf.io.annotations.notices import Notices
from gmcrf.io.annotations.record import PredictedSpan, Record, written_spans
from gmcrf.io.annotations.repairs import GoldSpans
from gmcrf.io.compression import plain_name
from gmcrf.io.files import Output, Source, name_of
from gmcrf.io.json_values import Frame
from gmcrf.io.new_files import numbered_names, suffix_of, write_folder
from gmcrf.labels.marks import Mark

_SETTINGS = "annotation.conf"
_NO_SPANS = "# no spans: "  # a comment there. In an .ann file, brat would report even an empty line as an error
_TEXT_BOUND = re.compile(r"T\S*\s+(\S+) +(\d{1,15} \d{1,15}(?:;\d{1,15} \d{1,15})*)(?:\s(.*))?")
_OTHER_LINE = re.compile(r"([REAMN#*])\S*\t")
_KINDS = dict(zip("REAMN#*", ("relations", "events", "attributes", "attributes", "links", "notes", "equivalences")))
_FRAGMENT = re.compile(r"\S(?:[^\t\r\n]*\S)?")  # a line of the file can hold no tab or line break


class TextBound(NamedTuple):
    """A line that labels one stretch of the text, or several."""

    label: str
    fragments: Ranges
    quote: str | None  # the fragments' texts, joined by spaces


class Standoff(Record):
    frame = Frame("", "", "")
    unopened_advice = f"add a line '{_NO_SPANS}NAME.txt' to {_SETTINGS} for those that truly have none"

    def __init__(self, text: Text, annotations: Text | None, is_checked: bool = False) -> None:
        self.text, self._annotations = text, annotations
        self.may_be_unopened = annotations == "" and not is_checked  # brat needs an empty file beside each new text

    def gold(self, notices: Notices) -> GoldSpans | str:
        if self._annotations is None:
            return "without an .ann file"
        text, marks = self.text, []
        lines = _parse(self._annotations, notices)
        for label, fragments, quote in _recount(text, lines, notices):
            if len(fragments) > 1:
                fragments = _join(text, fragments)
            if len(fragments) > 1:
                notices.add("each part of a discontinuous span became a span", text.place, f"{label} {quote!r:.40}")
                quote = None
            marks += [Mark(start, end, label, quote, True) for start, end in fragments]
        return GoldSpans(marks)

    def is_labelled(self) -> bool:
        return bool(self._annotations)

    def unread(self) -> Iterable[str]:
        return {_KINDS[match[1]] for match in map(_OTHER_LINE.match, _lines(self._annotations or "")) if match}

    def with_spans(self, spans: Sequence[PredictedSpan]) -> str:
        return "".join(_line(number, span) for number, span in enumerate(spans, 1))

    def files_with_spans(self, spans: Sequence[PredictedSpan]) -> dict[str, str]:
        stem = _stem(self.text.place)
        return {f"{stem}.txt": self.text, f"{stem}.ann": self.with_spans(spans)}


def records(source: Source, encoding: str) -> Iterator[Record]:
    """A record for each text below a folder, or for the one whose .ann or .txt file is named."""
    if not isinstance(source, str | os.PathLike):
        raise DataError(f"{name_of(source)}: brat keeps a text and its spans in two files; give their folder")
    paths = list(plain.paths(source))
    if not os.path.isdir(source):
        os.stat(source)  # a missing file has the usual message
        paths = [*filter(os.path.exists, (_stem(paths[0]) + suffix for suffix in (".txt", ".ann"))), *paths]
    texts, standoffs = ({_stem(path): path for path in paths if suffix_of(path) == end} for end in (".txt", ".ann"))
    if strays := sorted(standoffs.keys() - texts.keys()):
        raise DataError(f"{standoffs[strays[0]]}: its text is missing; brat keeps that beside it, as {strays[0]}.txt")
    checked = {
        os.path.join(os.path.dirname(path), line.removeprefix(_NO_SPANS).strip())
        for path in paths
        if os.path.basename(path) == _SETTINGS
        for line in Path(path).read_text(encoding, "replace").splitlines()
        if line.startswith(_NO_SPANS)
    }
    for stem, path in texts.items():
        annotations = next(plain.files(standoffs[stem], encoding)) if stem in standoffs else None
        yield Standoff(next(plain.files(path, encoding)), annotations, path in checked)


def _stem(path: str) -> str:
    return os.path.splitext(plain_name(path))[0]


def _lines(annotations: str) -> list[str]:
    return annotations.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def _parse(annotations: Text, notices: Notices) -> list[TextBound]:
    bounds = []
    for number, line in enumerate(_lines(annotations), 1):
        if match := _TEXT_BOUND.fullmatch(line):
            label, offsets, quote = match.groups()
            fragments = [(int(start), int(end)) for start, end in map(str.split, offsets.split(";"))]
            bounds.append(TextBound(label, fragments, quote or None))
        elif re.match(r"T\d+\s", line):
            raise DataError(
                f"{annotations.place}, line {number}: expected an id, a label, two offsets and a text, "
                f"as in 'T1\\tPER 0 3\\tAnn', not {line!r:.60}"
            )
        elif line.strip() and not _OTHER_LINE.match(line):
            notices.add("lines that are no annotation were skipped", f"{annotations.place}, line {number}")
    return bounds


def _recount(text: Text, lines: list[TextBound], notices: Notices) -> list[TextBound]:
    """The lines in Python's offsets. Versions of brat differ on CR LF and emoji, so the quotes tell how it counted."""
    if all(line.quote in (None, text[line.fragments[0][0] : line.fragments[-1][1]]) for line in lines):
        return lines
    marks = [Mark(start, end, "") for line in lines for start, end in line.fragments]
    readings = {"": [mark[:2] for mark in marks]} | {way.name: way.read(text, marks) for way in COUNTINGS[1:]}
    readings["a byte-order mark"] = [(start - 1, end - 1) for start, end in readings[""]]
    versions = {name: _with_ranges(lines, iter(ranges)) for name, ranges in readings.items()}
    best = max(versions, key=lambda name: sum(_is_quoted(text, line) for line in versions[name]))
    if best:
        notices.add(f"offsets that counted {best} were converted", text.place)
    return versions[best]


def _with_ranges(lines: list[TextBound], ranges: Iterator[tuple[int, int]]) -> list[TextBound]:
    return [line._replace(fragments=[next(ranges) for _ in line.fragments]) for line in lines]


def _is_quoted(text: str, line: TextBound) -> bool:
    return " ".join(text[start:end] for start, end in line.fragments).strip() == (line.quote or "").strip()


def _join(text: str, fragments: Ranges) -> Ranges:
    """Join the fragments that only spaces divide, as brat divides a span at each line break."""
    joined: Ranges = []
    for start, end in sorted(fragments):
        if joined and joined[-1][1] <= start and not text[joined[-1][1] : start].strip():
            start = joined.pop()[0]
        joined.append((start, end))
    return joined


def _line(number: int, span: PredictedSpan) -> str:
    if len(str(span.label).split()) != 1:
        raise DataError(f"the label {span.label!r} has a space, which brat does not allow; rename it")
    fragments = list(_FRAGMENT.finditer(span.text))
    offsets = ";".join(f"{span.start + part.start()} {span.start + part.end()}" for part in fragments)
    return f"T{number}\t{span.label} {offsets}\t{' '.join(part[0] for part in fragments)}\n"


def write(texts: Sequence[str], spans: Sequence[Any], output: Output, encoding: str) -> None:
    """Write a new folder, with the file that tells brat the labels."""
    labels = "".join(f"{label}\n" for label in sorted({str(span[2]) for of_text in spans for span in of_text}))
    names = list(numbered_names(len(texts)))
    notes = "".join(f"{_NO_SPANS}{name}\n" for name, of_text in zip(names, spans) if not of_text)
    settings = (_SETTINGS, f"[entities]\n{labels}[relations]\n[events]\n[attributes]\n{notes}")
    files = (
        Standoff(Text(text, place=name), None).files_with_spans(written_spans(text, of_text)).items()
        for name, text, of_text in zip(names, texts, spans)
    )
    write_folder(chain([settings], chain.from_iterable(files)), output, encoding)
