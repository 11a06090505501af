"""Which files the stand-ins replace."""

import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import gmcrf
from gmcrf import DataError, DataWarning
from gmcrf.compat.pycrfsuite import Trainer
from gmcrf.compat.sklearn_crfsuite import CRF
from tests.compat.test_inputs import Impatient, X, Y

OLD = [[["a"], ["b"]]], [["P", "Q"]]


@pytest.fixture
def path(tmp_path):
    CRF(model_filename=tmp_path / "model").fit(*OLD)
    return tmp_path / "model"


def train(path, kind=Trainer):
    trainer = kind()
    for xseq, yseq in zip(X, Y):
        trainer.append(xseq, yseq)
    trainer.train(path)


def fit(path, kind=None):
    CRF(model_filename=path, trainer_cls=kind, verbose=True).fit(X, Y)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_clones_leave_the_file_alone(path, n_jobs):
    before, absent = path.read_bytes(), path.with_name("absent")
    for name in (path, absent):
        scores = cross_val_score(make_pipeline(CRF(model_filename=name)), X, Y, cv=2, n_jobs=n_jobs)
        assert scores.tolist() == cross_val_score(CRF(), X, Y, cv=2).tolist()
        cross_val_score(GridSearchCV(CRF(model_filename=name), {}, cv=2), X, Y, cv=2, n_jobs=n_jobs)
        with pytest.warns(DataWarning, match="is a clone, so it leaves"):
            clone(CRF(model_filename=name)).fit(X, Y)
    assert (path.read_bytes(), absent.exists()) == (before, False)


def test_a_clone_writes_to_a_name_of_its_own(path):
    twin = clone(CRF(model_filename=path)).set_params(model_filename=path.with_name("other")).fit(X, Y)
    assert gmcrf.load(path.with_name("other")).classes_ == twin.classes_


def test_a_search_replaces_no_model(path):
    with pytest.warns(DataWarning, match="older than this search"):
        best = GridSearchCV(CRF(model_filename=path), {}, cv=2).fit(X, Y).best_estimator_
    assert gmcrf.load(path).classes_ == ["P", "Q"] != best.classes_ == gmcrf.load(best.modelfile.name).classes_


@pytest.mark.parametrize("write", [train, fit])
@pytest.mark.parametrize("format", ["crfsuite", "gmcrf"])
def test_a_rerun_replaces_its_model(path, write, format):
    path.write_bytes(gmcrf.load(path).to_bytes(format)[:100])  # even a damaged one
    write(path)
    assert gmcrf.load(path).predict(X) == CRF().fit(X, Y).predict(X).tolist()


@pytest.mark.parametrize("write", [train, fit, lambda path: CRF().fit(X, Y).tagger_.dump(path)])
def test_other_files_are_never_replaced(path, write):
    path.write_text("the D\n")
    with pytest.raises(DataError, match="model: this file is not a"):
        write(path)
    assert path.read_text() == "the D\n"


@pytest.mark.parametrize("write", [train, fit])
def test_ctrl_c_saves_beside_a_finished_model(path, write):
    before, wanted = path.read_bytes(), CRF(max_iterations=3).fit(X, Y).state_features_
    for name in ("model.unfinished", "model.unfinished-2"):
        with pytest.warns(DataWarning, match=name), pytest.raises(KeyboardInterrupt):
            write(path, Impatient)
        assert CRF(model_filename=path.with_name(name)).state_features_ == wanted
    assert path.read_bytes() == before
