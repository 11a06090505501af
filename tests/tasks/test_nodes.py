import random
import re
import runpy
import sys
from pathlib import Path

import pytest

import gmcrf
from gmcrf.io.markup.pages import Page
from gmcrf.tasks import nodes
from tests.cli.conftest import Command

ROW = '<tr><td slot="club" row="{0}">{1}</td><td><a href="/{0}" slot_href="link" slotL="points">{2}</a></td></tr>\n'


def table(seed):
    rng = random.Random(seed)
    rows = (ROW.format(n, rng.choice(["Lyon", "Lens", "Metz"]), rng.randrange(99)) for n in range(rng.randint(3, 8)))
    return f'<?xml version="1.0"?>\n<table xmlns="urn:t">\n{"".join(rows)}</table>\n'


def phrase(rng, size):
    """A phrase is as good as its last word."""
    if size == 1:
        return rng.choice(["(+ good)", "(+ fine)", "(- bad)", "(- very\xa0poor)"])
    first = rng.randrange(1, size)
    left, right = phrase(rng, first), phrase(rng, size - first)
    return f"({right[1]} {left} {right})"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pages").mkdir()
    for seed in range(4):
        Path(f"pages/{seed}.xml").write_text(table(seed))
    Path("new.xml").write_text(table(9))
    rng = random.Random(0)
    for name in ("train.txt", "test.txt"):
        Path(name).write_text("".join(phrase(rng, rng.randint(1, 6)) + "\n" for _ in range(60)), encoding="utf-8")
    return Command()


@pytest.mark.parametrize("structure", ["independent", "parent-child", "siblings", "triangles"])
def test_pages(run, structure):
    run(f"train pages --task nodes --label slot,row --structure {structure} --dev new.xml --threads 1 -o m.crf")
    scores = run.json("eval m.crf new.xml")
    assert (scores["f1"], scores["gold"]) == (1, table(9).count("slot"))
    assert scores.keys() == {*gmcrf.evaluate([["a"]], [["a"]]), "root_accuracy"}
    assert "club" in run("eval m.crf pages").stdout
    assert run("tag m.crf new.xml").stdout == table(9)
    assert run("tag m.crf", re.sub(r' slot\w*="\w*"', "", table(9))).stdout.count("slot") == scores["gold"]


def test_gold_and_hidden_attributes_change_no_prediction(run):
    model = nodes.train("pages", label="slot,row", n_jobs=1)
    texts = [table(9), re.sub(r' (slot\w*|row)="\w*"', "", table(9)), table(9).replace("club", "link")]
    first, *others = model.predict_marginals([Page(text.encode(), "slot", ["row"]).tree for text in texts])
    assert others == [first, first]
    assert not [weight for weight in model.weights() if re.search("slot|@row", weight.feature)]


def test_confidence_is_written_and_then_ignored(run):
    run("train pages --task nodes --label slot --threads 1 -o m.crf")
    tagged = run("tag m.crf new.xml --confidence").stdout
    assert re.search(r'<td slot="club" row="0" slot-confidence="(0\.9|1\.0)\d{3}"', tagged)
    assert run("tag m.crf --confidence", tagged).stdout == tagged


def test_brackets(run):
    run("train train.txt --task nodes --threads 1 -o m.crf")
    scores, text = run.json("eval m.crf test.txt"), Path("test.txt").read_text(encoding="utf-8")
    assert (scores["accuracy"], scores["root_accuracy"]) == (1, 1)
    assert run("tag m.crf", re.sub(r"\([+-]", "(?", text)).stdout == text
    assert re.fullmatch(r"\(\+:0\.9\d{3} good\)", run("tag m.crf --confidence", "(? good)").stdout)
    assert run("tag m.crf --confidence", "").stdout == ""


@pytest.mark.parametrize(
    ("arguments", "text", "message"),
    [
        ("pages", "", "pages: no node has a label in the attribute 'label'; name it with --label"),
        ("pages --label 'a b'", "", "cannot be the name"),
        ("pages --structure skip", "", "one of independent"),
        ("train.txt --label slot", "", "not XML or HTML"),
        ("bad", "<a>\n<b></a>", "bad, line 2: malformed XML"),
        ("bad", "(a b)\n(a (b c)", "bad, line 2"),
        ("bad", "", "bad: the file has no trees"),
        ("missing.xml", "", "missing.xml"),
    ],
)
def test_bad_input(run, arguments, text, message):
    Path("bad").write_text(text)
    assert message in run.error(f"train {arguments} --task nodes -o m.crf")


def test_the_example(run, monkeypatch, capsysbinary):
    monkeypatch.setattr(sys, "argv", ["nodes", "slot", "pages", "new.xml"])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/nodes.py"))
    assert capsysbinary.readouterr().out == table(9).encode()


def test_real_pages(data):
    X, y = nodes.read(data / "trees/xml/soccer", "slot", ["tuple"])
    assert nodes.estimator(structure="parent-child", n_jobs=1).fit(X[:10], y[:10]).score(X[10:], y[10:]) > 0.99


def test_a_folder_of_pages_is_not_tagged(run):
    run("train pages --task nodes --label slot --threads 1 -o m.crf")
    assert "several pages" in run.error("tag m.crf pages")


def test_only_an_explicit_encoding_overrides_a_declared_one(run):
    Path("old.xml").write_bytes('<?xml version="1.0" encoding="latin-1"?><a label="x">é</a>'.encode("latin-1"))
    for command in ("train old.xml --task nodes --threads 1 -o m.crf", "eval m.crf old.xml"):
        run(command)
        assert "not utf-8" in run.error(f"{command} --encoding utf-8")
    assert "not utf-8" in run.error("tag m.crf old.xml --encoding utf-8")


def test_confidences_in_brackets_are_read_past(run):
    run("train train.txt --task nodes --threads 1 -o m.crf")
    Path("tagged.txt").write_text(run("tag m.crf test.txt --confidence").stdout, encoding="utf-8")
    assert run.json("eval m.crf tagged.txt")["f1"] == 1


def test_pages_and_lone_trees_are_no_inputs():
    page = Page('<a label="x">y</a>')
    model = nodes.estimator(n_jobs=1).fit([page.tree], [page.labels])
    for X, message in [([page], "page.tree"), (page, "page.tree"), (page.tree, "one tree")]:
        with pytest.raises(gmcrf.DataError, match=message):
            model.predict(X)
    with pytest.raises(gmcrf.DataError, match="not trained for the task nodes"):
        nodes.evaluate(model, "a.xml")
