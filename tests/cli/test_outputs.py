"""Which files the commands replace, and which they leave alone."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import gmcrf
from gmcrf.tasks import feeds, recipes
from gmcrf.training.optimizers import lbfgs
from tests.tasks.feeds.pages import POST, URL, feed_of, framed, rows

pytestmark = pytest.mark.usefixtures("run")

TRAIN = "train train.txt --template small.tpl -q"
MAKE = f"feed make site/news.html --url {URL}"
PEOPLE, VERBS, PLACES = ["Ada", "Bo", "Cyril"], ["left", "saw", "likes"], ["Oslo", "Lima", "Perth"]
OTHERS = ["Dana", "Emil", "Fay"], ["found", "knows", "paints"], ["Quito", "Riga", "Sofia"]


def conllu(person, verb, place):
    words = enumerate([(person, "PROPN"), (verb, "VERB"), (place, "PROPN")], 1)
    return "".join(f"{number}\t{word}\t_\t{tag}\t_\t_\t_\t_\t_\t_\n" for number, (word, tag) in words) + "\n"


def doccano(person, verb, place):
    return json.dumps({"text": f"{person} {verb} {place}", "label": [[0, len(person), "PER"]]}) + "\n"


# The options of `train`, and how a sentence is written.
FORMATS = {
    "columns": ("", "{} B-PER\n{} O\n{} B-LOC\n\n".format),
    "conllu": ("", conllu),
    "json": ("", doccano),
    "inline": ("", "<who>{}</who> {} the town of <where>{}</where> today.\n".format),
    "crfsuite": ("--format crfsuite", "PER\tw={}\tn:1\nO\tw={}\tn:2\nLOC\tw={}\tn:3\n\n".format),
    "functions": ("--task functions", "(S (NP-SBJ (NNP {})) (VP (VBD {}) (NP (NNP {}))))\n".format),
    "parse": ("--task parse", "(S (NP (NNP {})) (VP (VBD {}) (NP (NNP {}))))\n".format),
}


@pytest.fixture(autouse=True)
def files(run):
    Path("site").mkdir()
    Path("site/news.html").write_text(framed(f"<div>{rows(POST)}</div>"))
    Path("site/news.xml").write_bytes(feed_of(range(5)).rss())
    Path("run.sh").write_text("#!/bin/sh\ngmcrf tag chunk.crf test.txt\n")
    Path("notes").write_text("buy milk\n")
    Path("package.json").write_text('{"name": "site", "scripts": []}\n')
    np.savez("arrays.npz", x=np.eye(2))
    gmcrf.CRF().fit([[{"w": "a"}, {"w": "b"}]], [["A", "B"]]).save("plain.crf")


@pytest.fixture(params=[True, False], ids=["marks", "no marks"])
def has_marks(request, monkeypatch):
    """Whether the file system records which files `tag` wrote."""
    if not request.param:
        monkeypatch.delattr(os, "getxattr", raising=False)
        return False
    try:
        os.setxattr("notes", "user.test", b"")
    except (AttributeError, OSError):
        pytest.skip("needs extended attributes")
    return True


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(run, line, stdin=None):
    before = contents()
    assert "would overwrite" in run.error(line, stdin)
    assert contents() == before


def train_on_parts(run, format):
    options, sentence = FORMATS[format]
    Path("part1").write_text("".join(map(sentence, PEOPLE, VERBS, PLACES)))
    Path("part2").write_text("".join(map(sentence, *OTHERS)))
    run(f"train part1 -o m.crf -q {options}")


@pytest.mark.parametrize(
    ("command", "own_kind"),
    [
        (f"{TRAIN} -o", "chunk.crf"),
        ("train site --task nodes -o", "chunk.crf"),
        (f"{TRAIN} -o m.crf --checkpoint", None),
        ("tag chunk.crf train.txt -o", None),
        ("export plain.crf -o", "chunk.crf"),
        (f"{MAKE} -o", "site/news.xml"),
        (f"{MAKE} --report", None),
        ("feed learn site -o", "chunk.crf"),
    ],
)
def test_a_file_of_another_kind_stays(run, has_marks, command, own_kind):
    for path in contents():
        if path not in (Path("plain.crf"), own_kind and Path(own_kind)):
            assert_refused(run, f"{command} {path}")


@pytest.mark.parametrize(
    "commands",
    [
        [f"{TRAIN} -o out", f"{TRAIN} --c2 3 -o out", "train test.txt --from out -o out"],
        [f"{TRAIN} -o m.crf --checkpoint out"] * 2,
        ["export plain.crf -o out", "export plain.crf -o out --format gmcrf", "export plain.crf -o out"],
        [f"{MAKE} -o out", f"{MAKE} -o out --threshold 0.4"],
        [f"{MAKE} --report out"] * 2,
        ["feed learn site -o out", "feed learn site -o site/m.crf", "feed learn site -o site/m.crf --complete"],
        [f"tag chunk.crf test.txt -o out {option}" for option in ("", "--confidence", "--n-best 2", "")],
    ],
)
def test_an_empty_file_and_earlier_output_are_replaced(run, has_marks, commands):
    Path("out").touch()
    for command in commands:
        run(command)
    assert Path("out").stat().st_size


def test_an_input_stays_even_if_it_is_of_the_right_kind(run):
    Path("tagged").write_text(run("tag chunk.crf", "The DT\nbus NN\n").stdout)
    os.link("tagged", "hard")
    run("feed learn site -o site.crf")
    with open("tagged", "rb") as redirected:
        assert_refused(run, "tag chunk.crf -o hard", redirected)
    assert_refused(run, "export plain.crf -o ./plain.crf")
    assert_refused(run, "feed learn site --base site.crf -o site.crf")


def test_the_general_model_is_an_input_of_a_site_model(run, monkeypatch):
    monkeypatch.setattr(feeds.model, "GENERAL", Path(shutil.copy(feeds.model.GENERAL, "general.crf")))
    assert_refused(run, "feed learn site -o general.crf")


def test_the_feed_and_the_report_need_a_file_each(run):
    for options in ("-o out --report ./out", "--report -"):
        assert "a file each" in run(f"{MAKE} {options}", status=2).stderr


@pytest.mark.parametrize("format", FORMATS)
def test_tag_keeps_gold_when_the_name_of_its_output_is_forgotten(run, has_marks, format):
    train_on_parts(run, format)
    assert_refused(run, "tag m.crf -o part1 part2")
    for other in ("run.sh", "notes", "package.json", "small.tpl", "chunk.crf"):
        assert_refused(run, f"tag m.crf part2 -o {other}")


@pytest.mark.parametrize("has_marks", [True], indirect=True)
def test_tag_keeps_gold_when_it_cannot_look_ahead_at_its_data(run, has_marks):
    assert_refused(run, "tag chunk.crf -o train.txt", Path("test.txt").read_bytes())


@pytest.mark.parametrize("format", FORMATS)
def test_tag_replaces_its_output(run, has_marks, format):
    train_on_parts(run, format)
    for data in ("part1" if has_marks else "part2", "part2", "part2"):
        run(f"tag m.crf {data} -o out")
        assert Path("out").read_bytes() == run(f"tag m.crf {data}").stdout_bytes


@pytest.mark.parametrize("options", ["", "--text"])
def test_tag_runs_again_on_words_alone(run, has_marks, options):
    train_on_parts(run, "columns")
    Path("words").write_text("Dana\nfound\nQuito\n")
    for _ in range(2):
        run(f"tag m.crf words -o out {options}")


@pytest.mark.parametrize(
    ("format", "options"),
    [
        *(("columns", option) for option in ("--confidence", "--n-best 2", "--text")),
        *((format, "--confidence") for format in ("conllu", "crfsuite", "parse")),
        *((format, "--n-best 2") for format in ("conllu", "crfsuite")),
    ],
)
def test_tag_replaces_redirected_output_with_probabilities(run, has_marks, format, options):
    train_on_parts(run, format)
    Path("out").write_bytes(run(f"tag m.crf part1 {options}").stdout_bytes)
    run("tag m.crf part2 -o out")
    assert Path("out").read_bytes() == run("tag m.crf part2").stdout_bytes


def test_tag_replaces_a_redirected_tagging_of_its_gold(run, has_marks):
    Path("out").write_bytes(run("tag chunk.crf test.txt").stdout_bytes)
    assert_refused(run, "tag chunk.crf train.txt -o out")
    run("tag chunk.crf test.txt -o out --confidence")


@pytest.mark.parametrize("has_marks", [True], indirect=True)
@pytest.mark.parametrize(
    ("format", "label", "blank"),
    [("columns", r" \S+", ""), ("conllu", "PROPN|VERB", "_"), ("json", r"\[\[.*\]\]", "[]")],
)
def test_tag_keeps_the_gold_of_an_unlabelled_copy(run, has_marks, format, label, blank):
    train_on_parts(run, format)
    Path("words").write_text(re.sub(label, blank, Path("part2").read_text()))
    assert_refused(run, "tag m.crf words -o part2")


def test_tag_keeps_gold_of_another_width(run, has_marks):
    train_on_parts(run, "columns")
    Path("words").write_text("Dana\nfound\nQuito\n")
    Path("wide").write_text(Path("part1").read_text().replace(" ", " NN "))
    Path("spans").write_text('{"text": "Bo", "spans": []}\n{"text": "Al", "spans": [{"start": 0, "end": 2}]}\n')
    for arguments in ("words -o part1", "--text words -o part1", "part2 -o wide", "--text words -o spans"):
        assert_refused(run, f"tag m.crf {arguments}")
    if has_marks:
        assert_refused(run, "tag m.crf part1 -o wide")


@pytest.mark.parametrize("has_marks", [True], indirect=True)
@pytest.mark.parametrize("options", ["", "--confidence"])
def test_tag_keeps_output_that_was_corrected(run, has_marks, options):
    train_on_parts(run, "columns")
    run(f"tag m.crf part1 -o out {options}")
    later = os.stat("out").st_mtime + 5
    Path("out").write_text(Path("out").read_text().replace("B-PER B-PER", "B-PER B-LOC"))
    os.utime("out", (later, later))
    assert_refused(run, f"tag m.crf part1 -o out {options}")


def test_a_model_without_weights_replaces_none(run):
    finished = Path("chunk.crf").read_bytes()
    result = run(f"{TRAIN} --c1 100000 -o chunk.crf", status=1)
    assert "learnt nothing" in result.stderr and not gmcrf.load("chunk.empty.crf").report_["active"]
    assert Path("chunk.crf").read_bytes() == finished


def test_a_single_label_needs_no_weights(run):
    run("train - -o chunk.crf -q", "a N\nb N\n")
    assert gmcrf.load("chunk.crf").classes_ == ["N"]


def test_gold_is_not_read_as_an_input_that_shares_its_o(run):
    rows = ["Ada B-NP B-PER", "Lind I-NP I-PER", "has B-VP O", "seen I-VP O", "it B-NP O", "go B-VP O", ". O O", ""]
    Path("full").write_text("\n".join(rows * 5))
    Path("short").write_text(re.sub(r" \S+ ", " ", Path("full").read_text()))
    run("train full -o m.crf -q")
    run("tag m.crf full")
    assert "a column is missing" in run.error("tag m.crf short")


def test_a_run_that_learns_nothing_keeps_the_finished_model(run, monkeypatch):
    monkeypatch.setattr(lbfgs, "MOST_TRIALS", 0)
    finished = Path("chunk.crf").read_bytes()
    for output, saved in [("chunk.crf", "chunk.stalled.crf"), ("new.crf", "new.crf")]:
        assert json.loads(run(f"{TRAIN} -o {output} --json", status=1).stdout)["model"] == saved
        assert gmcrf.load(saved).report_["stop"] == "stalled"
    assert Path("chunk.crf").read_bytes() == finished


@pytest.mark.parametrize(
    ("stop", "saved", "status"), [("diverged", "chunk.diverged.crf", 1), ("stalled", "chunk.crf", 0)]
)
def test_a_run_that_has_learnt_fails_only_if_it_diverges(run, monkeypatch, stop, saved, status):
    monkeypatch.setattr(lbfgs.QuasiNewton, "verdict", lambda self, history, *_, **__: stop if history[3:] else None)
    partly_labelled = f"{TRAIN} --unknown O"  # otherwise a run that diverges starts again with another objective
    assert run(f"{partly_labelled} -o chunk.crf", status=status).stdout.startswith(f"{saved}: ")
    assert gmcrf.load(saved).n_iter_ == 3


def test_max_iter_is_no_failure(run):
    assert run.json(f"{TRAIN} -o chunk.crf --max-iter 2")["model"] == "chunk.crf"
    assert gmcrf.load("chunk.crf").n_iter_ == 2


def test_a_file_that_appears_during_training_stays(run, monkeypatch):
    def fit(*arguments, fitted=recipes.fitted, **options):
        Path("m.crf").write_text("notes")
        return fitted(*arguments, **options)

    monkeypatch.setattr(recipes, "fitted", fit)
    assert run.json(f"{TRAIN} -o m.crf")["model"] == "m.new.crf"
    assert Path("m.crf").read_text() == "notes"


@pytest.mark.parametrize("command", [TRAIN, "export plain.crf", "tag chunk.crf test.txt", MAKE, "feed learn site"])
def test_a_dash_is_standard_output(run, command):
    summary, piped = run(f"{command} -o out").stdout, run(f"{command} -o -")
    assert piped.stdout_bytes == Path("out").read_bytes()
    assert piped.stderr.count("\n") == summary.count("\n")
    assert not Path("-").exists()
