"""What can be seen of a page before any labelling: each node's place in the template, its dates, and its links."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import islice
from statistics import fmean
from typing import Any

from gmcrf.errors import DataError
from gmcrf.io.dates import Date, find_date
from gmcrf.io.markup.outline import BROKEN, CAPTION, HOLDER, HREF, STAMP, TEXT, Node, Outline, join_texts
from gmcrf.io.rss import web_address
from gmcrf.tasks.feeds.page.class_words import (
    ANCHOR,
    ANNOUNCED,
    ENTRY,
    HEADING,
    MAIN,
    MARGINS,
    ROW,
    TITLE,
    Style,
    cue_bits,
    style_of,
)

LONGEST_PATH = 300  # characters, counted from the node
PROSE = 70  # a text this wide is running text

_WIDE = re.compile("[\u2e80-\ud7ff]")
_MORE = re.compile(
    r"\W*(?:(?:read|continue|learn more|more|details|view|full story|weiter(?:lesen)?|mehr|lire|en savoir|leer|leia"
    r"|ver m[aá]i?s|saiba|leggi|lees|läs|czytaj|devamı?n?ı?|читать|далее|подробнее)"
    r"(?: \w+){0,2}\W*$|阅读|更多|查看|続き|もっと|더보기|$)",
    re.I,
)
_ASIDE = re.compile(
    r"popul|related|rela[ct]ion|recent|récent|recien|featured|trending|most |recomm|comments|beliebt|meist"
    r"|ähnlich|plus lus|más le|mais li|più let|популяр|похож|热门|推荐|相关|排行|人気|関連|ランキング|인기",
    re.I,
)
PERIOD = re.compile(r"/(?:19|20)\d\d(?:/\d\d?)?/?$")
_SEPARATORS, _DIGITS = re.compile(r"[-_+]|%20"), re.compile(r"\d+")
_LANGUAGE = re.compile(r"[a-zA-Z]{2,3}(-[a-zA-Z]{2,4})?\b")
_SLIGHT = cue_bits("byline", "topic", "social", "pager", "comment", "more")
_LOCAL = ~(MARGINS | cue_bits("main", "header"))


def width(text: str) -> int:
    """Measure a text's length, where a Chinese, Japanese or Korean character counts for about what it says."""
    return len(text) if text.isascii() else len(text) + 3 * len(_WIDE.findall(text)) // 2


@dataclass(slots=True, eq=False)
class Link:
    """A link of the page, with the text that would be its title and a guess at whether it leads an item."""

    href: Node
    anchor: Node
    url: str
    caption: Node | None  # what would be its title: in the anchor, or the heading that a "read more" belongs to
    text: str
    group: tuple[str, ...] = ()  # shared by links at the same place in the template
    column: int = 0  # tells apart a group's links within one row
    cues: int = 0  # of the caption and what is close around it
    is_mute: bool = False  # whether its own text says nothing of its target
    in_prose: bool = False
    is_slug: bool = False  # whether the address has several words or a long number
    strength: float = 0.0  # a rough guess at how much it looks like a title


class Survey:
    """The template paths, cues, dates and links of one page.

    Each list has an entry for every node of the outline.

    Attributes:
        styles: The style of each of the node's own elements.
        own_cues: The cues of those elements; `cues` has its ancestors' as well.
        tags: The tags from the root down; `paths` has their first classes too.
        dates: The date that a node's text holds. Of nested nodes, only the lowest with a whole date has one.
    """

    def __init__(self, outline: Outline, url: str) -> None:
        self.outline, self.nodes, self.url = outline, outline.nodes, web_address(url.strip(), url.strip())
        if not self.url:
            raise DataError(f"{outline.name}: the page's address must begin with http:// or https://, not {url!r:.80}")
        base = next((element.get("href") for element in outline.root.iter("base") if element.get("href")), "")
        self.base = web_address(self.url, base.strip()) or self.url
        language = _LANGUAGE.match((outline.root.get("lang") or outline.root.get("xml:lang") or "").replace("_", "-"))
        self.language = language[0] if language else "en"
        self._place_nodes()
        self._find_dates()
        self.repeats = Counter(node.text for node in self.nodes if node.name == TEXT)
        self.links = [link for node in self.nodes if node.name == HREF and (link := self._link(node))]
        self.link_at = {link.href.number: link for link in self.links}
        self.mentions = Counter(link.url for link in self.links)
        self._adopt_headings()
        self._weigh_links()

    def _place_nodes(self) -> None:
        self.styles: list[tuple[Style, ...]] = [()]
        self.own_cues, self.cues, self.tags, self.paths = [0], [0], [""], [""]
        places: dict[Any, Any] = {}  # templates repeat, and so their strings are shared
        most = 0.5 * self.nodes[0].size
        for node in islice(self.nodes, 1, None):
            key = self.tags[node.parent], self.paths[node.parent], tuple(map(style_of, node.elements))
            if key not in places:
                tags, path, styles = key
                own_cues = 0
                for style in styles:
                    tags, path, own_cues = f"{tags}/{style.tag}", f"{path}/{style.step}", own_cues | style.cues
                places[key] = styles, tags[-LONGEST_PATH:], path[-LONGEST_PATH:], own_cues
            styles, tags, path, own_cues = places[key]
            if node.size > most:  # "content-and-sidebar" is no sidebar, but a page may be little but its menu
                own_cues &= ~MARGINS | (cue_bits("menu", "footer") if 4 * node.linked > 3 * node.size else 0)
                own_cues |= sum(
                    {style.cues & MARGINS for style in styles[-1:] if style.tag in ("aside", "nav", "footer")}
                )
            elif node.leads and node.children and self._is_announced(node):
                own_cues |= ANNOUNCED
            above = self.cues[node.parent]
            if own_cues & MAIN and any(style.tag == "main" for style in styles):
                own_cues, above = own_cues & ~MARGINS, above & ~MARGINS
            self.styles.append(styles)
            self.tags.append(tags)
            self.paths.append(path)
            self.own_cues.append(own_cues)
            self.cues.append(above | own_cues)

    def _is_announced(self, node: Node) -> bool:
        """Whether the node begins with a short heading such as "Most popular"."""
        first = node.children[0]
        if not 0 < first.size < 32 or first.linked or 4 * first.size > node.size:
            return False
        return any(_ASIDE.search(leaf.text) for leaf in self.nodes[first.number : first.end])

    def _find_dates(self) -> None:
        self.dates: dict[int, Date] = {}
        for node in reversed(self.nodes):
            if node.name in (TEXT, STAMP):
                date = find_date(node.text, self.language)
                if date and (date.year or 3 * date.length > len(node.text)):
                    self.dates[node.number] = date
            elif 4 < node.size < 24 and not node.leads and node.end - node.number < 8 and node.name != HOLDER:
                within = [self.dates[n] for n in range(node.number, node.end) if n in self.dates]
                if not any(date.year for date in within):  # day, month and year may each have an element
                    date = find_date(" ".join(leaf.text for leaf in self.outline.texts(node)), self.language)
                    if date and (date.year or not within):
                        self.dates[node.number] = date
        for stamp in [self.nodes[number] for number in self.dates if self.nodes[number].name == STAMP]:
            shown = None if stamp.elements else self.dates.get(stamp.number + 1)
            if shown and shown.year and abs(shown.year - (self.dates[stamp.number].year or 0)) > 1:
                del self.dates[stamp.number]  # a template may hold a stale date beside the one that it shows
        self._dated = sorted(self.dates)

    def has_date(self, begin: int, end: int) -> bool:
        """Whether any node from `begin` up to `end` holds a date."""
        return bisect_left(self._dated, begin) < bisect_left(self._dated, end)

    def is_date(self, node: Node) -> bool:
        """Whether its text is little but a date."""
        within = range(node.number, min(node.end, node.number + 8))
        return any(n in self.dates and 2 * self.dates[n].length > node.size for n in within)

    def nearby_cues(self, node: Node) -> int:
        """Combine the cues of a node and of the ancestors that add little text to it."""
        cues = self.own_cues[node.number]
        for above in islice(self.outline.ancestors(node), 3):
            if above.size > 2 * node.size + 30:
                break
            cues |= self.own_cues[above.number]
        return cues

    def _link(self, href: Node) -> Link | None:
        if href.text in ("", "#") or not (url := web_address(self.base, href.text)):
            return None
        anchor = href if href.elements else self.nodes[href.parent]
        caption = self._caption(anchor)
        text = "" if caption is None else caption.text or join_texts(self.outline.texts(caption))
        return Link(href, anchor, url, caption, text)

    def _caption(self, anchor: Node) -> Node | None:
        """Choose the node within an anchor that would be the link's title."""
        parts = [child for child in anchor.children if child.size]
        spare = next((child for child in anchor.children if child.name == CAPTION), None)
        if not parts or (spare and spare.text.startswith(parts[0].text.rstrip(".… ")[:-1] or "\0")):
            return spare
        if anchor.end - anchor.number == 3 or self.cues[anchor.number] & HEADING:
            return anchor
        within = [node for node in self.nodes[anchor.number + 1 : min(anchor.end, anchor.number + 60)] if node.size]
        for cue in (HEADING, TITLE):
            if marked := [node for node in within if self.own_cues[node.number] & cue and not self.is_date(node)]:
                return next((node for node in marked if node.size > 14), marked[0])
        texts = [node for node in within if node.name == TEXT]
        is_line = all(text.gap != BROKEN for text in texts[1:]) and not any(map(self.is_date, parts))
        if is_line and any(not part.elements and part.name == TEXT for part in parts):
            return anchor
        texts = [node for node in texts if not self.is_date(node)] or texts  # a card: its first text of some length
        return next((node for node in texts if width(node.text) > 17), max(texts, key=lambda n: n.size, default=None))

    def _adopt_headings(self) -> None:
        """Give a mute link the plain heading beside it, unless another link to the same page has words."""
        targets = defaultdict(set)
        for link in self.links:
            targets[link.text].add(link.url)
        for link in self.links:
            is_stock = len(link.text) < 32 and (len(targets[link.text]) > 2 or bool(_MORE.match(link.text)))
            is_dated = link.caption is not None and self.is_date(link.caption)
            link.is_mute = (is_stock and not self.cues[link.anchor.number] & HEADING) or is_dated
        spoken = {link.url for link in self.links if not link.is_mute and link.caption and link.caption.size}
        headings = [
            node.number
            for node, own_cues in zip(self.nodes, self.own_cues)
            if own_cues & (HEADING | TITLE) and 0 < node.size < 250 and not self.is_date(node)
            if 2 * node.linked < node.size and not self.cues[node.number] & ANCHOR
        ]
        taken = set()
        for link in sorted(self.links, key=lambda link: (not self.is_internal(link), not link.anchor.size)):
            if link.url in spoken or PERIOD.search(link.url) or not (link.anchor.size or self.is_internal(link)):
                continue
            for above in islice(self.outline.ancestors(link.anchor), 3):
                first, last = bisect_left(headings, above.number), bisect_left(headings, above.end)
                if first < last:
                    heading = headings[max(first, bisect_left(headings, link.href.number) - 1)]
                    if heading not in taken:
                        taken.add(heading)
                        link.caption = self.nodes[heading]
                        link.text = join_texts(self.outline.texts(link.caption))
                    break

    def is_internal(self, link: Link) -> bool:
        """Whether the link stays on the page's host."""
        return link.url.split("/", 3)[2].removeprefix("www.") == self.base.split("/", 3)[2].removeprefix("www.")

    def leads_nowhere(self, link: Link) -> bool:
        """Whether it is to this page or a folder above it, or to a part of a page that another link is to."""
        address, _, fragment = link.url.partition("#")
        return (self.url + "/").startswith(address.rstrip("/") + "/") or bool(fragment and address in self.mentions)

    def is_card(self, link: Link) -> bool:
        """Whether the anchor wraps more text than its caption."""
        return link.caption is not None and link.caption in link.anchor and 0 < link.caption.size < link.anchor.size

    def is_adopted(self, link: Link) -> bool:
        """Whether the link's caption is a heading outside its anchor."""
        return link.caption is not None and link.caption not in link.anchor

    def _weigh_links(self) -> None:
        """Score how much each link looks like a title, mostly by the mean of those at its place in the template."""
        same = Counter((link.url, link.text) for link in self.links)
        rows: dict[tuple[str, ...], Counter[int]] = defaultdict(Counter)
        for link in self.links:
            anchor, adopted = link.anchor, self.is_adopted(link)
            around = self.nodes[anchor.parent]
            link.cues = self.nearby_cues(link.caption or anchor) & _LOCAL
            link.in_prose = not adopted and not link.cues & (HEADING | TITLE) and self._in_prose(anchor)
            address = link.url.split("/", 3)[-1]
            link.is_slug = len(_SEPARATORS.findall(address)) > 1 or any(len(n) > 3 for n in _DIGITS.findall(address))
            link.strength = (
                (2 if link.cues & HEADING else 1.5 if link.cues & TITLE else -1 if link.cues & _SLIGHT else 0)
                + min(width(link.text), 40) / 20
                + 0.7 * link.is_slug
                + 0.7 * (self.is_card(link) and not link.cues & (HEADING | TITLE))
                + 0.4 * (self.mentions[link.url] > same[link.url, link.text])
                - 2 * link.in_prose
                - (0.4 if adopted else 2.5 if link.is_mute else 0.5 * (not anchor.size))
                - 0.7 * (same[link.url, link.text] > 2)
                - 1.5 * self.leads_nowhere(link)
            )
            link.group = (self.tags[anchor.number], *self.paths[anchor.number].rsplit("/", 2)[1:])
            for above in (anchor, around, self.nodes[around.parent]):
                if self.own_cues[above.number] & (ROW | ENTRY | cue_bits("paragraph")):
                    link.column = min(rows[link.group][above.number], 3)
                    rows[link.group][above.number] += 1
                    break
        alike = defaultdict(list)
        tabular = {group for group, per_row in rows.items() if len(per_row) > 1 and per_row.total() <= 4 * len(per_row)}
        sizes = Counter(link.group for link in self.links)
        scripts = Counter((link.group, link.url.partition("?")[0]) for link in self.links)
        for link in self.links:
            link.column *= link.group in tabular
            if 2 < scripts[link.group, link.url.partition("?")[0]] < sizes[link.group] and "?" in link.url:
                link.column += 4  # such as the links to each item's comments
            alike[link.group, link.column].append(link)
        for links in alike.values():
            mean = fmean([link.strength for link in links])
            for link in links:
                link.strength = 0.8 * mean + 0.2 * link.strength

    def _in_prose(self, anchor: Node) -> bool:
        """Whether words run up to the link on its line."""
        if anchor.number < 2 or any(
            style.tag in ("li", "td", "div", "p", "dd") for style in self.styles[anchor.number]
        ):
            return False
        before, first = self.nodes[anchor.number - 1], self.nodes[min(anchor.number + 2, anchor.end - 1)]
        if before.name != TEXT or first.gap == BROKEN or self.is_date(before):
            return False
        line = self.nodes[anchor.parent]
        return width(before.text) > 12 or (line.size - line.linked > 2 * PROSE and before.text[-1].isalpha())


def link_shape(url: str) -> str:
    """The host and first folder of an address, and the pattern of the rest."""
    _, _, host, path = (url + "/").split("/", 3)
    first, _, rest = path.rstrip("/").partition("/")
    if not rest:
        first, rest = "", first
    parts = ["0" if part.isdigit() else "a" for part in re.split(r"[/?#]", rest)[:8]]
    return f"{host}/{_DIGITS.sub('0', first)}/{'/'.join(parts)}"
