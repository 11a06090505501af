"""Text with tags in it, as in `<speaker>Ann Lee</speaker>`. It is not XML: tags may cross, and need no root.

Nothing is escaped, except in a corpus that has labels in attributes, such as `<ENAMEX TYPE="PER">`.
"""

import html
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from gmcrf.data.tokenizers import Text, place_of
from gmcrf.errors import DataError
from gmcrf.io.annotations import plain
from gmcrf.io.annotations.elements import ENAMEX, TYPE_ATTRIBUTES, Spelling, Style
from gmcrf.io.annotations.notices import Notices
from gmcrf.io.annotations.record import PredictedSpan, Record, written_spans
from gmcrf.io.annotations.repairs import GoldSpans
from gmcrf.io.files import Output, Source, name_of
from gmcrf.io.json_values import Frame
from gmcrf.io.new_files import names_folder, numbered_names, suffix_of, write_folder, write_pieces
from gmcrf.labels.marks import Mark

LAYOUT = frozenset({"sentence", "paragraph"})

_NAME = re.compile(r"[^\W\d][\w.:+ -]*")
_CLOSING = re.compile(rf"</({_NAME.pattern})>")
_TAG = re.compile(r"(<[^<>]+>)")
_WITH_ATTRIBUTES = re.compile(r"<([^\s=]+)\s+[\w.:-]+\s*=")
_ATTRIBUTE = re.compile(r"""\s([\w.:-]+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]+))""")
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|AMP|LT|GT|#\d{1,7}|#x[0-9a-fA-F]{1,6});")
_CONTAINERS = {"doc", "document", "div", "text", "p", "s", *LAYOUT}  # their type is no label


class Tag(NamedTuple):
    name: str
    label: str | None  # None if the tag closes
    attribute: str = ""  # that holds the label


class Corpus:
    """The tags of some texts. A name makes a tag if it is given, or closed in any of them."""

    def __init__(self, texts: Sequence[str], names: Iterable[str] = ()) -> None:
        known = set(names).union(*map(closed_names, texts))
        candidates = dict.fromkeys(markup for text in texts for markup in _TAG.findall(text))
        self.tags = {markup: tag for markup in candidates if (tag := _parse_tag(markup, known))}
        self.style = Style(_NAME.fullmatch)
        for name, label, attribute in self.tags.values():
            if attribute:
                self.style.learn(str(label), Spelling(name, attribute))
        self.layout = set(LAYOUT)
        if any(tag.name.upper() == ENAMEX.name for tag in self.tags.values()):  # all else is the document's structure
            self.layout = {tag.name for tag in self.tags.values() if tag.label and not tag.attribute}


def _parse_tag(markup: str, names: set[str]) -> Tag | None:
    if markup[1] == "/":
        return Tag(markup[2:-1], None) if markup[2:-1] in names else None
    if markup[1:-1] in names:
        return Tag(markup[1:-1], markup[1:-1])
    match = _WITH_ATTRIBUTES.match(markup)
    if not match or match[1] not in names or markup.endswith("/>"):
        return None
    for key, *values in _ATTRIBUTE.findall(markup) if match[1].lower() not in _CONTAINERS else ():
        if key.lower() in TYPE_ATTRIBUTES and any(values):
            return Tag(match[1], _unescape("".join(values)), key)
    return Tag(match[1], match[1])


def _unescape(text: str) -> str:
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text) if "&" in text else text


def _protect(style: Style, text: str) -> str:
    return html.escape(text, quote=False) if style.typed else text


class TaggedText(Record):
    frame = Frame("", "\n", "")

    def __init__(self, tagged: Text, corpus: Corpus) -> None:
        self._marks: list[Mark] = []
        self._unpaired: list[tuple[int, str]] = []
        self._style, self.layout = corpus.style, corpus.layout
        opened: dict[str, list[tuple[int, Tag]]] = defaultdict(list)
        pieces, length, last_typed = [], 0, -1
        for piece in _TAG.split(tagged):
            tag = corpus.tags.get(piece)
            if tag is None:
                pieces.append(_unescape(piece) if corpus.style.typed else piece)
                length += len(pieces[-1])
            elif tag.label is not None:
                opened[tag.name].append((length, tag))
            elif opened[tag.name]:
                start, opening = opened[tag.name].pop()
                self._marks.append(Mark(start, length, str(opening.label), None, True))
                if opening.attribute:
                    last_typed = start
                elif start <= last_typed:  # it holds a span that has a type
                    corpus.layout.add(tag.name)
            elif tag.name not in corpus.layout:
                self._unpaired.append((length, piece))
        self._unpaired += [(start, f"<{name}>") for name in opened.keys() - corpus.layout for start, _ in opened[name]]
        self.text = Text("".join(pieces), place=tagged.place)

    def gold(self, notices: Notices) -> GoldSpans:
        for offset, tag in sorted(self._unpaired):
            notices.add("tags without a partner were removed", self.text.place, f"{tag} at {offset}")
        return GoldSpans(self._marks)

    def is_labelled(self) -> bool:
        return any(mark.label not in self.layout for mark in self._marks)

    def with_spans(self, spans: Sequence[PredictedSpan]) -> str:
        return self._style.mark_up(self.text, spans, partial(_protect, self._style), self.text.place)


def records(source: Source, encoding: str, tag_names: Iterable[str] = ()) -> Iterator[Record]:
    """A record for a file, or for each file under a folder. Tags in `tag_names` are removed even if none is closed."""
    contents = list(plain.files(source, encoding))
    corpus = Corpus(contents, tag_names)
    return (TaggedText(tagged, corpus) for tagged in contents if tagged.strip())


def closed_names(tagged: str) -> set[str]:
    return set(_CLOSING.findall(tagged))


def write(texts: Sequence[str], spans: Sequence[Any], output: Output, encoding: str) -> None:
    """Write one text as a file, or several as a folder. Where plain tags could be misread, all are ENAMEX."""
    labels = {str(span[2]) for of_text in spans for span in of_text}
    is_plain = all(_NAME.fullmatch(label) and label.upper() != ENAMEX.name for label in labels) and not labels & LAYOUT
    is_plain = is_plain and not any("<" in text for text in texts)
    if not is_plain and not labels and any(map(closed_names, texts)):
        raise DataError("the texts have tags of their own and no span, so as inline tags they would be misread")
    style = Style(_NAME.fullmatch, None if is_plain or not labels else ENAMEX)
    contents = (
        style.mark_up(text, written_spans(text, of_text), partial(_protect, style), place_of(text, number))
        for number, (text, of_text) in enumerate(zip(texts, spans))
    )
    if len(texts) == 1 and not names_folder(output):
        write_pieces(contents, output, encoding)
    elif suffix_of(name_of(output)) == ".txt":
        raise DataError(f"{name_of(output)}: a file with inline tags is one text; name a folder, or use the format xml")
    else:
        write_folder(zip(numbered_names(len(texts)), contents), output, encoding)
