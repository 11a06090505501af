import io
import json
import random
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from gmcrf import CRF, DataError
from gmcrf.cli import commands
from gmcrf.metrics.tags import evaluate, report
from gmcrf.tasks import functions


def treebank(seed, count=40):
    rng = random.Random(seed)

    def noun():
        return f"(DT the) (NN {rng.choice(['mouse', 'gene', 'café', 'cell'])})"

    def predicate():
        return rng.choice(
            [
                f"(VBD saw) (NP {noun()}) (PP-TMP (IN during) (NP {noun()}))",
                f"(VBD was) (PP-LOC-PRD (IN in) (NP {noun()}))",
                f"(VBD was) (VP (VBN seen) (NP (-NONE- *-1))\r\n\t(PP-LOC=2 (IN in) (NP {noun()})))",
            ]
        )

    return "".join(f"( (S (NP-SBJ-1 {noun()})  (VP {predicate()}) (. .)) )\n" for _ in range(count))


def untagged(text):
    return re.sub("-(SBJ|TMP|LOC|PRD)", "", text)


def read(text):
    return functions.read(io.BytesIO(text.encode()))


def tagged(model, text):
    functions.tag(model, io.BytesIO(text.encode()), output := io.BytesIO())
    return output.getvalue().decode()


@pytest.fixture(scope="module")
def model():
    return functions.train(io.BytesIO(treebank(0).encode()), n_jobs=1)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("train.mrg").write_bytes(treebank(0).encode())
    Path("test.mrg").write_bytes(treebank(1).encode())
    return lambda line, stdin=None: CliRunner().invoke(commands, line.split(), stdin, catch_exceptions=False)


def test_phrases_are_labelled_with_whole_tag_sets():
    text = "(TOP (S-TTL-1-FRM (NP-SBJ (-NONE- *)) (VP=2 (VB go) (PP-PRD-LOC-3=1 (-LRB- -LRB-))))) (NN x)"
    trees, labels = read(text)
    assert labels == [["FRM-TTL", "-", "LOC-PRD"], []]
    assert [phrase["tag"] for phrase in trees[0]] == ["S", "VP", "PP"]
    assert [phrase["content"] for phrase in trees[0]] == ["go", "go", "-LRB-"]


@pytest.mark.parametrize("structure", ["independent", "parent-child", "siblings", "triangles"])
def test_every_structure_restores_the_tags(structure):
    model = functions.estimator(structure, n_jobs=1).fit(*read(treebank(0)))
    assert tagged(model, untagged(treebank(1))) == treebank(1)


def test_train_can_tune():
    train, dev = (io.BytesIO(treebank(0, count).encode()) for count in (8, 3))
    assert "search" in functions.train(train, dev, fit=CRF.tune, n_jobs=1).report_


def test_blanking_the_gold_changes_no_prediction(model):
    text = treebank(1)
    bare = re.sub(r"[-=]\d", "", untagged(text).replace("(NP (-NONE- *-1))", ""))
    wrong = text.replace("-SBJ", "-TMP").replace("(VP", "(VP-SBJ-7")
    first, *others = (
        np.concatenate(model.predict_marginals(read(own)[0], as_arrays=True))
        for own in (text, bare, wrong, bare.replace("( (S", "(ROOT (S"))
    )
    assert all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize(("percent", "expected"), [(45, "TMP"), (35, "-")])
def test_a_close_call_goes_to_the_tag(percent, expected):
    trees, labels = read("(ADVP-TMP (RB x))" * percent + "(ADVP (RB x))" * (100 - percent))
    model = functions.estimator(n_jobs=1).fit(trees, labels)
    assert model.predict(trees)[0] == ["-"]
    assert functions.predict(model, trees)[0] == [expected]


def test_only_wrong_tags_are_rewritten(model):
    form = "(S (NP{}-1=2 (DT the) (NN cell)) (VP{} (VBD was) (NP-TMP (-NONE- *)) (PP-PRD-4-LOC (IN in) (NP (NN x)))))"
    assert tagged(model, form.format("-TMP", "-LOC")) == form.format("-SBJ", "")


@pytest.mark.parametrize("text", ["", "(NN x)", "(S (-NONE- *))\n"])
def test_a_text_without_phrases_comes_back(model, text):
    assert tagged(model, text) == text


def test_scores_leave_out_untagged_phrases(model):
    gold = "(S-IMP (NP-SBJ (DT the) (NN cell)) (VP (VBD was) (PP-LOC (IN in) (NP (DT the) (NN gene)))) (. .))"
    scores = functions.scores(model, *read(gold))
    assert list(scores) == list(evaluate([["a"]], [["a"]]))
    assert [scores[key] for key in ("gold", "predicted", "correct", "tokens")] == [3, 2, 1, 5]
    assert (scores["f1"], scores["accuracy"]) == (0.4, 0.6)
    assert list(scores["labels"]) == ["IMP", "LOC", "LOC-PRD", "SBJ"]
    assert "40.00" in report(scores)


@pytest.mark.parametrize(("text", "cause"), [("\n", "no trees"), ("(S (NP-1 (NN x)))", "no phrase has a function tag")])
def test_gold_is_needed(model, text, cause):
    with pytest.raises(DataError, match=cause):
        functions.train(io.BytesIO(text.encode()))
    with pytest.raises(DataError, match=cause):
        functions.evaluate(model, io.BytesIO(text.encode()))


def test_the_commands(run):
    assert json.loads(run("train train.mrg --task functions --dev test.mrg -o m.crf -q --json").stdout)["dev"] == 1
    assert run("tag m.crf", untagged(treebank(1)).encode()).stdout_bytes == treebank(1).encode()
    assert json.loads(run("eval m.crf test.mrg --json").stdout)["f1"] == 1
    assert "LOC-PRD" in run("eval m.crf test.mrg").stdout
    assert "SBJ" in run("inspect m.crf").stdout

    Path("bad.mrg").write_text("(S (NN a))\n(S (NN b)\n")
    for line, cause in [
        ("tag m.crf bad.mrg", "bad.mrg, line 2: unbalanced"),
        ("tag m.crf test.mrg --confidence", "--confidence"),
        ("train train.mrg --task functions -o n.crf --structure chain", "parent-child"),
    ]:
        result = run(line)
        assert (result.exit_code, result.stdout) == (1, "")
        assert cause in result.stderr


def test_the_example(run, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["functions", "train.mrg", "test.mrg"])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/functions.py"))
    assert re.match(r"F1 1.0000\n.*NP-SBJ.*PP-TMP", capsys.readouterr().out)


def test_a_little_of_craft(data):
    lines = (data / "trees/craft/train.mrg").read_text(encoding="utf-8").split("\n")
    model = functions.estimator("parent-child", n_jobs=1).fit(*read("\n".join(lines[::20])))
    assert functions.scores(model, *functions.read(data / "trees/craft/dev.mrg"))["f1"] > 0.86
