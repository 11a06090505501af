import gzip
import json
import runpy
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from lxml import etree

import gmcrf
from gmcrf.tasks.edits import Schema
from gmcrf.templates import Nodes, word
from tests.tasks.feeds.pages import framed, rows, story

BOOKS = Schema({"shelf": ["book"], "book": ["name", "author"], "author": "name"})


def test_edits_give_the_output_tree():
    nodes = [
        (-1, None, "shelf"),
        (0, None, "drop"),
        (1, "menu", "drop"),
        (0, None, "shelf"),
        (3, None, "book"),
        (4, None, "name"),
        (5, "Big", "name"),
        (5, "(new)", "drop"),
        (3, None, "join:book"),
        (8, None, "in:book"),
        (9, "Sky", "name"),
        (8, None, "author"),
        (11, "A & B", "name"),
        (3, None, "book"),
    ]
    parents, texts, labels = zip(*nodes)
    assert etree.tostring(BOOKS.xml(gmcrf.Tree(parents, {"text": texts}), labels)) == (
        b"<shelf><book><name>Big Sky</name><author><name>A &amp; B</name></author></book><book/></shelf>"
    )


@pytest.mark.parametrize("parents", [[-1, 0, 0, 2], [-1, 0, 1, 1], [-1, 0, 0, 0]])
def test_the_constraints_allow_just_the_labellings_that_run(parents):
    schema, tree = Schema({"list": "entry", "entry": "name"}), gmcrf.Tree(parents, {"word": list("abcd")})
    runnable = []
    for labels in product(schema.labels, repeat=4):
        try:
            schema.run(tree, labels)
            runnable.append(labels)
        except gmcrf.DataError:
            pass
    model = gmcrf.CRF([Nodes(word), *schema.constraints()], c1=1e6).fit([tree], [[set(schema.labels)] * 4])
    assert np.exp(model.infer(tree).log_partition) == pytest.approx(len(runnable), rel=1e-4)
    assert np.isfinite(model.log_likelihood([tree] * len(runnable), list(map(list, runnable)))).all()
    assert 10 < len(runnable) < 100


@pytest.mark.parametrize("elements", [{}, {"a": ["drop"]}, {"a": ["x:y"]}, {"a": ["a"]}, {"a": ["b"], "c": ["d"]}])
def test_bad_schemas(elements):
    with pytest.raises(ValueError):
        Schema(elements)


def test_the_example_extracts_articles(tmp_path):
    (tmp_path / "html").mkdir()
    truth = {}
    for n in range(10):
        numbers = range(n, n + 4)
        page = framed(f"<div>{rows('<p>{s}</p>', numbers)}</div><aside>{rows('<p>{t}, and so on.</p>', [n])}</aside>")
        (tmp_path / f"html/{n}.html.gz").write_bytes(gzip.compress(page.encode()))
        truth[n] = {"url": f"https://{n}.example/", "articleBody": " ".join(story(k).description for k in numbers)}
    (tmp_path / "ground-truth.json").write_text(json.dumps(truth))
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/articles.py"))
    assert example["f1"](example["cross_validated"](tmp_path)) == 1
