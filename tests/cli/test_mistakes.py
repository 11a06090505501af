"""gmcrf errors, suspects and eval --folds, and the files that they write."""

import csv
import json
from pathlib import Path

import lxml.html
import pytest

import gmcrf
from gmcrf.improve import find_errors

MARKUP = '</p><script>alert("x")</script><img src=x>'


def test_errors_agree_with_eval_in_every_form(run):
    scores, result = run.json("eval chunk.crf test.txt"), run.json("errors chunk.crf test.txt")
    assert all(result[key] == scores[key] for key in ("gold", "predicted", "correct"))
    count = len(result["errors"])
    assert sum(result["counts"].values()) == count > 2
    table = run("errors chunk.crf -", Path("test.txt").read_bytes()).stdout
    assert sum(line.startswith("line ") for line in table.splitlines()) == count
    assert run("errors chunk.crf test.txt -o page.html").stdout.startswith(f"{count} errors in test.txt: ")
    rows = lxml.html.parse("page.html").xpath("//li")
    assert [row.get("data-kind") for row in rows] == [error["kind"] for error in result["errors"]]
    run("errors chunk.crf test.txt -o table.csv --top 2")
    rows = list(csv.DictReader(Path("table.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert [row["place"] for row in rows] == [error["place"] for error in result["errors"][:2]]


def test_folds_with_and_without_a_model(run):
    scores = run.json("eval test.txt --folds 2")
    assert run.json("eval chunk.crf test.txt --folds 2") == scores
    assert run.json("errors test.txt --folds 2")["correct"] == scores["correct"]
    result = run("eval - --folds 2 --label 1 --inputs 0 --confusion -q", Path("test.txt").read_bytes())
    assert "Plain tags" in result.stdout and "pool 2 folds" in result.stdout and not result.stderr


def test_suspects_are_ranked(run):
    suspects = run.json("suspects test.txt --folds 2 --top 4 -o suspects.csv")["suspects"]
    rows = list(csv.DictReader(Path("suspects.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert [float(row["score"]) for row in rows] == sorted((round(one["score"], 2) for one in suspects), reverse=True)
    assert len(rows) == 4 and "suggested label" in rows[0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("eval test.txt", "give MODEL and DATA, or --folds"),
        ("eval chunk.crf", "Missing argument 'DATA'"),
        ("suspects chunk.crf", "Missing argument 'DATA'"),
        ("errors chunk.crf test.txt train.txt", "extra argument"),
        ("errors chunk.crf test.txt --seed 1", "--seed needs --folds"),
        ("errors chunk.crf test.txt -o errors.xlsx", "must end in .html"),
    ],
)
def test_misuse(run, line, message):
    assert message in run(line, status=2).stderr


@pytest.mark.parametrize("name", ["mine.html", "mine.csv"])
def test_only_an_earlier_output_is_replaced(run, name):
    Path(name).write_text("<!doctype html>\nmy notes\n")
    assert "would overwrite" in run.error(f"suspects test.txt -o {name}")
    assert "my notes" in Path(name).read_text()
    Path(name).unlink()
    for _ in range(2):
        run(f"errors chunk.crf test.txt -o {name}")


def test_users_text_stays_text(tmp_path):
    texts = ["=1+1 left", f"{MARKUP} \x1b[31m \u202e \ud800 x", "IBM قالت الشركة اليوم"]
    gold = [[(0, 4, "@A")], [(0, len(MARKUP), MARKUP)], [(4, 8, "B")]]
    errors = find_errors(gmcrf.tagger().fit(["zzz a b c d e"] * 3, [[(0, 3, "Z")], [], []]), texts, gold)
    errors.save(tmp_path / "page.html")
    errors.save(tmp_path / "table.csv")
    page = lxml.html.parse(tmp_path / "page.html")
    assert len(page.xpath("//script")) == 1 and not page.xpath("//img | //*[@src or @href]")
    assert MARKUP in page.xpath("//mark/text()") and MARKUP in page.xpath("//option/@value")
    assert [row.get("dir") for row in page.xpath("//li/p")] == [None, None, "rtl"]
    table = (tmp_path / "table.csv").read_text(encoding="utf-8-sig")
    assert list(csv.reader(table.splitlines()))[1][2:4] == ["'=1+1", "'@A"]
    for shown in (repr(errors), errors._repr_html_(), (tmp_path / "page.html").read_text(encoding="utf-8")):
        assert not {"\x1b", "\u202e"} & set(shown)
    assert "<script" not in errors._repr_html_()
    assert json.loads(json.dumps(errors.to_dict()))["errors"][0]["gold"][0]["text"] == "=1+1"
