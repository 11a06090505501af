"""The commands tag, eval and inspect, on column files."""

import re
from pathlib import Path

import pytest
from seqeval import metrics

import gmcrf
from gmcrf.templates import word

MEASURES = {"accuracy", "precision", "recall", "f1"}


def column(text, index):
    return [[line.split()[index] for line in block.splitlines()] for block in text.strip().split("\n\n")]


def test_tag_adds_a_last_column(run):
    text = run("tag chunk.crf test.txt").stdout
    assert re.sub(r" \S+$", "", text, flags=re.MULTILINE) == Path("test.txt").read_text()
    assert column(text, -1) == gmcrf.load("chunk.crf").predict(gmcrf.read("test.txt")[0])


@pytest.mark.parametrize("arguments", ["", "-", "--threads 1"])
def test_tag_reads_standard_input(run, arguments):
    assert (
        run(f"tag chunk.crf {arguments}", Path("test.txt").read_bytes()).stdout == run("tag chunk.crf test.txt").stdout
    )


@pytest.mark.parametrize("gold", ["", " O", " _"], ids=["removed", "O", "blank"])
def test_the_gold_changes_no_prediction(run, gold):
    blanked = re.sub(r" \S+$", gold, Path("test.txt").read_text(), flags=re.MULTILINE)
    found, expected = run("tag chunk.crf --confidence", blanked), run("tag chunk.crf test.txt --confidence")
    for index in (-2, -1):
        assert column(found.stdout, index) == column(expected.stdout, index)


@pytest.mark.parametrize("options", ["", "--confidence", "--n-best 2"])
@pytest.mark.parametrize("text", ["", "\n\n"])
def test_tag_passes_on_a_file_without_tokens(run, text, options):
    assert run(f"tag chunk.crf {options}", text).stdout == text


def test_tabs_and_crlf_are_kept(run):
    assert run("tag chunk.crf", b"The\tDT\r\ndog\tNN\r\n").stdout_bytes == b"The\tDT\tB-NP\r\ndog\tNN\tI-NP\r\n"


def test_confidence_is_the_marginal_of_the_label(run):
    text = run("tag chunk.crf test.txt --confidence").stdout
    expected = gmcrf.load("chunk.crf").predict_marginals(gmcrf.read("test.txt")[0])
    assert column(text, -2) == column(run("tag chunk.crf test.txt").stdout, -1)
    for labels, numbers, rows in zip(column(text, -2), column(text, -1), expected, strict=True):
        assert list(map(float, numbers)) == pytest.approx([row[label] for row, label in zip(rows, labels)], abs=2e-6)


def test_n_best(run):
    text = run("tag chunk.crf test.txt --n-best 3").stdout
    ranked = gmcrf.load("chunk.crf").predict_n_best(gmcrf.read("test.txt")[0], 3)
    expected = [candidate for candidates in ranked for candidate in candidates]
    assert [(labels, float(p)) for p, *labels in column(text, -1)] == [
        (ls, pytest.approx(p, abs=1e-6)) for ls, p in expected
    ]
    assert re.findall(r"^# rank = (\d)", text, re.MULTILINE) == list("123") * len(ranked)
    assert "--confidence" in run("tag chunk.crf test.txt --n-best 3 --confidence", status=2).stderr


@pytest.mark.parametrize("gap", ["\n", "\n\n"])
def test_docstart_is_written_back_but_not_trained_on_or_scored(run, gap):
    marker = "-DOCSTART- -X- O" + gap
    Path("docs.txt").write_text(marker + Path("test.txt").read_text().replace("\n\n", "\n\n" + marker, 2))
    lines = run("tag chunk.crf docs.txt").stdout.splitlines()
    assert lines.count("-DOCSTART- -X- O O") == 3
    assert [line for line in lines if line and line[0] != "-"] == list(
        filter(None, run("tag chunk.crf test.txt").stdout.splitlines())
    )
    assert run.json("eval chunk.crf docs.txt") == run.json("eval chunk.crf test.txt")
    reports = [run.json(f"train {name} -o m.crf --template small.tpl") for name in ("docs.txt", "test.txt")]
    assert reports[0]["objective"] == reports[1]["objective"]


@pytest.mark.parametrize("strict", [False, True])
def test_eval_agrees_with_seqeval_on_the_output_of_tag(run, strict):
    Path("stray.txt").write_text(Path("test.txt").read_text().replace("B-PP", "I-PP", 3))
    text = run("tag chunk.crf stray.txt").stdout
    gold, found = column(text, -2), column(text, -1)
    scores = run.json("eval chunk.crf stray.txt" + " --strict" * strict)
    expected = metrics.classification_report(
        gold, found, output_dict=True, mode="strict" if strict else None, zero_division=0
    )
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(gold, found))
    for ours, theirs in [(scores, expected["micro avg"]), (scores["labels"]["PP"], expected["PP"])]:
        assert ours.keys() >= MEASURES
        assert [ours["precision"], ours["recall"], ours["f1"]] == pytest.approx(
            [theirs[key] for key in ("precision", "recall", "f1-score")]
        )


def test_eval_prints_a_table_and_reads_standard_input(run):
    table = run("eval chunk.crf -", Path("test.txt").read_bytes()).stdout
    assert f"{100 * run.json('eval chunk.crf test.txt')['f1']:.2f}" in table


def test_eval_counts_an_unseen_label_as_an_error(run):
    assert run.json("eval chunk.crf -", "The DT B-LST\ndog NN I-LST\n")["labels"]["LST"]["recall"] == 0


def test_inspect(run):
    found, model = run.json("inspect chunk.crf --top 2"), gmcrf.load("chunk.crf")
    assert (found["labels"], found["scheme"]) == (model.classes_, "IOB2")
    assert found["active"] == sum(template["active"] for template in found["templates"]) == len(model.weights())
    strongest = found["templates"][0]["strongest"]
    assert len(strongest) == 2
    text = run("inspect chunk.crf --top 2").stdout
    assert all(piece in text for piece in ["B-NP", "IOB2", f"{found['active']:,}", strongest[0]["feature"]])


@pytest.mark.parametrize("command", ["tag {} test.txt", "eval {} test.txt", "inspect {}"])
@pytest.mark.parametrize(
    ("model", "cause"), [("missing.crf", "No such file"), ("train.txt", "not a gmcrf model"), ("cut.crf", "truncated")]
)
def test_a_bad_model(run, command, model, cause):
    Path("cut.crf").write_bytes(Path("chunk.crf").read_bytes()[:5000])
    assert re.search(f"{model}: .*{cause}", run.error(command.format(model)))


def test_a_model_with_the_users_functions(run):
    gmcrf.CRF(gmcrf.Nodes(word.map(len))).fit([["a", "bb"]], [["P", "Q"]]).save("own.crf")
    assert "'len'" in run.error("tag own.crf test.txt")


@pytest.mark.parametrize(
    ("command", "text", "expected"),
    [
        ("tag", b"The\n", "line 1"),
        ("tag", b"The DT x y\n", "line 1"),
        ("tag", b"The DT\ndog\n", "line 2"),
        ("tag", b"The DT\ncaf\xe9 NN\n", "line 2.*--encoding"),
        ("eval", b"The DT\n", "line 1.*gold"),
        ("eval", b"", "no tokens"),
    ],
)
def test_bad_data(run, command, text, expected):
    Path("bad.txt").write_bytes(text)
    assert re.search(rf"bad\.txt.*{expected}", run.error(f"{command} chunk.crf bad.txt"))


def test_tag_replaces_its_output_only_when_all_went_well(run):
    assert not run("tag chunk.crf test.txt -o out").stdout
    tagged = Path("out").read_bytes()
    assert tagged == run("tag chunk.crf test.txt -o -").stdout_bytes
    files = set(Path().iterdir())
    assert run.error("tag chunk.crf absent.txt -o out").startswith("Error: absent.txt: ")
    run.error("tag chunk.crf -o out", b"a b\n\xff c\n")
    assert (Path("out").read_bytes(), set(Path().iterdir())) == (tagged, files)


def test_tag_overwrites_neither_its_data_nor_its_model(run):
    Path("link").symlink_to("test.txt")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for output in ("test.txt", "link", "chunk.crf"):
        assert "would overwrite" in run.error(f"tag chunk.crf test.txt -o {output}")
    with open("test.txt", "rb") as redirected:
        assert "would overwrite" in run.error("tag chunk.crf -o test.txt", redirected)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_draft_of_the_output_is_not_read_as_a_text(run):
    Path("texts").mkdir()
    Path("texts/a.txt").write_text("Ada lives in Oslo")
    run("train train.txt --inputs 0 --max-iter 3 -o m.crf")
    run("tag m.crf texts --text -o texts/found.jsonl")
    assert len(Path("texts/found.jsonl").read_text().splitlines()) == 1
