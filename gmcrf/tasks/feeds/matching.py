"""Finding a feed item's title, link, date and description on a page, where each may be spelt otherwise."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from difflib import SequenceMatcher
from itertools import accumulate
from typing import NamedTuple
from urllib.parse import unquote

from gmcrf.formats.dates import Date
from gmcrf.formats.outline import BROKEN, CAPTION, Node
from gmcrf.formats.syndication import Item
from gmcrf.tasks.feeds.survey import Link, Survey

REACH = 80  # nodes between a title and its link

_PLAIN_MARKS = str.maketrans("‘’“”–—", "''\"\"--", " \u00ad\u200b")
_NO_LETTER = re.compile(r"[\W_]+")
_INCIDENTAL = re.compile(r"^https?://(?:www\.)?|/?(?:index\.\w+)?(?=$|[?#])", re.I)
_TRACKER = re.compile(
    r"(?:utm|at|mtm|pk|mc|ns)_\w+=|(?:fbclid|gclid|cmpid|ncid|ocid|xtor|wt[._]mc\w*)=|(?:ref|from|source|src|via)=(?:rss|atom|feed)",
    re.I,
)


def untracked(url: str) -> str:
    """Without the parameters that only say where a reader came from."""
    rest, mark, fragment = url.partition("#")
    address, _, query = rest.partition("?")
    kept = "&".join(part for part in query.split("&") if not _TRACKER.match(part))
    return address + "?" * bool(kept) + kept + ("" if _TRACKER.match(fragment) else mark + fragment)


def address_key(url: str) -> str:
    """Equal for addresses that differ only in scheme, `www.`, escapes, tracking or the ending of a folder."""
    return _INCIDENTAL.sub("", unquote(untracked(url)))


def _squashed(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().translate(_PLAIN_MARKS)


def _letters(text: str) -> str:
    return _NO_LETTER.sub("", _squashed(text))


class Spot(NamedTuple):
    """A place where an item's title may be."""

    leaves: list[Node]
    link: Link | None
    same_title: bool
    same_link: bool


class Finder:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._leaves = survey.outline.texts(survey.nodes[0])
        texts = [_squashed(leaf.text) for leaf in self._leaves]
        self._text = "".join(texts)
        self._leaf_at = {offset: n for n, offset in enumerate(accumulate(map(len, texts), initial=0))}
        self.links = defaultdict[str, list[Link]](list)
        for link in survey.links:
            self.links[address_key(link.url)].append(link)
        self._captioned = {leaf.number: link for link in survey.links for leaf in self._caption(link)}

    def _caption(self, link: Link) -> list[Node]:
        if link.caption is None:
            return []
        return [link.caption] if link.caption.name == CAPTION else self._survey.outline.texts(link.caption)

    def links_to(self, item: Item) -> list[Link]:
        key = address_key(item.link)
        return self.links.get(key) or self.links.get(key.partition("#")[0], [])

    def _exact(self, title: str) -> Iterator[list[Node]]:
        start = -1
        while title and (start := self._text.find(title, start + 1)) >= 0:
            if start in self._leaf_at and start + len(title) in self._leaf_at:
                yield self._leaves[self._leaf_at[start] : self._leaf_at[start + len(title)]]

    def spots(self, item: Item) -> list[Spot]:
        title, links = _squashed(item.title), self.links_to(item)
        found = []
        for leaves in self._exact(title):
            first = leaves[0]
            link = min(
                links, key=lambda one: (first not in one.anchor, abs(one.href.number - first.number)), default=None
            )
            other = self._captioned.get(first.number)
            if link and (first in link.anchor or (abs(link.href.number - first.number) < REACH)):
                if not (other and other not in links and first in other.anchor):
                    found.append(Spot(leaves, link, True, True))
            elif not links and (other or not item.link):
                found.append(Spot(leaves, other, True, not item.link))
        exact = {spot.leaves[0].number for spot in found}
        for link in links:
            leaves, text = self._caption(link), _squashed(link.text)
            if leaves and leaves[0].number not in exact:
                is_alike = SequenceMatcher(None, text[:200], title[:200]).ratio() > 0.5
                if is_alike or (not exact and (not link.is_mute or self._survey.is_adopted(link))):
                    found.append(Spot(leaves, link, text == title, True))
        return found


def same_day(date: Date, moment: datetime, day_first: bool) -> bool:
    """Time zones differ, so a day either way counts."""
    found = date.moment(day_first, moment.year)
    return found is not None and abs(found.date() - moment.date()) <= timedelta(days=1)


def described(description: str, leaves: Sequence[Node]) -> tuple[list[Node], list[Node]]:
    """(the leaves that spell the description, those that may also belong to it). Either side may be cut short."""
    wanted, texts = _letters(description), [_letters(leaf.text) for leaf in leaves]
    found: list[Node] = []
    doubtful: list[Node] = []
    at, follows = 0, False  # how much is spelt, and whether by the last leaf
    for number, (leaf, text) in enumerate(zip(leaves, texts) if wanted else ()):
        rest = wanted[at : at + 24]
        if not text or not rest:
            if follows := follows and leaf.gap != BROKEN:
                (doubtful if text else found).append(leaf)
            continue
        ahead = "".join(texts[number : number + 24])
        if ahead.startswith(rest) or (follows and wanted.startswith(text, at)) or (len(rest) > 15 and rest in text):
            at, follows = at + len(text), True
        elif len(text) > 15 and (place := wanted.find(text[:32])) >= 0:
            at, follows = place + len(text), True
        else:
            follows = False
        if follows:
            found.append(leaf)
    return found, doubtful
