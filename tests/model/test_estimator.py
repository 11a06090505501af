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
from gmcrf.templates import WordVectors, gazetteer, word
from tests.model.corpora import dicts, words

X, y = dicts(0)
Tag = enum.Enum("Tag", "D N V")


def rich():
    vectors = WordVectors(["cat", "run"], np.eye(2))
    features = [word.lower().suffix(2), word.shape()[-1] & word.map(len), word.vector(vectors), gazetteer(["a cat"])]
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
