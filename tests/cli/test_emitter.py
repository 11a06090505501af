import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

needs_torch = pytest.mark.skipif(find_spec("torch") is None, reason="needs torch")
ROOT = Path(__file__).parents[2]
QUICK = "train few.txt -o net.crf --emitter bilstm --max-iter 1 --threads 1"


@pytest.fixture
def run(run):
    Path("few.txt").write_text("\n\n".join(Path("train.txt").read_text().split("\n\n")[:4]))
    return run


def without_torch(*arguments):
    code = f"import sys; sys.modules['torch'] = None; sys.path[0] = {str(ROOT)!r}; import gmcrf.cli; gmcrf.cli.main()"
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)


@needs_torch
def test_train_tag_eval_and_inspect(run):
    Path("vectors.txt").write_text("the 1 0\nunseen 0 1\n")
    report = run.json(f"{QUICK} --vectors vectors.txt --template small.tpl --dev few.txt")
    assert (report["iterations"], report["engine"], report["stop"]) == (1, "chain", "finished")
    scores = run.json("eval net.crf few.txt")
    assert scores["f1"] == pytest.approx(report["dev"])
    rows = [line.split() for line in run("tag net.crf few.txt").stdout.splitlines() if line]
    assert sum(row[-1] == row[-2] for row in rows) / len(rows) == pytest.approx(scores["accuracy"])
    shown = run("inspect net.crf").stdout
    assert "BiLSTM(vectors=WordVectors(2 words, 2 dimensions), columns=(column(1),))" in shown
    assert "U1:" in shown

    result = without_torch("tag", "net.crf", "few.txt")
    assert (result.returncode, result.stderr) == (1, "Error: neural models need torch: pip install 'gmcrf[torch]'\n")


@needs_torch
def test_a_skip_chain(run):
    run(f"{QUICK} --structure skip --inputs 0")
    assert [template["name"] for template in run.json("inspect net.crf")["templates"]][-1] == "skip"
    assert len(run("tag net.crf test.txt").stdout.split()) == len(Path("test.txt").read_text().split()) * 4 // 3


@needs_torch
def test_candidates_are_kept_to(run):
    run(f"{QUICK} --candidates 1")
    rows = [line.split() for line in run("tag net.crf few.txt").stdout.splitlines() if line]
    assert {(row[0], row[-1][2:]) for row in rows} <= {(row[0], row[-2][2:]) for row in rows}


def test_it_goes_with_segments(run):
    run(f"{QUICK} --structure segments")
    assert run.json("eval net.crf few.txt")["f1"] > 0


def test_without_torch_it_says_what_to_install(run):
    result = without_torch(*QUICK.split())
    assert (result.returncode, result.stderr) == (1, "Error: neural models need torch: pip install 'gmcrf[torch]'\n")
    assert not Path("net.crf").exists()


def test_other_tasks_refuse_it(run):
    assert "--emitter bilstm is for tagging" in run(f"{QUICK} --task functions", status=2).stderr
    assert "--emitter does not apply" in run(f"{QUICK} --task feeds", status=2).stderr
