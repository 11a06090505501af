"""Cross-validation: no leak, the model's own recipe, and figures that a plain loop gives too."""

import json
import statistics
from pathlib import Path

import numpy as np
import pytest

import gmcrf
from gmcrf.improve import cross_validate, find_errors, find_suspects
from gmcrf.improve.arguments import read_arguments
from gmcrf.improve.folds import assign_folds
from gmcrf.tasks import tagging
from tests.nn.conftest import one_thread  # noqa: F401

SAMPLE = Path(__file__).parents[2] / "examples/sample"
FIXTURES = Path(__file__).parents[1] / "model/fixtures/tasks"


@pytest.fixture
def trained_on(monkeypatch):
    """The X of each fit."""
    seen, fit = [], gmcrf.CRF.fit
    monkeypatch.setattr(gmcrf.CRF, "fit", lambda model, X, y: seen.append(X) or fit(model, X, y))
    return seen


def write_documents(path, documents):
    """Each word is a sentence."""
    bodies = ("".join(f"{word} B-A\nends O\n\n" for word in words) for words in documents)
    path.write_text("".join(f"-DOCSTART- O\n\n{body}" for body in bodies))
    return path


@pytest.mark.parametrize(("name", "read"), [("test.txt", gmcrf.read), ("export.jsonl", gmcrf.read_spans)])
def test_the_figures_are_those_of_a_plain_loop(name, read):
    X, y = read(SAMPLE / name)
    scores = cross_validate(None, SAMPLE / name, folds=3, seed=4)
    fold_of = assign_folds(read_arguments(None, X, y, retrain=True)[1], None, 3, 4)
    by_fold = []
    for fold in range(3):
        train, test = np.flatnonzero(fold_of != fold).tolist(), np.flatnonzero(fold_of == fold).tolist()
        model = gmcrf.tagger().fit([X[i] for i in train], [y[i] for i in train])
        by_fold.append(model.evaluate([X[i] for i in test], [y[i] for i in test]))
    for key in ("gold", "predicted", "correct", "tokens"):
        assert scores[key] == sum(fold[key] for fold in by_fold)
    for key in ("accuracy", "precision", "recall", "f1"):
        expected = [fold[key] for fold in by_fold]
        assert [fold[key] for fold in scores["folds"]] == pytest.approx(expected)
        assert scores["spread"][key]["std"] == pytest.approx(statistics.stdev(expected))
    errors = find_errors(None, X, y, folds=3, seed=4)
    assert (errors.gold, errors.predicted, errors.correct) == (scores["gold"], scores["predicted"], scores["correct"])


@pytest.mark.parametrize("structure", ["chain", "skip"])
def test_documents_stay_whole_and_a_shared_heading_does_not_leak(structure, tmp_path, trained_on):
    path = write_documents(tmp_path / "data.txt", [["heading", f"a{n}", f"b{n}"] for n in range(6)])
    scores = cross_validate(gmcrf.tagger(structure=structure), path, folds=3, documents=structure == "skip")
    assert scores["by_document"] and [fold["gold"] for fold in scores["folds"]] == [6, 6, 6]
    assert len(trained_on) == 3
    for X in trained_on:
        words = {word for sequence in X for word in sequence} - {"ends"}
        assert len(words) == 8 and words == {letter + word[1] for word in words for letter in "ab"}


def test_copies_share_a_fold(trained_on):
    texts = [f"name{n}{space}left" for n in range(4) for space in (" ", "  ", "\n")]
    scores = cross_validate(None, texts, [[(0, 5, "A")]] * 12, folds=4)
    assert [(fold["trained_on"], fold["tested_on"]) for fold in scores["folds"]] == [(9, 3)] * 4
    assert [len({text[:5] for text in X}) for X in trained_on] == [3] * 4


def test_copies_of_features_share_a_fold(tmp_path):
    path = tmp_path / "data.txt"
    path.write_text("".join(f"A\tw=a{n}\tp=x\nB\tw=b{n}\tp=y\n\n" for n in range(3)) * 2)
    scores = cross_validate(None, path, folds=3, format="crfsuite")
    assert [(fold["trained_on"], fold["tested_on"]) for fold in scores["folds"]] == [(4, 2)] * 3


def test_the_texts_of_a_task_share_a_fold(tmp_path, trained_on):
    def task(n):
        data = {"title": f"t{n} title", "body": f"b{n} body"}
        values = {key: {"start": 0, "end": 2, "text": text[:2], "labels": ["A"]} for key, text in data.items()}
        results = [{"from_name": f"{key}s", "to_name": key, "type": "labels", "value": values[key]} for key in data]
        return {"id": n, "data": data, "annotations": [{"result": results}]}

    (tmp_path / "export.json").write_text(json.dumps(list(map(task, range(6)))))
    assert cross_validate(None, tmp_path / "export.json", folds=3)["by_document"]
    assert [(len(X), len({text[1] for text in X})) for X in trained_on] == [(8, 4)] * 3


def test_groups_are_documents(trained_on):
    X, y = [[f"{n // 3}{n}", "ends"] for n in range(6)], [["B-A", "O"]] * 6
    cross_validate(None, X, y, folds=2, groups="aaabbb")
    assert sorted(trained_on) == [X[:3], X[3:]]
    with pytest.raises(gmcrf.DataError, match="5 folds need as many different documents, but the data has 2"):
        cross_validate(None, X, y, groups="aaabbb")
    with pytest.raises(gmcrf.DataError, match="6 inputs but 2 groups"):
        cross_validate(None, X, y, groups="ab")


@pytest.mark.parametrize("design", [{"c2": 3.0}, {"structure": "segments"}, {"emitter": "bilstm", "max_iter": 1}])
def test_a_saved_model_gives_its_recipe_and_nothing_that_it_has_learnt(design):
    X, y = gmcrf.read(SAMPLE / "test.txt")
    recipe = gmcrf.tagger(**design, n_jobs=1)
    model = gmcrf.loads(saved := gmcrf.tagger(**design, n_jobs=1).fit(X, y).to_bytes()).set_params(n_jobs=1)
    assert cross_validate(model, X, y, folds=2) == cross_validate(recipe, X, y, folds=2)
    assert model.to_bytes() == saved
    assert len(find_suspects(X, y, model=model, folds=2))


def test_early_stopping_and_checkpoints_stay_behind(tmp_path):
    checkpoint = tmp_path / "run.ckpt"
    model = tagging.train(str(SAMPLE / "train.txt"), str(SAMPLE / "test.txt"), patience=2, checkpoint=checkpoint)
    state = checkpoint.read_bytes()
    assert cross_validate(model, SAMPLE / "test.txt", folds=2)["f1"] > 0.3
    assert checkpoint.read_bytes() == state and model.patience == 2


def test_what_cannot_be_retrained_is_refused():
    with pytest.raises(gmcrf.DataError, match="imported from Wapiti"):
        cross_validate(gmcrf.load(FIXTURES / "model.wapiti"), FIXTURES / "test.txt")
    with pytest.raises(gmcrf.DataError, match="needs a tagger, but this model is for the task parse"):
        cross_validate(gmcrf.load(FIXTURES / "parse.crf"), FIXTURES / "trees.mrg")
    with pytest.raises(ValueError, match="folds must be an integer of at least 2"):
        cross_validate(None, SAMPLE / "test.txt", folds=1)
    with pytest.raises(gmcrf.DataError, match=r"without fold \d of 2: no text has a span"):
        cross_validate(None, ["Ann left", "it rains"], [[(0, 3, "A")], []], folds=2)


def test_the_folds_warn_once():
    with pytest.warns(gmcrf.ConvergenceWarning, match="without fold 1 of 3") as caught:
        cross_validate(None, SAMPLE / "test.txt", folds=3, max_iter=2)
    assert len(caught) == 1
