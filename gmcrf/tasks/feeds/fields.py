"""The features that find dates and descriptions, within items whose titles and links are known."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gmcrf.formats.outline import BROKEN, HOLDER, STAMP, TEXT, Node
from gmcrf.tasks.edits import DROP
from gmcrf.tasks.feeds.cues import BITS, named
from gmcrf.tasks.feeds.features import WIDTHS, Features, Row, flags, steps
from gmcrf.tasks.feeds.labels import CHANNEL, ITEM, JOIN, LINK, TITLE
from gmcrf.tasks.feeds.survey import PROSE, width


@dataclass(slots=True)
class _Passed:
    """What a reader of one item has met so far."""

    title: str = ""
    dates: int = 0
    prose: int = 0
    texts: int = 0


def _names(text: str) -> bool:
    """Whether most words have capitals, as in a list of authors."""
    words = text.split()
    return len(words) > 1 and 3 * sum(word[0].isupper() for word in words) >= 2 * len(words)


class Remainder:
    """What is left to label, given the `labels` that place items, titles and links.

    `kinds` has that label where it is settled, and otherwise the kind of node. Only `kept` nodes are looked at again.
    """

    def __init__(self, page: Features, labels: Sequence[str]) -> None:
        self._page, self._survey, self._labels = page, page.survey, labels
        settled = [label in (ITEM, JOIN, CHANNEL, TITLE, LINK) for label in labels]
        for node in reversed(page.nodes[1:]):
            settled[node.parent] |= settled[node.number]
        self.kept = [True] * len(labels)
        for node in page.nodes[1:]:
            above = labels[node.parent]
            self.kept[node.number] = self.kept[node.parent] and (above != CHANNEL or labels[node.number] != DROP)
        self.kinds = [
            label if is_settled else "free " + kind if kind in ("element", TEXT, STAMP) and keep else DROP
            for label, kind, is_settled, keep in zip(labels, page.kinds, settled, self.kept)
        ]
        if labels[0] == DROP:
            self.kinds, self.kept = [DROP] * len(labels), [True] + [False] * (len(labels) - 1)

    def rows(self) -> Iterator[Row]:
        passed, cues = _Passed(), [0] * len(self.kinds)  # those from below the item's root
        for node, kind, label in zip(self._page.nodes, self.kinds, self._labels):
            if label == ITEM:
                passed = _Passed()
            elif label == TITLE and node.name == TEXT:
                passed.title = passed.title or node.text
            if label != CHANNEL and (label != ITEM or node.name == HOLDER):
                cues[node.number] = cues[node.parent] | self._survey.own[node.number]
            if not kind.startswith("free"):
                yield ()
                continue
            side = "after" if passed.title else "before"
            found = [f"{kind}:{side}", *named("within" if node.children else "in", cues[node.number])]
            found += self._of_date(node, side, passed)
            if node.children:
                found += steps("plain_size", node.size - node.linked, (1, 30, PROSE, 150, 400))
                has_date = self._survey.has_date(node.number, node.end)
                found += flags(mostly_links=2 * node.linked > node.size, holds_date=has_date)
            elif node.name == TEXT:
                found += self._of_text(node, passed)
            yield tuple(found)

    def _of_date(self, node: Node, side: str, passed: _Passed) -> list[str]:
        dates = self._survey.dates
        if (date := dates.get(node.number)) is None:
            return flags(piece_of_date=node.parent in dates)
        is_later, is_whole = passed.dates > 0, node.name != TEXT or 2 * date.length > node.size
        passed.dates += node.name != STAMP
        found = ["date", f"date:{side}", "date:whole" if is_whole else "date:part"]
        return found + flags(
            called_date=self._survey.near(node) & BITS["date"],
            no_year=not date.year,
            later_date=is_later,
            date_in_prose=node.size > date.length + 40,
        )

    def _of_text(self, node: Node, passed: _Passed) -> list[str]:
        nodes, survey, size = self._page.nodes, self._survey, width(node.text)
        found = [
            *steps("width", size, WIDTHS),
            *steps("prose_before", passed.prose, (1, 2, 4)),
            *steps("repeated", survey.repeats[node.text], (2, 3)),
            *flags(
                sentence=node.text[-1] in ".。!?…",
                no_letters=size < 9 and node.text.lower() == node.text.upper(),
                same_as_title=node.text == passed.title,
                hashtag=node.text[0] == "#",
                counts=size < 24 and node.text[0].isdigit() and node.number not in survey.dates,
                names=size < 80 and _names(node.text),
                first_text=passed.title and not passed.texts,
            ),
        ]
        passed.prose += size >= PROSE
        passed.texts += bool(passed.title)
        line = nodes[node.parent]
        if line.name in ("a", HOLDER) and not node.elements:
            line = nodes[line.parent]
        if node.gap != BROKEN or (
            node.end < line.end and nodes[node.end].name == TEXT and nodes[node.end].gap != BROKEN
        ):
            found += ["in_line", *steps("line_width", line.size - line.linked, (30, PROSE, 150))]
        if (link := survey.link_at.get(node.number - 1)) and node in link.anchor:
            found.append("echo_text" if survey.mentions[link.url] > 1 else "link_text")
            found += flags(link_in_prose=link.in_prose, mute_text=link.is_mute)
        return found
