"""What comes out best on a page without a list is no item, and lists that resemble it are kept."""

import pytest

from gmcrf.tasks import feeds
from gmcrf.tasks.feeds import model
from tests.tasks.feeds.pages import POST, URL, feed_of, framed, rows

ESSAY = "<h1>On bridges</h1>" + rows("<p>{s} {s}</p>", range(10))
SECTION = "<div><h3><a href=/{0}>{0}</a></h3><ul>{1}</ul></div>"
PARTS = "<li><a href=/{0}/all>Overview</a><li><a href=/{0}/new>Latest reports</a><li><a href=/{0}/views>Opinion</a>"
COMMENT = "<li><b><a href=https://u{n}.example>Reader {n}</a></b> <a href=#c{n}><time>{d:%d %B %Y}</time></a><p>{s}</p>"
BOX = (
    "<div class=card><h2><a href='https://letters.example/sign-up-now'>Subscribe to our weekly letter</a></h2>{}</div>"
)

STRAYS = {
    "menu": "<div>"
    + "".join(SECTION.format(s, PARTS.format(s)) for s in ("Town", "Sport", "Trade", "Arts"))
    + "</div>",
    "comments": f"<article>{ESSAY}</article><ol>{rows(COMMENT, range(4))}</ol>",
    "one box": BOX.format("<time>3 March 2024</time>" + rows("<p>{s} {s}</p>")),
}
LISTS = {
    "paragraphs": ("<p><b>New:</b> <a href='{u}'>{t}</a><br>{s}</p>", 10),
    "a card": ("<a href='{u}'><div>{t}</div><div>{s}</div></a>", 1),
    "a dated line": ("<ul><li><a href='{u}'>{t}</a> {d:%Y-%m-%d}</li></ul>", 1),
    "a whole post": ("<article><h2><a href='{u}'>{t}</a></h2>{d:%Y-%m-%d}" + "<p>{s}</p>" * 9 + "</article>", 1),
}


def links(page, crf=None):
    return [item.link for item in feeds.extract(page, URL, crf).feed().items]


@pytest.mark.parametrize("name", STRAYS)
def test_strays_are_no_items(name, monkeypatch):
    assert not links(STRAYS[name])
    monkeypatch.setattr(model, "strays", lambda *_: [])
    assert links(STRAYS[name]), "the page no longer tempts the CRF"


@pytest.mark.parametrize("name", LISTS)
def test_lists_that_resemble_them_are_kept(name):
    form, count = LISTS[name]
    page = framed(f"<main><h1>News</h1>{rows(form, range(count))}</main>")
    assert links(page) == [item.link for item in feed_of(range(count)).items]


def test_a_list_after_an_essay_is_kept():
    assert feeds.make(framed(f"<div>{ESSAY}</div><div>{rows(POST)}</div>"), URL).items == feed_of(range(5)).items


def test_a_sites_model_may_ask_for_strays():
    readers = [feeds.Item(f"Reader {n}", f"https://u{n}.example") for n in range(4)]
    crf = feeds.learn([(STRAYS["comments"], feeds.Feed("", URL, "", readers))])
    assert links(STRAYS["comments"], crf) == [item.link for item in readers]
