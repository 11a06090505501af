"""The features that find dates and descriptions, within items whose titles and links are known."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gmcrf.io.markup.outline import BROKEN, HOLDER, STAMP, TEXT, Node
from gmcrf.tasks.edits import DROP
from gmcrf.tasks.feeds.features.items import WIDTHS, Features, Row, flags, steps
from gmcrf.tasks.feeds.labels import CHANNEL, INLINE, ITEM, JOIN, TITLE
from gmcrf.tasks.feeds.page.class_words import BITS, cue_bits, cue_features
from gmcrf.tasks.feeds.page.survey import PROSE, width

_TELLING = ~cue_bits(
    "entry", "main", "row", "cell", "anchor", "header"
)  # the rest vary with the layout, and not the field


@dataclass(slots=True)
class _ItemSoFar:
    """What a reader of one item has met so far."""

    title: str = ""
    dates: int = 0
    prose: int = 0
    texts: int = 0


def _looks_like_names(text: str) -> bool:
    """Whether most words have capitals, as in a list of authors."""
    words = text.split()
    return len(words) > 1 and 3 * sum(word[0].isupper() for word in words) >= 2 * len(words)


class Remainder:
    """The nodes that are left to label, given the `labels` that place items, titles and links.

    Only the root and the items' texts and stamps are `kept`, so they are siblings in reading order, however deep each
    lies. `kinds` says what each node may become.
    """

    def __init__(self, page: Features, labels: Sequence[str]) -> None:
        self._page, self._survey, self._labels = page, page.survey, labels
        in_item, in_title = [False] * len(labels), [False] * len(labels)
        self.kinds, self.kept = [DROP] * len(labels), [True] + [False] * (len(labels) - 1)
        for node, label in zip(page.nodes[1:], labels[1:]):
            in_item[node.number] = label in (ITEM, JOIN) or in_item[node.parent]
            in_title[node.number] = label == TITLE or in_title[node.parent]
            if in_item[node.number] and node.name in (TEXT, STAMP):
                self.kept[node.number] = True
                if label == TITLE:
                    self.kinds[node.number] = TITLE
                elif not in_title[node.number]:
                    self.kinds[node.number] = INLINE if node.name == TEXT and node.gap != BROKEN else node.name

    def rows(self) -> Iterator[Row]:
        """Yield each node's features; a node that is dropped or in a title has none."""
        so_far, cues = _ItemSoFar(), [0] * len(self.kinds)  # those from below the item's root
        for node, kind, label in zip(self._page.nodes, self.kinds, self._labels):
            if label == ITEM:
                so_far = _ItemSoFar()
            elif kind == TITLE:
                so_far.title = so_far.title or node.text
            if label != CHANNEL and (label != ITEM or node.name == HOLDER):
                cues[node.number] = cues[node.parent] | self._survey.own_cues[node.number]
            if kind in (DROP, TITLE):
                yield ()
                continue
            side = "after" if so_far.title else "before"
            row = [f"{node.name}:{side}", *self._date_features(node, side, so_far)]
            if "date:whole" in row:
                row += cue_features("date_in", cues[node.number] & cue_bits("comment", "summary"))
            else:
                row += cue_features("in", cues[node.number] & _TELLING)
                row += self._text_features(node, so_far) if node.name == TEXT else ()
            yield tuple(row)

    def _date_features(self, node: Node, side: str, so_far: _ItemSoFar) -> list[str]:
        dates = self._survey.dates
        if (date := dates.get(node.number) or dates.get(node.parent)) is None:
            return []
        is_later, is_whole = so_far.dates > 0, node.name != TEXT or 2 * date.length > node.size
        so_far.dates += node.name != STAMP and (node.number in dates or node.end == self._page.nodes[node.parent].end)
        row = ["date", f"date:{side}", "date:whole" if is_whole else "date:part"]
        return row + flags(
            called_date=self._survey.nearby_cues(node) & BITS["date"],
            no_year=not date.year,
            later_date=is_later,
            date_in_prose=node.size > date.length + 40,
        )

    def _text_features(self, node: Node, so_far: _ItemSoFar) -> list[str]:
        nodes, survey, size = self._page.nodes, self._survey, width(node.text)
        row = [
            *steps("width", size, WIDTHS),
            *steps("prose_before", so_far.prose, (1, 2, 4)),
            *steps("repeated", survey.repeats[node.text], (2, 3)),
            *flags(
                sentence=node.text[-1] in ".。!?…",
                no_letters=size < 9 and node.text.lower() == node.text.upper(),
                same_as_title=node.text == so_far.title,
                hashtag=node.text[0] == "#",
                counts=size < 24 and node.text[0].isdigit() and node.number not in survey.dates,
                names=size < 80 and _looks_like_names(node.text),
                first_text=so_far.title and not so_far.texts,
            ),
        ]
        so_far.prose += size >= PROSE
        so_far.texts += bool(so_far.title)
        line = nodes[node.parent]
        if line.name in ("a", HOLDER) and not node.elements:
            line = nodes[line.parent]
        if node.gap != BROKEN or (
            node.end < line.end and nodes[node.end].name == TEXT and nodes[node.end].gap != BROKEN
        ):
            row += ["in_line", *steps("line_width", line.size - line.linked, (30, PROSE, 150))]
        if (link := survey.link_at.get(node.number - 1)) and node in link.anchor and link.anchor.size == node.size:
            row.append("echo_text" if survey.mentions[link.url] > 1 else "link_text")
            row += flags(link_in_prose=link.in_prose, mute_text=link.is_mute)
        return row
