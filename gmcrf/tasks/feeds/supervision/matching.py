"""Finding a feed item's title, link, date and description on a page, where each may be spelt otherwise."""

import re
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from difflib import SequenceMatcher
from itertools import accumulate
from typing import NamedTuple
from urllib.parse import unquote

from gmcrf.io.dates import Date
from gmcrf.io.markup.outline import BROKEN, CAPTION, Node
from gmcrf.io.rss import Item
from gmcrf.tasks.feeds.page.survey import Link, Survey

REACH = 80  # nodes between a title and its link

_PLAIN_MARKS = str.maketrans("‘’“”–—", "''\"\"--", " \u00ad\u200b")
_NO_LETTER = re.compile(r"[\W_]+")
_INCIDENTAL = re.compile(r"^https?://(?:www\.)?|/?(?:index\.\w+)?(?=$|[?#])", re.I)
_TRACKER = re.compile(
    r"(?:utm|at|mtm|pk|mc|ns)_\w+=|(?:fbclid|gclid|cmpid|ncid|ocid|xtor|wt[._]mc\w*)=|(?:ref|from|source|src|via)=(?:rss|atom|feed)",
    re.I,
)


def without_tracking(url: str) -> str:
    """Remove the parameters that only say where a reader came from."""
    rest, mark, fragment = url.partition("#")
    address, _, query = rest.partition("?")
    kept = "&".join(part for part in query.split("&") if not _TRACKER.match(part))
    return address + "?" * bool(kept) + kept + ("" if _TRACKER.match(fragment) else mark + fragment)


def address_key(url: str) -> str:
    """Reduce an address to a key that ignores scheme, `www.`, escapes, tracking and the ending of a folder."""
    return _INCIDENTAL.sub("", unquote(without_tracking(url)))


def _normal_form(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().translate(_PLAIN_MARKS)


def _letters(text: str) -> str:
    return _NO_LETTER.sub("", _normal_form(text))


class Spot(NamedTuple):
    """A place where an item's title may be."""

    leaves: list[Node]
    link: Link | None
    same_title: bool
    same_link: bool


class TitleQuery(NamedTuple):
    """What decides where an item's title may be. Items with one query have the same spots."""

    title: str
    address: str | None  # the key of its links on the page
    has_link: bool


class Finder:
    """An index of a page's texts and links, in which items' titles are looked up."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._leaves = survey.outline.texts(survey.nodes[0])
        texts = [_normal_form(leaf.text) for leaf in self._leaves]
        self._text = "".join(texts)
        self._leaf_numbers = [leaf.number for leaf in self._leaves]
        self._offsets = list(accumulate(map(len, texts), initial=0))
        self._leaf_at = {offset: n for n, offset in enumerate(self._offsets)}
        self.links = defaultdict[str, list[Link]](list)
        for link in survey.links:
            self.links[address_key(link.url)].append(link)
        self._captioned = {leaf.number: link for link in survey.links for leaf in self._caption(link)}

    def _caption(self, link: Link) -> list[Node]:
        if link.caption is None:
            return []
        return [link.caption] if link.caption.name == CAPTION else self._survey.outline.texts(link.caption)

    def _address(self, item: Item) -> str | None:
        key = address_key(item.link)
        return next((address for address in (key, key.partition("#")[0]) if address in self.links), None)

    def links_to(self, item: Item) -> list[Link]:
        """List the page's links to the item's address."""
        address = self._address(item)
        return [] if address is None else self.links[address]

    def _exact(self, title: str, first_node: int, end_node: int) -> Iterator[list[Node]]:
        """The runs of leaves that spell the title and begin within this range of nodes."""
        first, end = (bisect_left(self._leaf_numbers, number) for number in (first_node, end_node))
        start, stop = self._offsets[first] - 1, self._offsets[end] + len(title)
        while title and (start := self._text.find(title, start + 1, stop)) >= 0:
            if start in self._leaf_at and start + len(title) in self._leaf_at:
                leaves = self._leaves[self._leaf_at[start] : self._leaf_at[start + len(title)]]
                if leaves[0].number < end_node:
                    yield leaves

    def _near_links(self, title: str, links: list[Link]) -> Iterator[Spot]:
        """The places of the title that are in or near one of these links, each with the closest."""
        leaves_at, links_at = dict[Node, list[Node]](), defaultdict[Node, list[Link]](list)
        for link in links:
            first_node = min(link.anchor.number, link.href.number - REACH)
            for leaves in self._exact(title, first_node, max(link.anchor.end, link.href.number + REACH)):
                leaves_at[leaves[0]] = leaves
                links_at[leaves[0]].append(link)
        for first in sorted(leaves_at, key=lambda leaf: leaf.number):
            link = min(links_at[first], key=lambda one: (first not in one.anchor, abs(one.href.number - first.number)))
            other = self._captioned.get(first.number)
            is_anothers = other and first in other.anchor and other not in links_at[first]
            if (first in link.anchor or abs(link.href.number - first.number) < REACH) and not is_anothers:
                yield Spot(leaves_at[first], link, True, True)

    def _anywhere(self, title: str, has_link: bool) -> Iterator[Spot]:
        """The places of a title whose link is not on the page."""
        for leaves in self._exact(title, 0, len(self._survey.nodes)):
            other = self._captioned.get(leaves[0].number)
            if other or not has_link:
                yield Spot(leaves, other, True, not has_link)

    def query(self, item: Item) -> TitleQuery:
        """What `spots` needs to know of an item."""
        return TitleQuery(_normal_form(item.title), self._address(item), bool(item.link))

    def spots(self, query: TitleQuery) -> list[Spot]:
        """The places where an item's title may be."""
        title, links = query.title, [] if query.address is None else self.links[query.address]
        spots = list(self._near_links(title, links) if links else self._anywhere(title, query.has_link))
        exact = {spot.leaves[0].number for spot in spots}
        for link in links:
            leaves, text = self._caption(link), _normal_form(link.text)
            if leaves and leaves[0].number not in exact:
                is_last_resort = not exact and (not link.is_mute or self._survey.is_adopted(link))
                if is_last_resort or SequenceMatcher(None, text[:200], title[:200]).ratio() > 0.5:
                    spots.append(Spot(leaves, link, text == title, True))
        return spots


def same_day(date: Date, moment: datetime, day_first: bool) -> bool:
    """Whether a page's date is within a day of a feed's, as time zones differ."""
    page_moment = date.moment(day_first, moment.year)
    return page_moment is not None and abs(page_moment.date() - moment.date()) <= timedelta(days=1)


def description_leaves(description: str, leaves: Sequence[Node]) -> tuple[list[Node], list[Node]]:
    """Find a description among an item's leaves. Either side may be cut short.

    Returns:
        The leaves that spell the description, and those that may also belong to it.
    """
    wanted, texts = _letters(description), [_letters(leaf.text) for leaf in leaves]
    matches: list[Node] = []
    doubtful: list[Node] = []
    at, follows = 0, False  # how much is spelt, and whether by the last leaf
    for number, (leaf, text) in enumerate(zip(leaves, texts) if wanted else ()):
        rest = wanted[at : at + 24]
        if not text or not rest:
            if follows := follows and leaf.gap != BROKEN:
                (doubtful if text else matches).append(leaf)
            continue
        ahead = "".join(texts[number : number + 24])
        if ahead.startswith(rest) or (follows and wanted.startswith(text, at)) or (len(rest) > 15 and rest in text):
            at, follows = at + len(text), True
        elif len(text) > 15 and (place := wanted.find(text[:32])) >= 0:
            at, follows = place + len(text), True
        else:
            follows = False
        if follows:
            matches.append(leaf)
    return matches, doubtful
