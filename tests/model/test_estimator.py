"""The estimator among scikit-learn, pickle, threads and forks."""

import copy
import enum
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sklearn.exceptions
from sklearn.base import clone
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

import gmcrf
from gmcrf import CRF, Chain, Nodes
from gmcrf.compat import sklearn_crfsuite
from gmcrf.templates import WordVectors, gazetteer, word
from tests.model.corpora import dicts, words

X, y = dicts(0)
Tag = enum.Enum("Tag", "D N V")


def rich():
    vectors = WordVectors(["cat", "run"], np.eye(2))
    features = [
        word.lower().suffix(2),
        word.shape()[-1] & word.map(len),
        word.vector(vectors),
        gazetteer(["a cat", "the"]),
    ]
    return CRF([Nodes(features), Chain(word.matches("s$"), forbid=[("D", "D")])], c2=0.5)


def test_parameters():
    model = CRF(c1=0.5)
    assert repr(model) == "CRF(c1=0.5)"
    assert model.set_params(pairs="all") is model
    assert CRF(**model.get_params()).get_params() == model.get_params()
    with pytest.raises(ValueError, match="c3"):
        model.set_params(c1=2, c3=1)
    assert model.c1 == 0.5


def test_check_is_fitted():
    with pytest.raises(sklearn.exceptions.NotFittedError):
        check_is_fitted(CRF())
    with pytest.raises(sklearn.exceptions.NotFittedError) as caught:
        CRF().predict(X)
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), gmcrf.NotFittedError)
    assert not hasattr(CRF(), "classes_")
    check_is_fitted(CRF().fit(X, y))


def test_a_clone_is_unfitted_and_trains_alike():
    model = rich().fit(*words(0))
    twin = clone(model)
    assert repr(twin) == repr(model)
    assert not hasattr(twin, "classes_")
    assert twin.fit(*words(0)).weights() == model.weights()


@pytest.mark.parametrize(
    "duplicate", [lambda model: pickle.loads(pickle.dumps(model)), copy.deepcopy], ids=["pickle", "deepcopy"]
)
def test_copies(duplicate):
    model, inputs = duplicate(rich()).fit(*words(0)), words(1)[0]
    expected = model.predict_marginals(inputs)
    assert duplicate(model).predict_marginals(inputs) == expected
    assert duplicate(model).fit(*words(0)).predict_marginals(inputs) == expected


def test_any_label_that_pickles_can_be_pickled_in_a_model():
    model = CRF().fit(X, [[Tag[tag] for tag in tags] for tags in y])
    assert pickle.loads(pickle.dumps(model)).predict(X) == model.predict(X)


@pytest.mark.parametrize(
    "scoring", [None, make_scorer(lambda gold, found: gmcrf.evaluate(gold, found)["f1"])], ids=["score", "scorer"]
)
def test_grid_search(scoring):
    search = GridSearchCV(CRF(), {"c1": [1000, 0.01]}, scoring=scoring, cv=2, error_score="raise").fit(X, y)
    assert search.best_params_ == {"c1": 0.01}
    assert search.predict(X) == CRF(c1=0.01).fit(X, y).predict(X)


def test_grid_search_in_worker_processes():
    model = CRF([gmcrf.Nodes(gmcrf.templates.word.map(lambda text: text[:2])), gmcrf.Chain()])
    here, apart = (GridSearchCV(model, {"c2": [1000, 0.1]}, cv=2, n_jobs=n).fit(*words(0)) for n in (1, 2))
    assert apart.cv_results_["mean_test_score"].tolist() == here.cv_results_["mean_test_score"].tolist()
    assert apart.best_params_ == {"c2": 0.1}


def test_cross_validation_of_a_file(tmp_path):
    text = "\n".join("".join(f"{w} {w[-1]} {tag}\n" for w, tag in zip(*pair)) for pair in zip(*words(0)))
    (tmp_path / "data.txt").write_text(text)
    assert cross_val_score(CRF(), *gmcrf.read(tmp_path / "data.txt"), cv=2, error_score="raise").min() > 0.7


def test_pipeline():
    featurise = FunctionTransformer(lambda X: [[{"w": w, "length": len(w) / 4} for w in x] for x in X])
    pipeline = make_pipeline(featurise, CRF()).set_params(crf__c2=0.5).fit(*words(0))
    assert pipeline.predict(words(1)[0]) == CRF(c2=0.5).fit(X, y).predict(dicts(1)[0])
    assert pipeline.score(*words(1)) > 0.7


def test_cross_val_predict():
    found = cross_val_predict(CRF(), X, y, cv=KFold(2))
    assert list(map(list, found[:15])) == CRF().fit(X[15:], y[15:]).predict(X[:15])


@pytest.mark.parametrize(("make", "corpus"), [(CRF, dicts), (rich, words)], ids=["dicts", "templates"])
def test_threads_share_a_model(make, corpus):
    def answers(model, x):
        return model.predict_single(x), model.predict_marginals_single(x)

    alone, shared, inputs = make().fit(*corpus(0)), make().fit(*corpus(0)), corpus(1, 400, 12)[0]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda x: answers(shared, x), inputs))
    assert found == [answers(alone, x) for x in inputs]


FORK = """
import multiprocessing
import gmcrf

X, y = [["a", "b", "c"]] * 4000, [["P", "Q", "P"]] * 4000
model = gmcrf.CRF([gmcrf.Nodes(gmcrf.templates.word), gmcrf.Chain()], n_jobs=2).fit(X, y)

def work():
    return model.predict(X) == y and model.fit(X, y).predict(X) == y

with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(work).get(60))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_predicts_and_trains_on_threads():
    done = subprocess.run([sys.executable, "-c", FORK], capture_output=True, text=True)
    assert done.stdout == "True\n", done.stderr


def test_a_seed_may_be_drawn_and_a_trainer_is_no_class():
    model = CRF(trainer="perceptron", max_iter=3, random_state=None).fit(X, y)
    again = clone(model).set_params(random_state=model.report_["params"]["random_state"]).fit(X, y)
    assert again.weights() == model.weights()
    with pytest.raises(ValueError, match=r"gmcrf\.SGD\(\)"):
        CRF(trainer=gmcrf.SGD).fit(X, y)


def test_nested_parameters():
    model = CRF(trainer=(trainer := gmcrf.SGD(period=3)), inference="loopy")
    model.set_params(trainer__rate=0.5, inference__damping=0.25)
    assert (model.trainer, trainer.rate) == (gmcrf.SGD(rate=0.5, period=3), None)
    assert model.inference == gmcrf.Inference("loopy", damping=0.25)
    assert model.get_params().items() >= {"trainer__rate": 0.5, "inference__damping": 0.25}.items()
    assert CRF().set_params(**model.get_params()).get_params() == clone(model).get_params()
    assert CRF().set_params(trainer__gamma=2, trainer="arow").trainer == gmcrf.AROW(gamma=2)
    with pytest.raises(ValueError, match="SGD has no setting 'gamma'"):
        model.set_params(c1=2, trainer__gamma=1)
    assert model.c1 == 0


def test_a_search_over_nested_parameters():
    grid = {"crf__trainer__rate": np.array([1e-9, 0.1]), "crf__inference__damping": [0.5]}
    search = GridSearchCV(make_pipeline(CRF(trainer="sgd", max_iter=5)), grid, cv=2, error_score="raise").fit(X, y)
    wanted = CRF(trainer=gmcrf.SGD(rate=search.best_params_["crf__trainer__rate"]), max_iter=5).fit(X, y)
    assert search.best_estimator_[0].weights() == wanted.weights()
    assert len(set(search.cv_results_["mean_test_score"])) == 2


@pytest.mark.parametrize(
    "params",
    [
        {"c1": 0.5, "c2": 0.25, "tol": 2**-10, "min_count": 2, "pairs": 2, "max_iter": 900, "patience": 5},
        {"boundaries": True, "warm_start": True, "verbose": False, "n_jobs": 2, "memory": 2**30},
        {"pairs": "all", "scheme": "plain", "objective": "piecewise", "inference": "auto", "trainer": "lbfgs"},
        {"trainer__corrections": 3, "inference__damping": 0.5, "inference__max_iter": 9, "inference__seed": 1},
        {"trainer": "sgd", "trainer__rate": 0.125, "trainer__block_tokens": 9, "random_state": 3},
        {"trainer": "passive-aggressive", "trainer__variant": 2, "trainer__c": 0.5, "trainer__averaging": False},
    ],
    ids=lambda params: next(iter(params)),
)
def test_numpy_scalars_are_pythons(params):
    kinds = {bool: np.bool_, int: np.int32, float: np.float32, str: np.str_}
    scalars = {name: kinds[type(value)](value) for name, value in params.items()}
    model, wanted = (CRF().set_params(**given).fit(X, y, X, y) for given in (scalars, params))
    assert model.to_bytes() == wanted.to_bytes()
    assert gmcrf.loads(model.to_bytes()).predict(X) == model.predict(X) == wanted.predict(X)


@pytest.mark.parametrize("source", [np.random.RandomState, np.random.default_rng])
def test_a_seed_is_drawn_from_a_source_of_random_numbers(source):
    first, again, other = (CRF(trainer="perceptron", max_iter=3, random_state=source(n)).fit(X, y) for n in (0, 0, 1))
    assert first.weights() == again.weights() != other.weights()
    assert gmcrf.loads(first.to_bytes()).fit(X, y).weights() == first.weights()


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def refitted(model, **metadata):
    return GridSearchCV(model, {}, cv=2, error_score="raise").fit(X, y, **metadata).best_estimator_


def test_sample_weights_are_routed(routing):
    weights = np.arange(len(X)) % 3
    wanted = CRF().fit(X, y, sample_weight=weights).weights()
    assert refitted(CRF(), sample_weight=weights).weights() == wanted
    assert refitted(CRF().set_fit_request(sample_weight="trust"), trust=weights).weights() == wanted
    assert make_pipeline(CRF()).fit(X, y, sample_weight=weights)[0].weights() == wanted


def test_development_data_is_routed_on_request(routing):
    dev = {"X_dev": X[:3], "y_dev": y[:3]}
    with pytest.raises(ValueError, match="X_dev"):
        refitted(CRF(), **dev)
    assert "dev" in refitted(CRF().set_fit_request(X_dev=True, y_dev=True), **dev).history_[-1]
    stand_in = sklearn_crfsuite.CRF().set_fit_request(X_dev=True, y_dev=True)
    assert refitted(stand_in, **dev).training_log_.last_iteration["scores"]
    with pytest.raises(TypeError, match="no argument 'weights'"):
        CRF().set_score_request(weights=True)


def test_a_request_needs_routing():
    with pytest.raises(RuntimeError, match="enable_metadata_routing"):
        CRF().set_fit_request(sample_weight=True)


def test_fitting_imports_no_scikit_learn():
    script = """
import sys, gmcrf
gmcrf.CRF(trainer="sgd").set_params(trainer__rate=0.1).fit([[["a"]]], [["P"]]).get_params()
print("sklearn" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
