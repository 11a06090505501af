import html
from datetime import UTC, datetime, timedelta, timezone
from urllib.parse import urljoin

import feedparser
import pytest

from gmcrf import DataError
from gmcrf.io.rss import Feed, Item, read_feed, web_address

WHEN = datetime(2024, 3, 5, 14, 30, tzinfo=timezone(timedelta(hours=2)))
ITEM = Item("Fish & <chips>", "https://example.org/a?x=1&y=2", "Use Vec<T> & </b> &amp; more.", WHEN)


def test_what_is_written_is_read_back_here_and_by_feedparser():
    feed = Feed("News", "https://example.org/", "About <us>", [ITEM, Item("No link")])
    assert read_feed(feed.rss()) == feed
    parsed = feedparser.parse(feed.rss())
    first, second = parsed.entries
    assert not parsed.bozo and (first.title, first.link, first.id) == (ITEM.title, ITEM.link, ITEM.link)
    assert first.published == "Tue, 05 Mar 2024 14:30:00 +0200" and "link" not in second and len(second.id) == 32


@pytest.mark.parametrize(
    "text",
    [
        """<feed xmlns="http://www.w3.org/2005/Atom" xml:base="https://example.org/"><link rel="self" href="atom.xml"/>
        <link href="/"/><entry><title type="html">A &amp;amp; &lt;i>B&lt;/i></title>
        <link rel="edit" href="e"/><link href="a"/>
        <updated>2025-01-01T00:00:00Z</updated><published>2024-03-05T00:00:00Z</published>
        <content type="xhtml"><div xmlns="http://www.w3.org/1999/xhtml"><p>One.</p><p>Two.</p></div></content></entry></feed>""",
        """\n<?xml version="1.0"?><rss xmlns:atom="http://www.w3.org/2005/Atom" xmlns:media="m"><channel>
        <atom:link rel="self" href="https://example.org/rss"/><link>https://example.org/</link><item>
        <media:title>No</media:title><title> A &amp; B </title><guid>https://example.org/a</guid>
        <pubDate>5 March 2024</pubDate>
        <description><![CDATA[<p>One.</p><script>no</script><p>Two.</p>]]></description></item></channel></rss>""",
        """<rdf:RDF xmlns:rdf="r" xmlns="http://purl.org/rss/1.0/" xmlns:dc="d"><channel><link>https://example.org/</link>
        </channel><item><title>A &amp; B</title><link>/a</link><description>One. Two.</description>
        <dc:date>2024-03-05</dc:date></item></rdf:RDF>""",
    ],
    ids=["atom", "rss 2", "rss 1"],
)
def test_formats(text):
    feed = read_feed(text.encode())
    assert feed.link == "https://example.org/"
    assert feed.items == [Item("A & B", "https://example.org/a", "One. Two.", datetime(2024, 3, 5, tzinfo=UTC))]


@pytest.mark.parametrize(
    "text, message",
    [
        ("<html/>", "not an RSS or Atom feed"),
        ("<rss><channel>\n<title>A & B</title></channel></rss>", "line 2: malformed XML"),
        (
            "<rss><channel><item>\n<pubDate>01/02/2024</pubDate></item></channel></rss>",
            "line 2: '01/02/2024' is not a clear",
        ),
    ],
)
def test_bad_feeds(text, message):
    with pytest.raises(DataError, match=message):
        read_feed(text.encode())


def test_addresses_are_resolved_as_urljoin_does():
    for base in ("https://example.org", "http://u@example.org:81/a/b.html?q#f"):
        for reference in ("/", "/x/y?z=1#w", "/x/../y", "/x//y", "//other.example/x", "../x", "?p=2", "x/./y", "/x\ny"):
            assert web_address(base, reference) == urljoin(base, reference)


@pytest.mark.parametrize("title", ["Why <b>bold</b>", "<script>alert(1)</script>", "An <img src=x> tag", "Write &amp;"])
def test_markup_in_a_title_stays_text(title):
    feed = Feed(title, "https://example.org/", "About", [Item(title)])
    assert read_feed(feed.rss()) == feed
    parsed = feedparser.parse(feed.rss())
    for detail in (parsed.feed.title_detail, parsed.entries[0].title_detail):
        assert "<" not in detail.value and html.unescape(detail.value) == title
