import os
import pickle
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

import gmcrf
from gmcrf.tasks import feeds
from gmcrf.tasks.feeds import Feed, Item
from gmcrf.tasks.feeds.labels import RSS
from gmcrf.tasks.feeds.learning import TrainingPage
from gmcrf.tasks.feeds.supervision.alignment import Alignment
from gmcrf.tasks.feeds.supervision.matching import Finder
from gmcrf.tasks.feeds.supervision.pairs import read_pairs
from tests.tasks.feeds.pages import POST, SHAPES, URL, feed_of, framed, rows, story
from tools.feeds.synthetic_pages import synthetic_page


def page_of(numbers, form=POST, around="<div>{}</div>"):
    return framed(around.format(rows(form, numbers)))


def causes(model):
    return [(problem["item"], problem["cause"]) for problem in feeds.alignment(model)["problems"]]


@pytest.mark.parametrize("shape", SHAPES)
def test_one_page_teaches_each_shape(shape):
    around, form = SHAPES[shape]

    def right(numbers):
        items = map(story, numbers)
        shown = [
            Item(i.title, i.link, i.description * ("{s}" in form), i.date if "{d" in form else None) for i in items
        ]
        return Feed("The Town Crier", URL, "", shown)

    model = feeds.learn([(page_of(range(4), form, around), right(range(4)))])
    assert causes(model) == []
    assert feeds.make(page_of(range(4, 12), form, around), URL, model) == right(range(4, 12))


def test_a_site_model_overrules_the_general_one():
    """The feed wants the plain links in the footer, without the posts."""

    def page(first):
        listed = rows("<li><a href='{u}'>{t}</a></li>", range(first + 3, first + 6))
        return framed(f"<div>{rows(POST, range(first, first + 3))}</div><footer><ul>{listed}</ul></footer>")

    def right(first):
        return [Item(item.title, item.link) for item in map(story, range(first + 3, first + 6))]

    assert feeds.make(page(6), URL).items == feed_of(range(6, 9)).items
    model = feeds.learn([(page(0), Feed("", URL, "", right(0)))], complete=True)
    assert feeds.make(page(6), URL, model).items == right(6)


@pytest.mark.parametrize("shape", ["table", "dt then dd", "wrapped cards", "plain list"])
@pytest.mark.parametrize("trust", [1, 64])
def test_a_site_model_outlives_its_template(shape, trust):
    model = feeds.learn([(page_of(range(5)), feed_of(range(5)))])
    model.task_ = replace(
        model.task_, trust=trust
    )  # as if its examples had needed so much to overrule the general model
    around, form = SHAPES[shape]
    made = feeds.make(page_of(range(5, 10), form, f"<main>{around}</main>"), URL, model)
    assert feeds.compare([(feed_of(range(5, 10)), made)])["items"]["f1"] == 1


def sponsored(numbers, paid):
    posts = [rows(POST.replace("'post'", "'post paid'") if n in paid else POST, [n]) for n in numbers]
    return framed(f"<div>{''.join(posts)}</div>")


@pytest.mark.parametrize("complete, kept", [(True, [6, 8, 9, 11]), (False, range(6, 12))])
def test_an_item_that_the_feed_lacks_is_wrong_only_if_the_feed_is_complete(complete, kept):
    model = feeds.learn([(sponsored(range(5), [2]), feed_of([0, 1, 3, 4]))], complete=complete)
    assert feeds.make(sponsored(range(6, 12), [7, 10]), URL, model).items == feed_of(kept).items


def test_a_real_feed_differs_from_its_page():
    """It has other items, addresses with tracking, whole posts as descriptions, and the site's address."""
    items = [
        replace(item, link=item.link.replace("https://", "http://www.") + "/?utm_source=rss")
        for item in map(story, [0, 1, 2, 10, 11])
    ]
    items[0].description += " And then the rest of the post, which the list does not show."
    items[1].title = items[1].title.replace("votes", "agrees")
    items[2].date = items[2].date.replace(year=2020)
    model = feeds.learn([(page_of(range(6)), Feed("", "https://example.org", "", items))])
    assert sorted(causes(model)) == [
        (items[1].title, "has another title on the page"),
        (items[2].title, "has a date that is not on the page"),
        (items[4].title, "is not on the page"),
        (items[3].title, "is not on the page"),
    ]
    assert feeds.make(page_of(range(6, 12)), URL, model).items == feed_of(range(6, 12)).items


def test_of_two_places_with_a_title_the_one_with_the_record_is_learnt():
    def page(numbers, recent):
        listed = rows("<li><a href='{u}'>{t}</a></li>", recent)
        return framed(f"<div><ul>{listed}</ul></div><div>{rows(POST, numbers)}</div>")

    model = feeds.learn([(page(range(4), range(4)), feed_of(range(4)))])
    assert feeds.make(page(range(4, 8), range(4)), URL, model).items == feed_of(range(4, 8)).items


def test_items_may_lack_links():
    form = "<h2>{t}</h2><p>{s}</p>"
    right = [Item(item.title, "", item.description) for item in map(story, range(8))]
    model = feeds.learn([(page_of(range(4), form), Feed("", URL, "", right[:4]))])
    assert feeds.make(page_of(range(4, 8), form), URL, model).items == right[4:]


def test_a_saved_model_needs_nothing_else_and_can_be_built_on(tmp_path):
    model = feeds.learn([(sponsored(range(5), [2]), feed_of([0, 1, 3, 4]))], complete=True)
    model.save(tmp_path / "site.crf")
    page = sponsored(range(6, 9), [7])
    for again in (tmp_path / "site.crf", gmcrf.load(tmp_path / "site.crf"), pickle.loads(pickle.dumps(model))):
        assert feeds.make(page, URL, again).items == feed_of([6, 8]).items
    other = feeds.learn([(page_of(range(5)), feed_of(range(5)))], base=tmp_path / "site.crf")
    assert len(feeds.make(page, URL, other).items) == 3


def test_a_feed_of_another_page_is_refused():
    with pytest.raises(gmcrf.DataError, match="no item of its feed is on the page"):
        feeds.learn([(page_of(range(3)), feed_of(range(5, 9)))])


def test_aligned_labels_are_well_formed_and_give_back_the_feed():
    found = total = 0
    for seed in range(2000, 2040):
        page, feed = synthetic_page(seed)
        (pair,) = read_pairs([(page, feed)])
        lesson = TrainingPage.of(pair, True)
        channel = RSS.xml(pair.outline.tree, [label or "drop" for label in lesson.alignment.first_pass()])
        made = {(item.findtext("title"), item.findtext("link")) for item in channel}
        assert made <= {(item.title, item.link) for item in feed.items}
        found, total = found + len(made), total + len(feed.items)
    assert found > 0.98 * total > 100


def test_scores():
    right = feed_of(range(4))
    made = feed_of([0, 1, 2, 7, 8])
    made.items[0].title = "Other"
    made.items[1].date = made.items[1].date.replace(day=1)
    made.items[2].description = " ".join(made.items[2].description.split()[:10])  # of 20 words
    scores = feeds.compare([(right, made)])
    assert scores["items"] == {"precision": 0.4, "recall": 0.5, "f1": 4 / 9, "gold": 4, "predicted": 5}
    assert scores["dates"]["recall"] == 0.5
    assert scores["descriptions"]["recall"] == pytest.approx((2 + 2 / 3) / 4)
    assert feeds.compare([])["items"]["f1"] is None


@pytest.mark.skipif("GMCRF_DATA" not in os.environ, reason="needs the corpora")
@pytest.mark.parametrize("site", ["aotu", "pisoc", "chalmersctf"])
def test_a_saved_site(site):
    first, second = sorted(Path(os.environ["GMCRF_DATA"], "web/feeds", site, "train").glob("*.html"))
    assert feeds.evaluate(second, feeds.learn(first))["items"]["f1"] == 1


def test_a_site_model_learns_items_that_link_within_the_page():
    form = "<section><h2><a href='#s{n}'>{t}</a></h2><p>{s}</p></section>"
    right = [Item(story(n).title, f"{URL}#s{n}", story(n).description) for n in range(8)]
    model = feeds.learn([(page_of(range(4), form), Feed("", URL, "", right[:4]))])
    assert feeds.make(page_of(range(4, 8), form), URL, model).items == right[4:]


@pytest.mark.parametrize("tracked", ["utm_source=rss&id={}", "id={}&fbclid=7&ref=rss", "id={}#xtor=RSS-1"])
def test_tracking_parameters_matter_neither_to_learning_nor_to_scores(tracked):
    page = framed(f"<div>{rows(POST.replace('{u}', '/view?id={n}'))}</div>")
    feed = feed_of(range(5))
    for number, item in enumerate(feed.items):
        item.link = "https://example.org/view?" + tracked.format(number)
    model = feeds.learn([(page, feed)])
    assert feeds.alignment(model)["problems"] == []
    assert [own["f1"] for own in feeds.evaluate([(page, feed)], model).values()] == [1, 1, 1]


@pytest.mark.parametrize("link", ["https://example.org/s/{}", "https://elsewhere.org/{}", ""])
def test_items_that_share_a_title_do_not_each_try_all_its_places(link, monkeypatch):
    count, title, calls = 200, "Weekly update of the town", Counter()
    post = "<article><h2><a href='/s/{0}'>{1}</a></h2><p>All that is known so far about case {0}.</p></article>"
    page = "<main>" + "".join(post.format(n, title) for n in range(count))
    feed = Feed("", "https://example.org/", items=[Item(title, link.format(n)) for n in range(count)])
    exact, fields = Finder._exact, Alignment._fields

    def counted_places(*arguments):
        places = list(exact(*arguments))
        calls["places"] += len(places)
        return places

    def counted_fields(*arguments):
        calls["fields"] += 1
        return fields(*arguments)

    monkeypatch.setattr(Finder, "_exact", counted_places)
    monkeypatch.setattr(Alignment, "_fields", counted_fields)
    model = feeds.learn([(page, feed)])
    assert max(calls.values()) < 50 * count
    assert len(feeds.make(page, feed.link, model).items) == count
