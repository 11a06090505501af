"""gmcrf convert, and the commands on the formats that it writes."""

import json
from pathlib import Path

import pytest

import gmcrf

COLUMNS = "Ann B-PER\nleft O\nthe O\nU.K. B-LOC\n\nBo B-PER\nsaw O\nOslo B-LOC\n\n" * 3


@pytest.mark.parametrize("format", ["brat", "inline", "xml"])
def test_a_folder_is_tagged_into_a_folder(run, format):
    Path("a.txt").write_text(COLUMNS)
    Path("gold").mkdir()
    run(f"convert a.txt --to {format} -o gold/{'a.xml' * (format == 'xml')}")
    run("train gold -o m.crf")
    run("tag m.crf gold -o predicted/")
    assert gmcrf.read_spans("predicted") == gmcrf.read_spans("gold")
    assert "exists already" in run.error("tag m.crf gold -o gold/")
    if format == "brat":
        assert json.loads(run("tag m.crf gold").stdout.splitlines()[0])["source"] == str(Path("gold/1.txt"))
        assert run("tag m.crf gold/2.ann").stdout == Path("gold/2.ann").read_text()


def test_convert_overwrites_nothing(run):
    Path("a.txt").write_text(COLUMNS)
    run("convert a.txt -o a.xml")
    assert "exists already" in run.error("convert a.txt -o a.xml")
    assert "overwrite an input" in run.error("convert a.xml -o a.xml")
    assert "exists already" in run.error("convert a.xml -o . --to brat")
    record = json.loads(run("convert a.xml -o - --to huggingface --split-at-spaces").stdout.splitlines()[0])
    assert record == {"tokens": ["Ann", "left", "the", "U.K."], "tags": ["B-PER", "O", "O", "B-LOC"]}


def test_numbered_tags(run):
    Path("a.jsonl").write_text('{"text": "Ann left", "tokens": ["Ann", "left"], "ner_tags": [1, 0]}\n' * 3)
    assert "--tag-names" in run.error("train a.jsonl -o m.crf")
    run("train a.jsonl --dev a.jsonl -o m.crf --tag-names O,B-PER")
    assert "--tag-names" in run.error("eval m.crf a.jsonl")
    assert run.json("eval m.crf a.jsonl --tag-names O,B-PER")["f1"] == 1
    assert json.loads(run("tag m.crf a.jsonl").stdout.splitlines()[0])["predicted_tags"] == ["B-PER", "O"]
    assert json.loads(run("tag m.crf a.jsonl --text").stdout.splitlines()[0])["spans"][0]["text"] == "Ann"
    assert "one file" in run.error("tag m.crf a.jsonl -o out/") and not Path("out").exists()
