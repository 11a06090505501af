"""The options of `gmcrf train` for big, partial and growing corpora."""

import re
from pathlib import Path

import pytest

import gmcrf

TRAIN = "train -q -o m.crf --c1 0 --tol 1e-7"


def test_several_files_are_one_corpus(run):
    Path("both.txt").write_text(Path("train.txt").read_text() + "\n" + Path("test.txt").read_text())
    apart, joined = (run.json(f"{TRAIN} {files} --dev test.txt") for files in ("train.txt test.txt", "both.txt"))
    assert apart["weights"] == joined["weights"]
    assert apart["objective"] == pytest.approx(joined["objective"], rel=1e-5)
    assert run.json("eval m.crf test.txt")["f1"] == apart["dev"]
    Path("notes.jsonl").write_text('{"text": "a", "label": [[0, 1, "X"]]}\n')
    assert "notes.jsonl: of the two files, one holds tokens" in run.error(f"{TRAIN} train.txt notes.jsonl")


def test_partial_labels_are_trained_on_and_not_scored(run):
    text = Path("train.txt").read_text()
    Path("partial.txt").write_text(re.sub(r"(?<= DT) \S+", " ?", re.sub(r"(?<= JJ) \S+", " B-NP|I-NP", text)))
    run(f"{TRAIN} partial.txt")
    assert not {"?", "B-NP|I-NP"} & set(gmcrf.load("m.crf").classes_)
    assert run.json("eval m.crf train.txt")["accuracy"] > 0.9
    hidden = len(re.findall(" (?:DT|JJ) ", text))
    assert run.json("eval m.crf partial.txt")["tokens"] == run.json("eval m.crf train.txt")["tokens"] - hidden


def test_plain_tags_name_their_marks(run):
    Path("pos.txt").write_text("a D\nb *\n\nb N/V\nc V\n\nb N\n")
    run(f"{TRAIN} pos.txt --unknown * --either /")
    assert gmcrf.load("m.crf").classes_ == ["D", "N", "V"]
    assert run.json("eval m.crf pos.txt --unknown * --either /")["tokens"] == 3


def test_training_goes_on_from_a_model_with_its_columns(run):
    run(f"{TRAIN} train.txt --inputs 0 --label 1")
    before = run.json("eval m.crf test.txt")["accuracy"]
    Path("more.txt").write_text("lol SLANG O\n\n" * 5)
    run("train -q -o m.crf --from m.crf more.txt")
    assert run("tag m.crf", "lol\n").stdout.split() == ["lol", "SLANG"]
    assert run.json("eval m.crf test.txt")["accuracy"] == pytest.approx(before, abs=0.05)
    assert "--template does not go with --from" in run.error(
        "train -o n.crf --from m.crf more.txt --template small.tpl"
    )


def test_tune_searches_what_is_not_given(run):
    report = run.json("train -q -o m.crf train.txt --dev test.txt --tune --c1 0")
    assert {row["c1"] for row in report["search"]} == {0}
    assert len({row["c2"] for row in report["search"]}) == 4
    assert report["params"]["c2"] == max(report["search"], key=lambda row: row["dev"])["c2"]
    assert "with c1" in run("train -q -o m.crf train.txt --tune").stdout


def test_a_checkpoint_resumes_and_is_never_the_model(run):
    run(f"{TRAIN} train.txt --checkpoint state --max-iter 3")
    resumed = run.json(f"{TRAIN} train.txt --checkpoint state")
    assert resumed["objective"] == run.json(f"{TRAIN} train.txt --checkpoint other")["objective"]
    assert "other data" in run.error(f"{TRAIN} test.txt --checkpoint state")
    assert "a file of its own" in run.error(f"{TRAIN} train.txt --checkpoint ./m.crf")
    assert "a file of its own" in run.error(f"{TRAIN} train.txt --checkpoint train.txt")
    assert "name another file" in run.error(f"{TRAIN} train.txt --checkpoint test.txt")


def test_too_little_memory_is_refused(run):
    assert "--min-count" in run.error(f"{TRAIN} train.txt --pairs all --memory 1MB")
