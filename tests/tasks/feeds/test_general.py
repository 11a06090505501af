"""The model that ships, on pages of shapes that it must know."""

import re
import zipfile

import feedparser
import pytest

import gmcrf
from gmcrf.tasks import feeds
from gmcrf.tasks.feeds.model import GENERAL
from tests.tasks.feeds.pages import (
    CLOUD,
    FOOTER,
    MENU,
    MONTHS,
    PAGER,
    PORTAL,
    POST,
    SHAPES,
    URL,
    feed_of,
    framed,
    rows,
    story,
)
from tools.feeds.build_general import build


def pairs(feed):
    return [(item.title, item.link) for item in feed.items]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_list_gives_whole_records(shape):
    around, form = SHAPES[shape]
    feed = feeds.make(framed(around.format(rows(form)) + PAGER + CLOUD + MONTHS), URL)
    right = feed_of(range(5))
    assert pairs(feed) == pairs(right)
    assert [item.date for item in feed.items] == [item.date if "{d" in form else None for item in right.items]
    assert [item.description for item in feed.items] == [item.description * ("{s}" in form) for item in right.items]
    parsed = feedparser.parse(feed.rss())
    assert (parsed.bozo, parsed.version, [entry.id for entry in parsed.entries]) == (
        0,
        "rss20",
        [i.link for i in right.items],
    )


def test_a_portal_gives_the_stories_of_every_section():
    assert pairs(feeds.make(framed(PORTAL), URL)) == pairs(feed_of(range(11)))


@pytest.mark.parametrize("count", [1, 2])
def test_a_short_list_is_found(count):
    assert feeds.make(framed(f"<div>{rows(POST, range(count))}</div>"), URL).items == feed_of(range(count)).items


@pytest.mark.parametrize(
    "side", ["<aside>{}</aside>", "<div class=sidebar>{}</div>", "<div><h3>Most popular</h3>{}</div>"]
)
def test_a_sidebar_is_left_out(side):
    others = "<ul>" + rows("<li><a href='{u}'>{t}</a></li>", range(6, 10)) + "</ul>"
    assert pairs(feeds.make(framed(side.format(others) + f"<div>{rows(POST)}</div>"), URL)) == pairs(feed_of(range(5)))


ESSAY = "<h1>On bridges</h1>" + rows("<p>{s} As we said in <a href='{u}'>{t}</a>, nothing is settled yet. {s}</p>")
LONG_MENU = "<nav><ul>" + rows("<li><a href='{u}'>{t}</a></li>") + "</ul></nav>"
NO_LISTS = [MENU, FOOTER, CLOUD, PAGER, MONTHS, LONG_MENU, "<p>Hello</p>", "<br>", "plain words", "<script>x</script>"]
NO_LISTS += [framed(""), framed(CLOUD + PAGER + MONTHS), framed(ESSAY), framed("<h1>Not found</h1><p>Try again.</p>")]


@pytest.mark.parametrize("page", NO_LISTS, ids=range(len(NO_LISTS)))
def test_a_page_without_a_list_gives_an_empty_feed_and_says_so(page):
    with pytest.warns(gmcrf.DataWarning, match="no list of items was found"):
        parsed = feedparser.parse(feeds.make(page, URL).rss())
    assert not parsed.bozo and not parsed.entries


def names_in(model):
    fields = model.task_.fields
    second = [weight for template in range(len(fields.potentials)) for weight in fields.list_weights(template)]
    return {weight.feature for weight in [*model.weights(), *second]}


def test_every_word_in_the_shipped_model_is_in_the_source():
    source = " ".join(path.read_text(encoding="utf-8") for path in GENERAL.parents[2].rglob("*.py"))
    known = set(re.findall("[a-z]+", source.lower()))
    model = gmcrf.load(GENERAL)
    with zipfile.ZipFile(GENERAL) as file:
        description = re.sub(r'"bytes":"\w*"', "", file.read("model.json").decode())
    assert len(names := names_in(model)) > 100 and GENERAL.stat().st_size < 100_000
    assert set(re.findall("[a-z]{2,}", f"{names} {description}".lower())) <= known | {"null"}
    assert model.task_.alignment["problems"] == [] and b"http" not in GENERAL.read_bytes()


@pytest.mark.parametrize("as_shipped", [False, True])
def test_nothing_of_a_page_reaches_a_general_model(tmp_path, as_shipped):
    folder = tmp_path / "zqx"
    folder.mkdir()
    form = "<zqx-card class='zqx' id=zqx{n}><h2><a href='{u}' rel=zqx>{t}</a></h2><p>zqx {s}</p></zqx-card>"
    (folder / "zqx.html").write_text(framed(rows(form)))
    feed = feed_of(range(5))
    feed.items.append(feeds.Item("zqx is not on the page", "https://zqx.example/"))
    (folder / "zqx.xml").write_bytes(feed.rss())
    if as_shipped:
        build(tmp_path / "general.crf", [folder], synthetic=6)
    else:
        feeds.learn_general(folder).save(tmp_path / "general.crf")
    model = gmcrf.load(tmp_path / "general.crf")
    assert feeds.alignment(model)["pages"] == 1
    assert [item.link for item in feeds.make(folder / "zqx.html", URL, model).items] == [
        story(n).link for n in range(5)
    ]
    saved = (tmp_path / "general.crf").read_bytes().lower()
    assert feeds.alignment(model)["aligned"] == 5 and b"element:record" in saved
    assert not [
        word for word in ("zqx", "example", "crier", *story(0).title.lower().split()[:3]) if word.encode() in saved
    ]


def test_a_home_page_may_call_its_list_recent():
    listed = rows("<li><a href='{u}'>{t}</a> {d:%B %d, %Y}</li>")
    page = (
        f"<p>{story(0).description * 4}</p><section class=recent-posts><h2>Recent posts</h2><ul>{listed}</ul></section>"
    )
    assert pairs(feeds.make(framed(page), URL)) == pairs(feed_of(range(5)))


def test_a_cards_title_and_a_posts_references_stay_apart_from_their_neighbours():
    card = "<a href='{u}'><img src=x><article><h2>{t}</h2><p>{s}</p></article></a>"
    references = "<ul><li><a href='/r/{n}a'>check the brace usage</a></li><li><a href='/r/{n}b'>rename</a></li></ul>"
    for form in (card, POST.replace("</p>", "</p>" + references)):
        assert pairs(feeds.make(framed(f"<div>{rows(form)}</div>"), URL)) == pairs(feed_of(range(5)))


@pytest.mark.parametrize("count", [3, 4, 6])
def test_a_post_without_a_link_is_no_part_of_the_one_before(count):
    posts = rows(POST, [0]) + rows(POST.replace("{u}", "javascript:void(0)"), [1]) + rows(POST, range(2, count))
    assert feeds.make(framed(f"<div>{posts}</div>"), URL).items == feed_of([0, *range(2, count)]).items


def test_a_description_ends_before_its_read_more():
    form = POST.replace("</p><a href='{u}'>Read more</a>", " <a href='{u}#more'>Continue reading</a></p>")
    assert feeds.make(framed(f"<div>{rows(form)}</div>"), URL).items == feed_of(range(5)).items
