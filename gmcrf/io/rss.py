"""Feeds: RSS and Atom are read, and RSS 2.0 is written.

feedparser 6.0 is not used for reading. It turns dates to UTC, so that a day can change; it drops a date that it cannot
read, where this reports its line; and it is three times slower, after 40 ms to import.
"""

import hashlib
import html
import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import format_datetime, parsedate_to_datetime
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

from gmcrf.errors import DataError
from gmcrf.io.dates import find_date
from gmcrf.io.files import Source, name_of, read_bytes
from gmcrf.io.markup.outline import Outline, join_texts, plain_text

_WEB = re.compile(r"https?://[^/?#\s]", re.I)
_UNSAFE = re.compile(r"""[\s"<>\\^`{|}\x00-\x1f\x7f]""")
_INDIRECT = re.compile(r"/[/.]|\s|[?#]$|\?#")
_MARKUP = re.compile(r"</\w+>|<(?:br|p|img|hr)\b[^<>]*>", re.I)
_ENTITY = re.compile(r"&#?\w+;")
_TAG = re.compile(r"<(/\w+|!--|[a-z]\w*)[^<>]*>", re.I)
_ATOM = "{http://www.w3.org/2005/Atom}"
_EXTENSIONS = ("media", "itunes")  # prefixes whose `title` and `description` are not the item's


@dataclass
class Item:
    """One entry of a feed.

    Attributes:
        title: Plain text.
        link: An absolute address, or "".
        description: Plain text.
        date: With a time zone, or None.
        confidence: The model's probability that this is an item. Equality ignores it.
    """

    title: str
    link: str = ""
    description: str = ""
    date: datetime | None = None
    confidence: float = field(default=1.0, compare=False)


@dataclass
class Feed:
    """A channel and its items."""

    title: str
    link: str
    description: str = ""
    items: list[Item] = field(default_factory=list)

    def rss(self) -> bytes:
        """Write the feed as RSS 2.0 in UTF-8. It holds no time of writing, so the same page gives the same bytes."""
        from lxml import etree

        def add(parent: Any, name: str, text: str, **attributes: str) -> None:
            if text := plain_text(text):
                etree.SubElement(parent, name, attributes).text = text

        root = etree.Element("rss", version="2.0")
        channel = etree.SubElement(root, "channel")
        add(channel, "title", _rss_title(self.title or self.link))
        add(channel, "link", self.link)
        # Readers take a description as HTML, so text is escaped for that as well as for XML.
        add(channel, "description", html.escape(self.description or self.title or self.link, quote=False))
        for item in self.items:
            element, link = etree.SubElement(channel, "item"), web_address(self.link, item.link) if item.link else ""
            add(element, "title", _rss_title(item.title))
            add(element, "link", link)
            add(element, "description", html.escape(item.description, quote=False))
            add(element, "pubDate", format_datetime(item.date) if item.date else "")
            digest = "" if link else hashlib.sha256(plain_text(f"{item.title} {item.date}").encode()).hexdigest()[:32]
            add(element, "guid", link or digest, isPermaLink="true" if link else "false")
        return etree.tostring(root, encoding="UTF-8", xml_declaration=True, pretty_print=True)


def _rss_title(text: str) -> str:
    """Escape a title if readers would take it for HTML.

    RSS cannot say whether a title is text or HTML, so readers guess. Others, such as "AT&T" and "Vec<T>", stay as
    they are, because some readers never unescape a title.
    """
    from lxml.html.defs import tags

    text = plain_text(text)
    has_tag = any(name[0] in "/!" or name.lower() in tags for name in _TAG.findall(text))
    return html.escape(text, quote=False) if has_tag or _ENTITY.search(text) else text


def web_address(base: str, reference: str) -> str:
    """Resolve a reference to an absolute http or https address, or to "" if it is of another kind."""
    try:
        if reference[:1] == "/" and not _INDIRECT.search(reference):  # urljoin is slow
            address = "{}://{}".format(*urlsplit(base)) + reference
        else:
            address = urljoin(base, reference)
    except ValueError:
        return ""
    return _UNSAFE.sub(lambda odd: quote(odd[0]), address) if _WEB.match(address) else ""


def read_feed(source: Source | bytes) -> Feed:
    """Read a feed in RSS 0.9 to 2.0, or Atom.

    Args:
        source: A path, a binary file, or the feed's bytes.

    Returns:
        The channel and its items, with plain texts and absolute links.

    Raises:
        DataError: If it is malformed, is no feed, or has a date that is not clear.
    """
    from gmcrf.io.markup.parsing import parse

    name = "<feed>" if isinstance(source, bytes) else name_of(source)
    if not isinstance(source, bytes):
        source = read_bytes(source)
    _, root = parse(source.lstrip(b" \t\r\n"), name, html=False)
    kind = root.tag.rpartition("}")[2]
    channel = root if kind == "feed" else root.find("{*}channel")
    if channel is None:
        raise DataError(f"{name}: this is not an RSS or Atom feed: <{kind}> has no <channel>")
    address = _link(channel, "")
    items = [_item(element, address, name) for element in root.iter("{*}item", "{*}entry")]
    return Feed(_text(_child(channel, "title")), address, _text(_child(channel, "description", "subtitle")), items)


def _child(element: Any, *names: str) -> Any:
    """Find the first child of the first of these names that is not empty."""
    children = (
        child for name in names for child in element.iterchildren("{*}" + name) if child.prefix not in _EXTENSIONS
    )
    return next((child for child in children if len(child) or (child.text or "").strip()), None)


def _text(element: Any) -> str:
    if element is None:
        return ""
    text = "".join(element.itertext())
    name = element.tag.rpartition("}")[2]
    if element.get("type") == "xhtml" or (len(element) and name != "title"):
        from lxml import etree

        return _visible_text(etree.tostring(element, encoding=str, with_tail=False).partition(">")[2])
    is_escaped_title = name == "title" and not element.tag.startswith(_ATOM) and _ENTITY.search(text)
    if element.get("type", "html" if name in ("description", "encoded") or is_escaped_title else "text") != "html":
        return plain_text(text)
    return _visible_text(text) if _MARKUP.search(text) else plain_text(html.unescape(text))


def _visible_text(markup: str) -> str:
    outline = Outline(f"<body>{markup}")
    return join_texts(outline.texts(outline.nodes[0]))


def _link(element: Any, base: str) -> str:
    base = urljoin(base, element.base or "")
    references = [
        link.get("href") or link.text
        for link in element.iterchildren("{*}link")
        if link.get("rel", "alternate") == "alternate"
    ]
    references += [guid.text for guid in element.iterchildren("guid") if _WEB.match(guid.text or "")]
    return next((web_address(base, text.strip()) for text in references if text and text.strip()), "")


def _item(element: Any, base: str, name: str) -> Item:
    date, stamp = None, _child(element, "pubDate", "published", "date", "issued", "updated")
    if stamp is not None and (date := _parse_date(_text(stamp))) is None:
        raise DataError(
            f"{name}, line {stamp.sourceline}: {_text(stamp)!r:.60} is not a clear date; write it like 2024-03-31"
        )
    description = _text(_child(element, "description", "summary", "encoded", "content"))
    return Item(_text(_child(element, "title")), _link(element, base), description, date)


def _parse_date(text: str) -> datetime | None:
    for parser in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError):
            moment = parser(text)
            return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    date = find_date(text)
    return date.moment() if date and not date.either_way else None
