import json
from pathlib import Path

import feedparser
import pytest
from click.testing import CliRunner
from lxml import etree

from gmcrf.cli import commands
from gmcrf.tasks import feeds
from tests.tasks.feeds.pages import MENU, POST, URL, feed_of, framed, rows

pytestmark = pytest.mark.filterwarnings("always::gmcrf.DataWarning")

PAGE = framed(f"<div>{rows(POST)}</div>")


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("site").mkdir()
    Path("site/news.html").write_text(PAGE)
    Path("site/news.xml").write_bytes(feed_of(range(5)).rss())


def run(line, stdin=None):
    return CliRunner().invoke(commands, line.split(), input=stdin, catch_exceptions=False)


def test_make_reads_a_file_or_standard_input():
    for page, stdin in [("site/news.html", None), ("-", PAGE), ("", PAGE)]:
        result = run(f"feed make {page} --url {URL}", stdin)
        assert (result.stdout_bytes, result.stderr) == (feed_of(range(5)).rss(), "")


def test_learn_reports_what_it_could_not_align_and_eval_scores():
    Path("site/news.xml").write_bytes(feed_of(range(6)).rss())
    Path("site/alone.html").write_text(PAGE)
    result = run("feed learn site -o site.crf")
    assert result.stdout == "Pages: 1. Items aligned: 5 of 6.\n"
    assert "'New ferry timetable starts in spring' is not on the page" in result.stderr
    assert "alone.html has no feed beside it" in result.stderr
    assert json.loads(run("feed learn site/news.html -o site.crf --json").stdout)["aligned"] == 5
    scores = json.loads(run("feed eval site/news.html --model site.crf --json").stdout)
    assert (scores["items"]["precision"], scores["items"]["recall"]) == (1, 5 / 6)
    assert run("feed eval site/news.html").stdout.splitlines()[1].split() == [
        "items",
        "1.0000",
        "0.8333",
        "0.9091",
        "6",
        "5",
    ]
    assert "title" in run("inspect site.crf").stdout
    assert "gmcrf feed make" in run("tag site.crf site/news.html").stderr


def test_make_edit_learn_and_make_again():
    def page(numbers, paid):
        form = POST.replace(
            "<p>", "<p>Brought to you by our readers, week after week, in every kind of weather we get.</p><p class=x>"
        )
        return framed(
            "<div>" + "".join(rows(form.replace("post", "post paid" if n == paid else "post"), [n]) for n in numbers)
        )

    Path("site/news.html").write_text(page(range(5), 1))
    made = etree.fromstring(run(f"feed make site/news.html --url {URL}").stdout_bytes)
    items = made.findall("channel/item")
    assert len(items) == 5
    made[0].remove(items[1])
    for item, right in zip(items, feed_of(range(5)).items):
        item.find("description").text = right.description
    Path("site/news.xml").write_bytes(etree.tostring(made))
    assert run("feed learn site -o site.crf --complete").exit_code == 0
    for numbers, paid in [(range(5), 1), (range(5, 11), 9)]:
        again = run(f"feed make --url {URL} --model site.crf", page(numbers, paid))
        assert feeds.read_feed(again.stdout_bytes).items == feed_of(n for n in numbers if n != paid).items


def test_an_empty_feed_is_valid_and_replaces_no_file():
    result = run(f"feed make --url {URL}", MENU)
    assert (
        result.exit_code == 0 and "no list of items" in result.stderr and not feedparser.parse(result.stdout_bytes).bozo
    )
    assert run(f"feed make site/news.html --url {URL} -o out.xml --report out.html").stdout == ""
    assert "Harbour bridge" in Path("out.html").read_text(encoding="utf-8")
    for page in (MENU, ""):
        assert run(f"feed make --url {URL} -o out.xml", page).exit_code == 1
        assert Path("out.xml").read_bytes() == feed_of(range(5)).rss()


@pytest.mark.parametrize(
    "line, message",
    [
        (f"feed make missing.html --url {URL}", "missing.html: No such file"),
        (f"feed make {URL} --url {URL}", "nothing is fetched"),
        (f"feed make site/news.html --url {URL} --report site/news.html", "would overwrite an input"),
        (f"feed make site/news.html --url {URL} --model site/news.xml", "not a gmcrf model"),
        ("feed make site/news.html --url example.org", "must begin with http"),
        ("feed learn missing -o site.crf", "missing: No such file"),
        ("feed learn site -o missing/site.crf", "does not exist"),
        ("feed learn site -o site/news.xml", "not a model"),
        ("feed learn site/news.xml -o site.crf", "no page NAME.html"),
        ("feed learn site -o site.crf --general --complete", "does not apply"),
    ],
)
def test_mistakes_get_a_message(line, message):
    result = run(line)
    assert result.exit_code and message in result.stderr
    assert Path("site/news.html").read_text() == PAGE
