"""Accuracy and speed of HTML to RSS: python benchmarks/feeds.py [dev | accuracy | synthetic | speed | dates].

F1 is averaged over sites.

accuracy  Each site is left out of the general model in turn. That model is scored on the site's test pages, and a site
          model built on it from the two training pages is scored on the test and shifted pages.
dev       The same on training pages alone, in four folds: a site model learns from one page and is scored on the other.
synthetic The shipped model, and one learnt from its saved pages alone, on the pages of other sites in web/lists.
dates     The search for dates in the pages' short texts, against dateutil's parser.
"""

import statistics
import sys
import tempfile
import warnings
from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from babel.dates import format_date
from common import GMCRF, data, duration, peak_megabytes, process, timed
from lxml import etree

from gmcrf import DataError
from gmcrf.io import dates
from gmcrf.io.markup.outline import plain_text
from gmcrf.io.rss import web_address
from gmcrf.tasks import feeds
from gmcrf.tasks.feeds import learning
from gmcrf.tasks.feeds.supervision.pairs import read_pairs
from tools.feeds.build_general import disguise, synthetic_pages

SITES = sorted(path for path in (data() / "web/feeds").iterdir() if path.is_dir())


def links_in_headings(folder):
    """The baseline that needs no training."""
    made = []
    for pair in read_pairs(folder):
        found = {}
        for a in pair.outline.root.xpath("//a[@href]"):
            heading = "*[self::h1 or self::h2 or self::h3 or self::h4 or self::h5]"
            for holder in a.xpath(f"self::a[ancestor::{heading}] | .//{heading}")[:1]:
                link = web_address(pair.url, a.get("href"))
                found.setdefault(link, feeds.Item(plain_text("".join(holder.itertext())), link))
        made.append((pair.feed, feeds.Feed("", "", "", list(found.values()))))
    return feeds.compare(made)


def general_models(folds):
    """Each site with a general model that has not seen it, trained as the shipped one is."""
    pages, synthetic = {}, synthetic_pages()
    for site in SITES:
        pairs = list(read_pairs(site / "train"))
        pages[site] = [learning.TrainingPage.of(pair, False) for pair in pairs], list(disguise(pairs))
    for fold in range(folds):
        seen = [site for site in SITES if site not in SITES[fold::folds]]
        model = learning.fit_general([*(one for k in (0, 1) for site in seen for one in pages[site][k]), *synthetic])
        yield from ((site, model) for site in SITES[fold::folds])


def accuracy(is_dev):
    rows = defaultdict(lambda: defaultdict(dict))
    for site, general in general_models(4 if is_dev else len(SITES)):
        first, second = sorted((site / "train").glob("*.html"))
        learnt, test = (first, second) if is_dev else (site / "train", site / "test")
        model = feeds.learn(learnt, base=general)
        scores = {
            "Own site": feeds.evaluate(test, model),
            "Unseen site": feeds.evaluate(site / "train" if is_dev else test, general),
            "Links in headings": links_in_headings(test),
        }
        if not is_dev and (site / "shifted").exists():
            scores["Shifted"] = {"items": feeds.evaluate(site / "shifted", model)["items"]}
            scores["Shifted, links in headings"] = {"items": links_in_headings(site / "shifted")["items"]}
        for row, own in scores.items():
            for name, measures in own.items():
                if measures["gold"]:
                    rows[row][name][site.name] = measures["f1"]
    print("| Test | Of | F1 | Sites | Worst |\n|---|---|--:|--:|---|")
    for row, own in rows.items():
        for name, by_site in own.items():
            worst = ", ".join(f"{site} {by_site[site]:.2f}" for site in sorted(by_site, key=by_site.get)[:4])
            print(f"| {row} | {name} | {statistics.mean(by_site.values()):.4f} | {len(by_site)} | {worst} |")


def synthetic_or_not():
    alone = feeds.learn_general([site / "train" for site in SITES])
    print("| General model | F1 | Pages | Empty feeds | Pages without a list |\n|---|--:|--:|--:|--:|")
    for name, model in {"Shipped": None, "Saved pages alone": alone}.items():
        scores = []
        for page in sorted((data() / "web/lists").glob("*/page.html")):
            with suppress(DataError):  # a few are not in the encoding that they declare
                scores.append(feeds.evaluate(page, model)["items"])
        f1 = [row["f1"] for row in scores if row["gold"]]
        empty = [not row["predicted"] for row in scores if not row["gold"]]
        print(f"| {name} | {statistics.mean(f1):.3f} | {len(f1)} | {sum(empty)} | {len(empty)} |")


def date_search():
    from dateutil import parser

    def with_dateutil(text):
        with suppress(ValueError, OverflowError):
            return parser.parse(text, fuzzy=True)

    def with_gmcrf(text):
        dates._search.cache_clear()
        return dates.find_date(text)

    nodes = (node for site in SITES for pair in read_pairs(site / "train") for node in pair.outline.nodes)
    texts = {node.text for node in nodes if node.name == "#text" and 3 < len(node.text) <= dates.LONGEST}
    texts = [text for text in texts if any(map(str.isdigit, text))]
    days = {datetime(2023, month, 14) for month in range(1, 13)}
    written = [(format_date(day, "long", language), day) for day in days for language in ("en", *dates.LANGUAGES)]
    print(
        f"| Search | Each of {len(texts)} texts with a digit | Taken for dates | Right of {len(written)} long dates |"
    )
    print("|---|--:|--:|--:|")
    for name, search in {"gmcrf": with_gmcrf, "dateutil": with_dateutil}.items():
        seconds, results = timed(lambda search=search: list(map(search, texts)), 9)
        read = [(search(" ".join(text.split())), day) for text, day in written]
        right = sum(bool(date) and (date.year, date.month, date.day) == day.timetuple()[:3] for date, day in read)
        print(f"| {name} | {duration(seconds / len(texts))} | {sum(map(bool, results))} | {right} |")


def long_page(megabytes):
    item = (
        "<article class=post><h2><a href='/2024/story-{0}-of-many'>Story number {0} of very many</a></h2>"
        "<time datetime=2024-03-05>5 March 2024</time><p>Summary {0}. "
        + "Some words of running text. " * 8
        + "</article>"
    )
    return "<main>" + "".join(map(item.format, range(int(megabytes * 1e6 / len(item.format(10000))))))


def speed():
    print("| Work | Median | Slowest |\n|---|--:|--:|")

    def row(work, times):
        print(f"| {work} | {duration(statistics.median(times))} | {duration(max(times))} |", flush=True)

    learnt = {site: timed(lambda site=site: feeds.learn(site / "train")) for site in SITES}
    row("`learn`, two pages", [seconds for seconds, _ in learnt.values()])
    paths = [(path, site) for site in SITES for path in (site / "test").glob("*.html")]
    pages = [
        (path.read_bytes(), feeds.read_feed(path.with_suffix(".xml")).link, learnt[site][1]) for path, site in paths
    ]
    feeds.make(*pages[0])
    for work, call in {
        "lxml's parse of a page": lambda page, url, model: etree.HTML(page),
        "`make`, general model": lambda page, url, model: feeds.make(page, url).rss(),
        "`make`, site model": lambda page, url, model: feeds.make(page, url, model).rss(),
    }.items():
        row(work, [timed(lambda page=page, call=call: call(*page))[0] for page in pages])
    make = [*GMCRF, "feed", "make", "--url", "https://example.org/"]
    with tempfile.TemporaryDirectory() as folder:
        row("`gmcrf feed make`", [process([*make, path]) for path, _ in paths[::10]])
        learn = [*GMCRF, "feed", "learn", "-o", f"{folder}/site.crf"]
        row("`gmcrf feed learn`", [process([*learn, site / "train"]) for site in SITES[::5]])
        print("\n| Page | Command | Memory |\n|---|--:|--:|")
        for megabytes in (2, 20):
            (path := Path(folder, "long.html")).write_text(long_page(megabytes))
            seconds, memory = timed(lambda path=path: peak_megabytes([*make, path]))
            print(f"| {megabytes} MB | {duration(seconds)} | {memory:.0f} MB |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    what = sys.argv[1] if len(sys.argv) > 1 else "accuracy"
    {"speed": speed, "synthetic": synthetic_or_not, "dates": date_search}.get(what, lambda: accuracy(what == "dev"))()
