"""The `@weight` lines of CRFsuite's files follow their sequences."""

import io
import pickle

import pytest
from sklearn.model_selection import KFold, cross_val_predict, train_test_split

import gmcrf
from gmcrf.compat import pycrfsuite, sklearn_crfsuite

# B is the more frequent label, and A the heavier.
TEXT = b"@weight:5\nA\tw=x\n\nB\tw=x\n\n@weight:0.5\nB\tw=x\n\n@weight:0\nB\tw=x\n\n" * 6
X, Y = gmcrf.read_crfsuite(io.BytesIO(TEXT))
MODELS = {
    "gmcrf": gmcrf.CRF(),
    "stand-in": sklearn_crfsuite.CRF(),
    "min_freq": sklearn_crfsuite.CRF(min_freq=1),
    "trainer_cls": sklearn_crfsuite.CRF(trainer_cls=pycrfsuite.Trainer),
}
ROUTES = {
    "list": lambda X: list(X),
    "slice": lambda X: X[:],
    "reversed": lambda X: X[::-1],
    "sum": lambda X: X[:5] + X[5:],
    "shuffled": lambda X: [x for part in train_test_split(X, random_state=0) for x in part],
    "pickled": lambda X: pickle.loads(pickle.dumps(list(X))),
    "iterator": iter,
}


@pytest.fixture(scope="module")
def wanted():
    return gmcrf.CRF().fit([[["w=x"]]] * 24, Y, sample_weight=[5, 1, 0.5, 0] * 6).state_features_


@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_weights_follow_their_sequences(model, route, wanted):
    assert model.fit(route(X), route(Y)).state_features_ == pytest.approx(wanted, abs=1e-3)


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_folds(model):
    assert list(map(list, cross_val_predict(model, X, Y, cv=KFold(3)))) == [["A"]] * 24


def test_a_long_stream(monkeypatch, wanted):
    monkeypatch.setattr("gmcrf.model.fit.streams.LISTED_TOKENS", 5)
    assert gmcrf.CRF().fit(zip(X, Y)).state_features_ == pytest.approx(wanted, abs=1e-3)


def test_sample_weight_takes_their_place():
    assert gmcrf.CRF().fit(X, Y, sample_weight=[1] * 24).predict(X[:1]) == [["B"]]
