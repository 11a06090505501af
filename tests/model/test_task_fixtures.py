"""Models that release 0.1.0 saved give the same output through the commands."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import gmcrf
from tests.model.fixtures.make_format_1_tasks import FOLDER, MODELS, TAGGERS, TRAINERS, run

pytestmark = pytest.mark.filterwarnings("ignore::gmcrf.ConvergenceWarning")

DATA = {"conllu": "train.conllu", "text": "export.jsonl", "attributes": "attributes.txt", "skip": "documents.txt"}
PROBABILITY = re.compile(r"\b[01]\.\d+")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(FOLDER, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=MODELS)
def name(request):
    if request.param == "bilstm":
        pytest.importorskip("torch")
    return request.param


def check_output(name, path):
    output, expected = run(MODELS[name][1].format(path)), Path(f"{name}.out").read_text(encoding="utf-8")
    assert PROBABILITY.sub("P", output) == PROBABILITY.sub("P", expected)
    probabilities = [list(map(float, PROBABILITY.findall(text))) for text in (output, expected)]
    np.testing.assert_allclose(*probabilities, atol=2e-4)


def test_a_model_keeps_its_output(level, name):
    check_output(name, f"{name}.crf")


def test_a_model_that_is_saved_again_keeps_its_output(name):
    model = gmcrf.load(f"{name}.crf")
    model.save("again.crf")
    check_output(name, "again.crf")
    again = gmcrf.load("again.crf")
    assert (again.report_, repr(again), again.to_bytes()) == (model.report_, repr(model), model.to_bytes())


def test_a_model_can_be_inspected(name):
    summary = json.loads(run(f"inspect {name}.crf --json"))
    assert sum(template["active"] for template in summary["templates"]) >= summary["active"] > 0


@pytest.mark.parametrize("name", TAGGERS, indirect=True)
def test_training_goes_on_from_a_tagger(name):
    run(f"train {DATA.get(name, 'test.txt')} --from {name}.crf -o later.crf --max-iter 5 --threads 1")
    earlier, later = gmcrf.load(f"{name}.crf"), gmcrf.load("later.crf")
    assert later.classes_[: len(earlier.classes_)] == earlier.classes_
    assert (later.c1, later.c2, later.trainer) == (earlier.c1, earlier.c2, earlier.trainer)
    assert later.n_iter_ > 0 and not np.array_equal(later.fitted_.weights, earlier.fitted_.weights)


def test_training_goes_on_from_the_saved_weights():
    model, (X, y) = gmcrf.load("columns.crf"), gmcrf.read("test.txt")
    loss = -model.log_likelihood(X, y).sum()
    assert model.partial_fit(X, y).history_[0]["objective"] == pytest.approx(loss, rel=1e-4)
    assert model.objective_ < loss


def test_a_site_is_learnt_on_top_of_a_general_model():
    run("feed learn site --complete --base feeds_general.crf -o again.crf")
    check_output("feeds_site", "again.crf")


@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_model_keeps_its_parameters(trainer):
    kind, settings = TRAINERS[trainer]
    model = gmcrf.load(f"trainer_{trainer}.crf")
    assert (type(model.trainer), model.c2, model.max_iter, model.random_state) == (getattr(gmcrf, kind), 0.5, 7, 3)
    assert {name: getattr(model.trainer, name) for name in settings} == settings
