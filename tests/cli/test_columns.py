"""Files whose columns, or documents, are not the training file's."""

from pathlib import Path

import pytest

import gmcrf
from gmcrf.io.columns import chunk

ROWS = (
    "Ada NNP B-PER\nLind NNP I-PER\nvisited VBD O\nOslo NNP B-LOC\n\nthe DT O\nferry NN O\ntook VBD O\nBo NNP B-PER\n\n"
)


def write(name, *chosen, repeats=10):
    rows = [line.split() for line in (ROWS * repeats).split("\n")]
    Path(name).write_text("\n".join(" ".join(row[c] for c in chosen) if row else "" for row in rows))


def test_going_on_with_a_wider_file_needs_its_label_named(run):
    write("two.txt", 0, 2)
    write("three.txt", 0, 1, 2)
    run("train two.txt -o m.crf -q")
    assert "3 columns" in run.error("train three.txt --from m.crf -o new.crf -q")
    with pytest.raises(gmcrf.DataError, match="3 columns"):
        gmcrf.load("m.crf").partial_fit("three.txt")
    run("train three.txt --from m.crf --label 2 -o new.crf -q")
    assert gmcrf.load("new.crf").classes_ == gmcrf.load("m.crf").classes_
    assert run.json("eval new.crf two.txt")["f1"] == 1


def test_columns_that_hold_one_anothers_values_are_refused(run):
    write("three.txt", 0, 1, 2)
    write("no_tags.txt", 0, 2, repeats=1)
    write("swapped.txt", 1, 0, 2)
    write("no_gold.txt", 0, 1)
    run("train three.txt -o m.crf -q")
    assert "in the training file were the label" in run.error("tag m.crf no_tags.txt")
    assert "in the training file were input 1" in run.error("eval m.crf swapped.txt")
    assert run("tag m.crf no_gold.txt").stdout.startswith(ROWS)


def test_a_background_can_be_named(run):
    Path("numbers.txt").write_text("a 0\nb 0\nc 1\nd 2\n\n" * 5)
    Path("other.txt").write_text("a 0\nb 0\nc 2\nd 2\n\n")
    run("train numbers.txt -o m.crf -q")
    assert "means over the labels" in run("eval m.crf other.txt").stdout
    assert run.json("eval m.crf other.txt --background 0")["f1"] == 0.5


def test_a_file_without_documents_is_divided_alike_by_every_reader(run, monkeypatch):
    write("two.txt", 0, 2)
    Path("marked.txt").write_text(("-DOCSTART- O\n\n" + Path("two.txt").read_text()) * 2)
    run("train marked.txt -o m.crf --structure skip -q")
    monkeypatch.setattr(chunk, "LONGEST_DOCUMENT", 30)
    monkeypatch.setattr("gmcrf.io.files.BLOCK_SIZE", 64)
    model = gmcrf.load("m.crf")
    X, _ = gmcrf.read("two.txt", like=model.layout_)
    assert list(map(len, X)) == [24, 24, 24, 8]
    expected = [max(token.values()) for document in model.predict_marginals(X) for token in document]
    found = [float(line.split()[-1]) for line in run("tag m.crf two.txt --confidence").stdout.splitlines() if line]
    assert found == pytest.approx(expected, abs=1e-5)
