"""Text with tags in it, as in `<speaker>Ann Lee</speaker>`. It is not XML: tags may cross, and nothing is escaped."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from gmcrf.data.tokenizers import Text
from gmcrf.io.annotations import plain
from gmcrf.io.annotations.notices import Notices
from gmcrf.io.annotations.record import PredictedSpan, Record
from gmcrf.io.annotations.repairs import GoldSpans
from gmcrf.io.files import Source
from gmcrf.labels.marks import Mark

LAYOUT = frozenset({"sentence", "paragraph"})

_CLOSING = re.compile(r"</([^\W\d][\w.:+ -]*)>")
_TAG = re.compile(r"<(/?)([^<>\r\n]+)>")


class TaggedText(Record):
    def __init__(self, tagged: str, names: set[str], place: str) -> None:
        self._marks: list[Mark] = []
        self._unpaired: list[tuple[int, str]] = []
        opened: dict[str, list[int]] = defaultdict(list)
        pieces, taken, length = [], 0, 0
        for tag in tags_in(tagged, names):
            pieces.append(tagged[taken : tag.start()])
            taken, length = tag.end(), length + len(pieces[-1])
            closes, name = tag.groups()
            if not closes:
                opened[name].append(length)
            elif opened[name]:
                self._marks.append(Mark(opened[name].pop(), length, name, exact=True))
            elif name not in LAYOUT:
                self._unpaired.append((length, tag[0]))
        self._unpaired += [(start, f"<{name}>") for name in opened.keys() - LAYOUT for start in opened[name]]
        self.text = Text("".join([*pieces, tagged[taken:]]), place=place)

    def gold(self, notices: Notices) -> GoldSpans:
        for offset, tag in sorted(self._unpaired):
            notices.add("tags without a partner were removed", self.text.place, f"{tag} at {offset}")
        return GoldSpans(self._marks)

    def with_spans(self, spans: Sequence[PredictedSpan]) -> str:
        tags = [(span.end, 0, f"</{span.label}>") for span in spans]
        tags += [(span.start, 1, f"<{span.label}>") for span in spans]
        pieces: list[str] = []
        taken = 0
        for offset, _, tag in sorted(tags):
            pieces += self.text[taken:offset], tag
            taken = offset
        return "".join([*pieces, self.text[taken:]])


def records(source: Source, encoding: str, tag_names: Iterable[str] = ()) -> Iterator[Record]:
    """A record for a file, or for each file under a folder. A name is a tag if it is given, or closed anywhere."""
    contents = [(text.place, str(text)) for text in plain.files(source, encoding)]
    names = set(tag_names).union(*(closed_names(tagged) for _, tagged in contents))
    return (TaggedText(tagged, names, place) for place, tagged in contents if tagged.strip())


def closed_names(tagged: str) -> set[str]:
    return set(_CLOSING.findall(tagged))


def tags_in(tagged: str, names: set[str]) -> Iterator[re.Match[str]]:
    return (tag for tag in _TAG.finditer(tagged) if tag[2] in names)
