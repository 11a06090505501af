"""XML with an element for each text. Each element within that is a span, and gives its name or its type as label."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from typing import Any

from lxml import etree

from gmcrf.data.tokenizers import Text, place_of
from gmcrf.errors import DataError
from gmcrf.io.annotations import plain
from gmcrf.io.annotations.elements import TYPE_ATTRIBUTES, Spelling, Style
from gmcrf.io.annotations.notices import Notices
from gmcrf.io.annotations.record import PredictedSpan, Record, written_spans
from gmcrf.io.annotations.repairs import GoldSpans
from gmcrf.io.files import Output, Source, arrivals, name_of
from gmcrf.io.json_values import Frame
from gmcrf.io.markup.parsing import parse
from gmcrf.io.new_files import suffix_of, write_pieces
from gmcrf.io.streams import is_folder
from gmcrf.labels.marks import Mark

USUAL_RECORDS = ("sequence", "sentence")
_SPACE = "{http://www.w3.org/XML/1998/namespace}space"
_BLANKS = " \t\r\n"  # XML's own
_WRAP = re.compile(r"(?<![ \t\r])[ \t\r]*\n[ \t\r\n]*")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Element(Record):
    frame = Frame("", "\n", "")

    def __init__(self, element: Any, path: str, style: Style, is_last: bool) -> None:
        self._element, self._path, self._style, self._is_last = element, path, style, is_last
        text, self._marks = _read(element, style)
        self.text = Text(text, place=f"{path}, line {element.sourceline}")

    def gold(self, notices: Notices) -> GoldSpans:
        return GoldSpans(self._marks)

    def is_labelled(self) -> bool:
        return bool(self._marks)

    def with_spans(self, spans: Sequence[PredictedSpan]) -> str | None:
        element = self._element
        content = self._style.mark_up(self.text, spans, _protect, self.text.place)
        namespace = escape(etree.QName(element).namespace or "")
        tagged = etree.fromstring(f'<r xmlns="{namespace}">{content}</r>', etree.XMLParser(huge_tree=True))
        element.text, element[:] = tagged.text, list(tagged)
        if _needs_preserving(self.text, spans):
            element.set(_SPACE, "preserve")
        if not self._is_last:
            return None
        return _declaration("utf-8") + etree.tostring(element.getroottree(), encoding="unicode") + "\n"

    def files_with_spans(self, spans: Sequence[PredictedSpan]) -> dict[str, str]:
        document = self.with_spans(spans)
        return {} if document is None else {self._path: document}


def records(source: Source, encoding: str, name: str | None, labels: Iterable[str]) -> Iterator[Record]:
    """The records of a file, or of each .xml file under a folder.

    Args:
        encoding: Unless it is UTF-8, the default, it overrules a file's own declaration.
        name: That of the records' elements, or several between commas. By default they are found.
        labels: Those that the spans are known to have.
    """
    sources = [path for path in plain.paths(source) if suffix_of(path) == ".xml"] if is_folder(source) else [source]
    style, notices = Style(_NAME.fullmatch), Notices()
    roots = [_root(file, encoding) for file in sources]
    names = set(name.split(",")) if name else _record_names(roots, set(labels))
    for path, root in zip(map(name_of, sources), roots):
        elements, outside = _divide(root, names)
        if name and not elements:
            known = ", ".join(sorted({_name(element.tag) for element in root.iter("*")}))
            raise DataError(f"{path}: --inputs names the element {name!r}, but the elements are {known:.300}")
        for other in outside:
            kind = f"text outside <{'>, <'.join(sorted(names))}> was not read; --inputs names the elements to read"
            notices.add(kind, f"{path}, line {other.sourceline}", f"<{_name(other.tag)}>")
        for element in elements:
            yield Element(element, path, style, element is elements[-1])
    notices.warn()


def _root(source: Source, encoding: str) -> Any:
    data = b"".join(arrivals(source))
    try:
        return parse(data, name_of(source), None if encoding == "utf-8" else encoding, html=False)[1]
    except DataError as error:
        if "malformed XML" not in str(error):
            raise
        raise DataError(f"{error}; for text with tags that is not XML, give --format inline") from None


def _name(tag: str) -> str:
    return tag.rpartition("}")[2]


def _label(element: Any) -> tuple[str, str]:
    """An element's label, and the attribute that gives it, if any."""
    for key, value in element.items():
        if value and key.lower() in TYPE_ATTRIBUTES:
            return value, key
    return _name(element.tag), ""


def _has_own_text(element: Any) -> bool:
    return bool((element.text or "").strip()) or any((child.tail or "").strip() for child in element)


def _record_names(roots: list[Any], labels: set[str]) -> set[str]:
    """Find the names of the elements that are texts.

    Those are the elements with spans in running text, and those that hold the most fields. A file without either
    has bare texts, in its commonest element.
    """
    for name in USUAL_RECORDS:
        if any(next(root.iterdescendants(f"{{*}}{name}"), None) is not None for root in roots):
            return {name}
    running, fields, bare = set[str](), Counter[str](), Counter[str]()
    for element in (element for root in roots for element in root.iter("*")):
        children = [child for child in element.iterchildren("*") if len(child) or (child.text or "").strip()]
        leaves = [_label(child)[0] for child in children if _has_own_text(child)]
        if not children:
            bare[_name(element.tag)] += _has_own_text(element)
        elif _has_own_text(element):
            running.add(_name(element.tag))
            fields[_name(element.tag)] += len(leaves)
        elif labels:
            fields[_name(element.tag)] += sum(label in labels for label in leaves)
        elif len(set(leaves)) > 1 and (element.getparent() is not None or len(set(leaves)) == len(leaves)):
            fields[_name(element.tag)] += len(leaves)
    return running | {name for name, _ in (+fields or bare).most_common(1)}


def _divide(root: Any, names: set[str]) -> tuple[list[Any], list[Any]]:
    """The outermost elements of these names, and the elements outside them that have text."""
    elements, outside, pending = [], [], [root]
    while pending:
        element = pending.pop()
        if _name(element.tag) in names:
            elements.append(element)
            continue
        if _has_own_text(element):
            outside.append(element)
        pending += element.iterchildren("*", reversed=True)
    return elements, outside


def _read(record: Any, style: Style) -> tuple[str, list[Mark]]:
    """A record's text and spans. Unless its spaces are preserved, its line breaks and indentation are not text."""
    is_preserved = record.get(_SPACE) == "preserve"
    # Fields that follow each other with nothing between are still separate words.
    gap = "" if is_preserved or _has_own_text(record) else " "
    text, marks = "", []
    unclosed: list[tuple[Any, Iterator[Any], int]] = [(record, iter(record), 0)]
    piece = record.text
    while unclosed:
        if piece and is_preserved:
            text += piece
        elif piece:
            piece = _WRAP.sub(" ", piece) if "\n" in piece else piece
            piece = piece if text else piece.lstrip(_BLANKS)
            text += piece.lstrip(" ") if text.endswith(" ") else piece
        child = next(unclosed[-1][1], None)
        if child is None:
            element, _, start = unclosed.pop()
            if unclosed and (content := text[start:]).strip():
                label, attribute = _label(element)
                if attribute:
                    style.learn(label, Spelling(_name(element.tag), attribute))
                first, after = len(text) - len(content.lstrip()), start + len(content.rstrip())
                marks.append(Mark(first, after, label, None, True))
            piece = element.tail or (gap if len(unclosed) == 1 else "")
        elif isinstance(child.tag, str):
            unclosed.append((child, iter(child), len(text)))
            piece = child.text
        else:  # a comment or a processing instruction
            piece = child.tail
    return text if is_preserved else text.rstrip(_BLANKS), marks


def _protect(text: str) -> str:
    return escape(text, quote=False).replace("\r", "&#13;")


def _needs_preserving(text: str, spans: Sequence[PredictedSpan]) -> bool:
    """Whether reading would change the text's spaces."""
    edges = {span.start for span in spans} & {span.end for span in spans}
    return bool(edges) or "\n" in text or "  " in text or text != text.strip(_BLANKS)


def _declaration(encoding: str) -> str:
    return f'<?xml version="1.0" encoding="{encoding}"?>\n'


def write(texts: Sequence[str], spans: Sequence[Any], output: Output, encoding: str) -> None:
    """Write a `dataset` with a `sequence` for each text."""
    style = Style(_NAME.fullmatch)

    def lines() -> Iterator[str]:
        yield _declaration(encoding) + "<dataset>\n"
        for number, (text, of_text) in enumerate(zip(texts, map(written_spans, texts, spans))):
            content = style.mark_up(text, of_text, _protect, place_of(text, number))
            if character := _NOT_XML.search(content):
                raise DataError(f"{place_of(text, number)}: XML cannot hold the character {character[0]!a}")
            space = ' xml:space="preserve"' * _needs_preserving(text, of_text)
            yield f"  <sequence{space}>{content}</sequence>\n"
        yield "</dataset>\n"

    write_pieces(lines(), output, encoding)
