"""Labelling a page against lxml's parse of it, and time per node on trees of awkward shapes."""

import io
import random
import time
from functools import partial

import numpy as np
from common import duration, header
from lxml import etree

import gmcrf
from gmcrf.io.markup.pages import Page
from gmcrf.tasks import nodes

ITEM = (
    '<li class="post" label="item"><h2><a href="/posts/{n}" label="title" label_href="link">{title}</a></h2>'
    '<time datetime="2024-01-{day:02}" label="date">{day} January</time>'
    '<p label="summary">{text} <em>more</em></p></li>\n'
)
WORDS = "the of a field tree label random page node speed parse model feed news story about with from over new".split()  # noqa: SIM905


def timed(work, repeats):
    """(the least CPU seconds that a call took, its result). On a busy machine, wall time favours the shorter job."""
    times = []
    for _ in range(repeats):
        result, began = None, time.process_time()
        result = work()
        times.append(time.process_time() - began)
    return min(times), result


def page(items, per_list=25, labelled=False):
    """An item has 13 nodes."""
    rng = random.Random(items)
    parts = ["<!doctype html><html><head><title>Posts</title></head><body><ul>"]
    for n in range(items):
        title, text = (" ".join(rng.choices(WORDS, k=k)) for k in (5, 25))
        parts.append("</ul><ul>" * (n and not n % per_list) + ITEM.format(n=n, day=n % 28 + 1, title=title, text=text))
    data = "".join([*parts, "</ul></body></html>"]).encode()
    return data if labelled else Page(data).relabelled([None] * len(Page(data).tree))


def page_tree(data):
    return Page(data).tree


def array_tree(parents):
    size = len(parents)
    columns = {"name": [WORDS[n % 7] for n in range(size)], "word": [WORDS[n % 19] for n in range(size)]}
    return gmcrf.Tree(parents, columns | {"class": [None] * size, "id": [None] * size})


def main():
    example = page(60, labelled=True)
    models = {
        structure: nodes.train(io.BytesIO(example), structure=structure, n_jobs=1)
        for structure in ("independent", "parent-child", "triangles")
    }
    header("lxml's parse")
    data = page(1535)
    parse = timed(lambda: etree.fromstring(data, etree.HTMLParser()), 9)[0]
    for structure, model in models.items():
        seconds, labels = timed(lambda model=model: model.predict_single(page_tree(data)), 5)
        print(
            f"| {len(labels):,} nodes, {structure} | {duration(seconds)} | {duration(parse)} | {seconds / parse:.1f}× |"
        )

    model = models[nodes.STRUCTURES["markup"]]
    shapes = {
        "Items in one list": lambda n: partial(page_tree, page(n, per_list=n)),
        "Children, as a parent array": lambda n: partial(array_tree, np.minimum(np.arange(n) - 1, 0)),
        "Levels, as a parent array": lambda n: partial(array_tree, np.arange(n) - 1),
    }
    print("\n| Time per node | 1,000 | 10,000 |\n|---|--:|--:|")
    for shape, reader in shapes.items():
        runs = [timed(lambda read=read: model.predict_single(read()), 3) for read in map(reader, (1000, 10_000))]
        print(f"| {shape} |", *(f"{duration(seconds / len(labels))} |" for seconds, labels in runs))


if __name__ == "__main__":
    main()
