import io
import json
from datetime import UTC, datetime
from pathlib import Path

import feedparser
import pytest
from lxml import etree

import gmcrf
from gmcrf.io.markup import outline
from gmcrf.tasks import feeds
from gmcrf.tasks.feeds.features.fields import Remainder
from gmcrf.tasks.feeds.labels import RSS
from tests.tasks.feeds.pages import POST, URL, feed_of, framed, rows

FIXTURES = Path(__file__).with_name("fixtures")
PAGE = framed(f"<div>{rows(POST)}</div>")


def dated(*texts, language="en", before=""):
    posts = [rows(POST.replace("{d:%B %d, %Y}", text), [n]) for n, text in enumerate(texts)]
    return framed(f"<div>{before}{''.join(posts)}</div>").replace("<html>", f"<html lang={language}>")


def days(page, model=None):
    return [item.date and f"{item.date:%Y-%m-%d}" for item in feeds.make(page, URL, model).items]


def test_the_fixture_model_keeps_its_output():
    extraction = feeds.extract(FIXTURES / "page.html", URL, FIXTURES / "site.crf")
    assert extraction.feed().rss() == (FIXTURES / "page.xml").read_bytes()
    expected = json.loads((FIXTURES / "marginals.json").read_text())
    assert extraction.labelling.marginals.max(axis=1) == pytest.approx(expected, abs=2e-3)


def test_a_page_may_be_text_bytes_a_path_or_a_file(tmp_path):
    (path := tmp_path / "page.html").write_text(PAGE)
    made = [
        feeds.make(page, URL) for page in (PAGE, PAGE.encode(), PAGE.encode("utf-16"), path, io.BytesIO(PAGE.encode()))
    ]
    assert made == [feed_of(range(5))] * 5


def test_the_labels_are_edits_that_give_the_items():
    extraction = feeds.extract(PAGE, URL)
    channel = RSS.xml(extraction.survey.outline.tree, extraction.labelling.labels)
    assert channel.xpath("item/title/text()") == [item.title for item in feed_of(range(5)).items]
    assert extraction.labelling.marginals.max() <= 1.0001


@pytest.mark.parametrize(
    "base, start",
    [("", URL), ("../x/", "https://example.org/x/"), ("//cdn.example/", "https://cdn.example/"), ("javascript:x", URL)],
)
def test_links_are_absolute_and_honour_base(base, start):
    page = framed(f"<div>{rows(POST.replace('{u}', ' a b-{n}-c.html '))}</div>", f"<base href='{base}'>")
    assert [item.link for item in feeds.make(page, URL).items] == [f"{start}a%20b-{n}-c.html" for n in range(5)]


@pytest.mark.parametrize(
    "link",
    ["javascript:go()", " JaVa\tScript:go()", "data:text/html,x", "ftp://a/b", "mailto:a@b", "file:///x", "http://["],
)
def test_only_web_links_are_emitted(link):
    page = framed(f"<div>{rows(POST, range(3))}{rows(POST.replace('{u}', link), [3])}</div>")
    assert feeds.make(page, URL).items == feed_of(range(3)).items


HOSTILE = "&lt;script&gt;go()&lt;/script&gt; &lt;img src=x onerror=go()&gt; ]]&gt; &amp;amp; \x01&#2;\ufffe\"'"
AS_TEXT = "<script>go()</script> <img src=x onerror=go()> ]]> &amp; \"'"


def test_page_text_stays_text_in_the_feed_and_the_report():
    form = POST.replace("{t}", "{t} " + HOSTILE).replace("{s}", "{s} " + HOSTILE).replace("'post'", "'\"><img>'")
    head = "<script src=//x.example/x.js></script><link rel=stylesheet href=//x.example/x.css>"
    extraction = feeds.extract(
        framed(f"<div onclick=go()>{rows(form)}<img src=x></div>", head).replace("Crier", HOSTILE), URL
    )
    rss = extraction.feed().rss()
    item, right = etree.fromstring(rss).find("channel/item"), feed_of([0]).items[0]
    assert not feedparser.parse(rss).bozo
    for field in ("title", "description"):
        shown = etree.HTML(f"<p>{item.findtext(field)}").find("body/p")
        assert (shown.text, len(shown)) == (f"{getattr(right, field)} {AS_TEXT}", 0)

    report = etree.HTML(feeds.report(extraction))
    assert not report.xpath("//script | //img | //link | //a | //iframe | //@src | //@href | //@onclick | //@onerror")
    assert report.xpath("//meta[@http-equiv]/@content")[0].startswith("default-src 'none'")
    assert f"{right.title} {AS_TEXT}" in report.xpath("//section//span[contains(@title, ': title')]/text()")


def test_the_threshold_leaves_out_doubtful_items():
    extraction = feeds.extract(PAGE, URL)
    extraction.items[1].confidence = 0.4
    assert extraction.feed().items == feed_of([0, 2, 3, 4]).items and len(extraction.feed(0.3).items) == 5
    with pytest.warns(gmcrf.DataWarning, match="no item reaches the threshold"):
        assert not feeds.make(PAGE, URL, threshold=1).items
    with pytest.raises(ValueError, match="between 0 and 1"):
        extraction.feed(50)


def test_a_link_that_is_listed_twice_is_one_item():
    assert (
        feeds.make(framed(f"<div>{rows(POST, range(3)) + rows(POST, [1])}</div>"), URL).items == feed_of(range(3)).items
    )


def test_the_order_of_day_and_month_is_that_of_the_page():
    assert days(dated("01/02/2024", "25/01/2024")) == ["2024-02-01", "2024-01-25"]
    assert days(dated("01/02/2024", "01/25/2024", language="fr")) == ["2024-01-02", "2024-01-25"]
    for language, first, day in [("en", "month", "2024-01-02"), ("en-GB", "day", "2024-02-01")]:
        with pytest.warns(gmcrf.DataWarning, match=f"with the {first} first"):
            assert days(dated("01/02/2024", "01/01/2024", language=language))[0] == day


def test_a_site_model_learns_the_order_of_day_and_month():
    feed = feed_of(range(2))
    for item, day in zip(feed.items, (1, 3)):
        item.date = datetime(2024, 6, day, tzinfo=UTC)
    model = feeds.learn([(dated("01/06/2024", "03/06/2024"), feed)])
    assert days(dated("04/07/2024", "02/07/2024"), model) == ["2024-07-04", "2024-07-02"]


def test_a_missing_year_comes_from_the_page_or_not_at_all():
    assert days(dated("Mar 5", "Feb 9", before="<h2>2021</h2>")) == ["2021-03-05", "2021-02-09"]
    assert days(dated("Mar 5", "Feb 9")) == [None, None]


def test_a_date_may_be_spread_over_elements():
    assert days(dated("<b>5</b><i>Mar</i><u>2021</u>", "<b>9</b><i>Feb</i><u>2021</u>")) == ["2021-03-05", "2021-02-09"]


def test_deep_nesting_works_up_to_the_limit():
    assert len(feeds.make("<div>a" * 1500 + rows(POST), URL).items) == 5
    with pytest.raises(gmcrf.DataError, match="nested more than 2,000 deep"):
        feeds.make("<div>" * 2100 + rows(POST), URL)


def test_a_page_past_the_limit_is_refused_without_reading_it_all(monkeypatch):
    monkeypatch.setattr(outline, "LARGEST_PAGE", 1_000_000)
    stream = io.BytesIO(b"<p>x" * 500_000)
    with pytest.raises(gmcrf.DataError, match="larger than the limit of 1 MB"):
        feeds.make(stream, URL)
    assert stream.tell() == 1_000_001


@pytest.mark.parametrize("url", ["", "example.org", "/news", "file:///x", "https://"])
def test_the_address_must_be_a_web_address(url):
    with pytest.raises(gmcrf.DataError, match="must begin with http"):
        feeds.make(PAGE, url)


def test_a_path_given_as_text_is_not_taken_for_a_page():
    with pytest.raises(gmcrf.DataError, match=r"pathlib\.Path"):
        feeds.make("saved/page.html", URL)


def test_another_tasks_model_is_refused():
    with pytest.raises(gmcrf.DataError, match="not made by `gmcrf feed learn`"):
        feeds.make(PAGE, URL, gmcrf.CRF().fit([["a"]], [["X"]]))


def test_what_is_dropped_within_a_title_cannot_become_a_field():
    page = feeds.extract("<div><a href=/x></a><h2>Title<span><b>5 March 2024</b> and more</span></h2></div>", URL).page
    labels = ["channel", "item", "in:item", "link", "title", "title", "drop", "drop", "drop"]
    assert [node.text for node in page.nodes[5:]] == ["Title", "", "5 March 2024", "and more"]
    assert Remainder(page, labels).kinds == ["drop"] * 5 + ["title"] + ["drop"] * 3
