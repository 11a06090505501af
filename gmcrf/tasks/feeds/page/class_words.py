"""What tags and class names say of an element, as bits. The vocabulary is closed, so no page's words reach a model."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from gmcrf.io.markup.outline import HEADINGS

# Each cue's tags, and the words of class, id, role, rel and itemprop that give it.
_SOURCES = {
    "heading": (" ".join(HEADINGS), "heading"),
    "title": ("", "title tit ttl headline hed subject titel titre titulo titolo bookmark"),
    "date": ("time", "date time datetime timestamp published pubdate posted dateline datum fecha"),
    "summary": ("", "summary excerpt description desc teaser abstract lead lede intro dek standfirst snippet blurb"),
    "byline": ("address", "author byline vcard user avatar meta metadata info credit source"),
    "topic": ("", "tag tagcloud category categories cat label badge kicker topic taxonomy cloud overline eyebrow"),
    "more": ("button", "more readmore continue button btn cta"),
    "comment": ("", "comment reply replies disqus"),
    "social": ("", "social share sharing follow subscribe newsletter"),
    "pager": ("", "pagination pager paginator paging pagenav next prev previous older newer breadcrumb"),
    "menu": ("nav menu", "nav navbar navigation menu submenu menubar dropdown toc topbar"),
    "aside": ("aside", "aside sidebar side widget complementary secondary rail blogroll"),
    "related": ("", "related popular trending recommended recent similar"),
    "advert": ("", "ad advert advertisement sponsor sponsored promo partner"),
    "header": ("header", "header masthead banner"),
    "footer": ("footer", "footer foot contentinfo copyright colophon"),
    "main": ("main", "main primary"),
    "content": ("", "content body text"),
    "entry": ("article", "post article entry hentry story card news teaser blog episode event result"),
    "hidden": ("", "hidden sr visually modal"),
    "figure": ("figure figcaption", "figure caption image img thumb thumbnail photo"),
    "row": ("li tr dt dd", ""),
    "paragraph": ("p blockquote pre", ""),
    "cell": ("td th", ""),
    "bold": ("b strong", "bold"),
    "small": ("small sub sup", "small muted"),
    "anchor": ("a", ""),
    "announced": ("", ""),  # it begins with a heading such as "Most popular"
}
BITS = {name: 1 << number for number, name in enumerate(_SOURCES)}
_OF_TAG, _OF_WORD = dict[str, int](), dict[str, int]()
for _name, _lists in _SOURCES.items():
    for _table, _words in zip((_OF_TAG, _OF_WORD), _lists):
        for _word in _words.split():
            _table[_word] = _table.get(_word, 0) | BITS[_name]
_OF_WORD["heading"] = BITS["title"]

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_NUMBER = re.compile(r"\d+")
# Classes that blog engines make from a post's own tags, or that tell of its state.
_INCIDENTAL = re.compile(r"(?:tag|category|author|has|no|with|is)-|(?:odd|even|first|last|active|current)$")
# Classes that set one property of style, as "overflow-hidden" and "text-secondary" do.
_UTILITY = re.compile(r"^(?:text|bg|border|overflow|min|max|[hw]|justify|align|hidden|visible|link)-|^btn-|:")
_NAMING = ("id", "role", "rel", "itemprop")


def cue_bits(*names: str) -> int:
    """Combine the cues of these names into one bit mask."""
    return sum(BITS[name] for name in names)


HEADING, TITLE, ANCHOR, ROW, ENTRY = (BITS[name] for name in ("heading", "title", "anchor", "row", "entry"))
ANNOUNCED, MAIN = BITS["announced"], BITS["main"]
MARGINS = cue_bits("menu", "aside", "related", "footer", "pager", "social", "comment", "advert", "hidden")


class Style(NamedTuple):
    """An element's tag and classes, and the cues that they give."""

    tag: str
    step: str  # the tag and the first class
    classes: tuple[str, ...]  # and the id, with their numbers left out
    cues: int


def style_of(element: Any) -> Style:
    """Read the tag, classes and cues of an lxml element."""
    keys = element.keys()
    if not keys:
        return _style(element.tag, "", "", "")
    naming = " ".join([element.get(key) for key in _NAMING if key in keys])
    return _style(element.tag, element.get("class", "")[:300], element.get("id", "")[:100], naming[:300])


@lru_cache(4096)
def _style(tag: str, classes: str, identifier: str, naming: str) -> Style:
    if tag in ("html", "body"):  # their classes describe the page, and not a part of it
        return Style(tag, tag, (), 0)
    names = _NUMBER.sub("", classes).split()
    lasting = [name for name in names if not _INCIDENTAL.match(name)]
    telling = [name for name in (names if len(names) < 4 else lasting) if not _UTILITY.search(name)]
    cues = _OF_TAG.get(tag, 0)
    for word in _WORD.findall(" ".join(telling) + " " + ("" if tag in HEADINGS else naming)):
        cues |= _OF_WORD.get(word := word.lower()) or _OF_WORD.get(word.removesuffix("s"), 0)
    names += ["#" + _NUMBER.sub("", identifier)] if identifier else []
    return Style(tag, f"{tag}.{lasting[0]}" if lasting else tag, tuple(names[:12]), cues)


@lru_cache(4096)
def cue_features(prefix: str, cues: int) -> tuple[str, ...]:
    """List a feature `prefix=name` for each cue in a bit mask."""
    return tuple(f"{prefix}={name}" for name, bit in BITS.items() if cues & bit)
