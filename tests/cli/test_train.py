import shlex
from pathlib import Path

import pytest

import gmcrf

SMALL = "train train.txt -o m.crf --template small.tpl"


def test_json_describes_the_saved_model(run):
    report = run.json("train train.txt -o m.crf --task tag")
    model = gmcrf.load("m.crf")
    assert (report["objective"], report["iterations"]) == (model.objective_, model.n_iter_)
    assert report["weights"] >= report["active"] == len(model.weights())
    assert report["engine"] == "chain"
    assert isinstance(report["seconds"], float)


def test_progress_goes_to_standard_error(run):
    result = run(SMALL)
    assert "iteration" in result.stderr
    assert result.stdout.startswith("m.crf: ")
    assert result.stdout.count("\n") == 1
    assert run(f"{SMALL} --quiet").stderr == ""


def test_without_a_template_it_fits_the_tagger(run):
    assert gmcrf.load("chunk.crf").weights() == gmcrf.tagger().fit(*gmcrf.read("train.txt")).weights()


def test_with_a_template_nothing_is_added(run):
    run(f"{SMALL} --pairs all --min-count 2 --c1 0.1 --c2 0.2 --threads 1")
    same = gmcrf.CRF(gmcrf.templates.read("small.tpl"), pairs="all", min_count=2, c1=0.1, c2=0.2, n_jobs=1)
    assert gmcrf.load("m.crf").weights() == same.fit(*gmcrf.read("train.txt")).weights()
    assert run.json("inspect m.crf")["scheme"] == "plain"


def test_spans_can_be_switched(run):
    run(f"{SMALL} --scheme auto")
    assert run.json("inspect m.crf")["scheme"] == "IOB2"
    run("train test.txt -o m.crf --scheme plain")
    assert run.json("inspect m.crf")["scheme"] == "plain"


def test_standard_input(run):
    assert (
        run.json("train - -o m.crf --template small.tpl", Path("train.txt").read_bytes())["objective"]
        == run.json(SMALL)["objective"]
    )


def test_max_iter_warns_and_saves(run):
    result = run(f"{SMALL} --max-iter 2 -q")
    assert result.stderr.startswith("Warning: training has not converged")
    assert gmcrf.load("m.crf").n_iter_ == 2


def test_dev_and_patience(run):
    whole = run.json(f"{SMALL} --c2 0.01 --dev test.txt")
    assert whole["dev"] == pytest.approx(run.json("eval m.crf test.txt")["f1"])
    early = run.json(f"{SMALL} --c2 0.01 --dev test.txt --patience 3")
    assert early["iterations"] < whole["iterations"]
    assert early["dev"] == max(entry["dev"] for entry in gmcrf.load("m.crf").history_)
    assert early["dev"] == pytest.approx(run.json("eval m.crf test.txt")["f1"])


def test_label_and_inputs_choose_columns(run):
    run("train test.txt -o m.crf --label 1 --inputs 0")
    assert run.json("eval m.crf test.txt")["accuracy"] > 0.9
    assert run("tag m.crf", "The ? ?\nbus ? ?\n").stdout == "The ? ? DT\nbus ? ? NN\n"


@pytest.mark.parametrize("options", ["", "--template word.tpl"])
def test_vectors_are_used_and_kept_in_the_model(run, options):
    Path("word.tpl").write_text("U:%x[0,0]\n")
    Path("v.txt").write_text("4 2\ncat 1 0\nyak 1 0\nrun 0 1\nhop 0 1\n")
    run(f"train - -o m.crf --vectors v.txt {options}", "cat N\n\nrun V\n")
    Path("v.txt").unlink()
    assert run("tag m.crf", "yak\n\nhop\n").stdout == "yak\tN\n\nhop\tV\n"


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_encoding(run, encoding):
    Path("fr.txt").write_text("un DÉT\nété NOM\n", encoding)
    message = run.error("train fr.txt -o m.crf")
    assert "fr.txt, line 1" in message
    assert "--encoding" in message
    run(f"train fr.txt -o m.crf --dev fr.txt --encoding {encoding}")
    assert gmcrf.load("m.crf").classes_ == ["DÉT", "NOM"]
    assert run(f"tag m.crf fr.txt --encoding {encoding}").stdout_bytes.decode(encoding) == "un DÉT DÉT\nété NOM NOM\n"
    assert run.json(f"eval m.crf fr.txt --encoding {encoding}")["accuracy"] == 1


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("missing.txt", "missing.txt"),
        ("empty.txt", "empty.txt"),
        (".", "."),
        ("ragged.txt", "ragged.txt, line 2"),
        ("train.txt -o nowhere/m.crf", "nowhere"),
        ("train.txt -o .", "folder"),
        ("train.txt -o ./train.txt", "overwrite"),
        ("train.txt --dev test.txt -o test.txt", "overwrite"),
        ("train.txt --template missing.tpl", "missing.tpl"),
        ("train.txt --template label.tpl", "label.tpl, line 2"),
        ("train.txt --template broken.tpl", "broken.tpl, line 1"),
        ("train.txt --dev missing.txt", "missing.txt"),
        ("train.txt --dev empty.txt", "empty.txt"),
        ("train.txt --dev unlabelled.txt", "unlabelled.txt, line 1"),
        ("train.txt --vectors missing.txt", "missing.txt"),
        ("train.txt --vectors test.txt", "test.txt"),
        ("train.txt --label 5", "--label"),
        ("train.txt --inputs 0,2", "--inputs"),
        ("train.txt --encoding klingon", "klingon"),
        ("train.txt --c2 nan", "c2"),
    ],
)
def test_errors_take_one_line_and_come_before_training(run, arguments, expected):
    files = {
        "empty.txt": "",
        "ragged.txt": "a b c\nd e\n",
        "unlabelled.txt": "a DT\n",
        "label.tpl": "B\nU:%x[0,2]\n",
        "broken.tpl": "U:%x[0]\n",
    }
    for name, text in files.items():
        Path(name).write_text(text)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert expected in run.error(f"train -o chunk.crf {arguments}")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("option", ["--c1 -1", "--pairs some", "--min-count 0", "--threads 0", "--patience 3"])
def test_bad_options_are_named(run, option):
    assert option.split()[0] in run(f"{SMALL} {option}", status=2).stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("example", "encoding", "weights", "objective"),
    [
        ("chunking", "utf-8", 29_764, 318.64321),
        ("basenp", "utf-8", 6_438, 125.26469),
        ("JapaneseNE", "euc-jp", 102_799, 217.66464),
        ("seg", "utf-8", 1_386, 234.14564),
    ],
)
def test_the_examples_of_crfpp(run, data, example, encoding, weights, objective):
    folder = shlex.quote(str(data / "peers/crfpp" / example))
    options = f"--pairs all --min-count 3 --c2 0.5 --encoding {encoding}"
    report = run.json(f"train {folder}/train.data -o m.crf --template {folder}/template {options}")
    assert report["weights"] == weights
    assert report["objective"] == pytest.approx(objective, rel=1e-4)
