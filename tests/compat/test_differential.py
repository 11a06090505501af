"""The stand-ins against python-crfsuite and sklearn-crfsuite themselves."""

import inspect
import io
import pickle
import subprocess
import sys

import numpy as np
import pycrfsuite as their_pycrfsuite
import pytest
import sklearn_crfsuite as theirs
from sklearn_crfsuite import metrics as their_metrics

from gmcrf.compat import pycrfsuite, sklearn_crfsuite
from tests.compat.peers import corpus, indicators

TIGHT = {"delta": 1e-8, "epsilon": 1e-7}
ALGORITHMS = ["lbfgs", "l2sgd", "ap", "pa", "arow"]


def table(marginals):
    return np.array([list(row.values()) for rows in marginals for row in rows])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"c2": 0.1},
        {"c1": 0.3, "c2": 0.2},
        {"all_possible_states": True},
        {"all_possible_transitions": True},
        {"all_possible_states": True, "all_possible_transitions": True},
        {"min_freq": 1},
        {"min_freq": 2.5},
        {"min_freq": 9, "all_possible_transitions": True},
        {"num_memories": 3, "linesearch": "Backtracking", "period": 5},
    ],
    ids=str,
)
def test_the_same_model(seed, params):
    (X, y), (new, _) = corpus(seed), corpus(seed + 100)
    X = indicators(X) if "min_freq" in params else X
    ours, peer = (module.CRF(**TIGHT, **params).fit(X, y) for module in (sklearn_crfsuite, theirs))
    assert ours.classes_ == peer.classes_
    assert ours.training_log_.featgen_num_features == peer.training_log_.featgen_num_features
    for key in ("loss", "feature_norm"):
        expected = peer.training_log_.last_iteration[key]
        assert ours.training_log_.last_iteration[key] == pytest.approx(expected, rel=1e-5 if key == "loss" else 1e-3)
    assert sorted(ours.attributes_) == sorted(peer.attributes_)
    assert (ours.num_attributes_, ours.size_ - 44) == (peer.num_attributes_, peer.size_)  # ours has a checksum
    assert ours.state_features_ == pytest.approx(peer.state_features_, abs=3e-3)
    assert ours.transition_features_ == pytest.approx(peer.transition_features_, abs=3e-3)
    np.testing.assert_allclose(table(ours.predict_marginals(new)), table(peer.predict_marginals(new)), atol=2e-3)
    for x, labels in zip(new, ours.predict(new)):
        best = peer.predict_single(x)  # with few features two paths can tie exactly, and then rounding decides
        assert labels == best or peer.tagger_.probability(labels) == pytest.approx(peer.tagger_.probability(best), 1e-9)
    assert ours.score(X, y) == pytest.approx(peer.score(X, y))


@pytest.mark.parametrize("seed", range(3))
def test_the_same_attributes(seed):
    for x in corpus(seed)[0]:
        distinct = [token for token in x if not ("a" in token and "a:b" in token) and "twice" not in token]
        assert pycrfsuite.ItemSequence(distinct).items() == their_pycrfsuite.ItemSequence(distinct).items()


def trained(module, path, algorithm="lbfgs", holdout=-1, **params):
    trainer = module.Trainer(algorithm, params, verbose=False)
    for number, (x, labels) in enumerate(zip(*corpus(0))):
        trainer.append(module.ItemSequence(x) if number % 2 else x, labels, number % 3)
    trainer.train(str(path), holdout)
    return trainer


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("writer", [pycrfsuite, their_pycrfsuite], ids=["ours", "theirs"])
def test_either_tagger_reads_either_file(tmp_path, writer, algorithm):
    trained(writer, tmp_path / "model", algorithm, max_iterations=15)
    ours, peer = pycrfsuite.Tagger(), their_pycrfsuite.Tagger()
    with ours.open(tmp_path / "model"), peer.open(str(tmp_path / "model")):
        assert ours.labels() == peer.labels()
        for name, value in vars(peer.info()).items():
            expected = (
                pytest.approx(value, rel=1e-6, abs=1.1e-6) if name in ("transitions", "state_features") else value
            )
            assert getattr(ours.info(), name) == expected
        for x, labels in zip(*corpus(1)):
            assert ours.tag(x) == peer.tag(x) == ours.tag()
            for path in (labels, peer.tag()):
                assert ours.probability(path) == pytest.approx(peer.probability(path), rel=1e-4, abs=1e-9)
            for t, label in enumerate(labels):
                assert ours.marginal(label, t) == pytest.approx(peer.marginal(label, t), abs=1e-5)


def test_the_same_dump(tmp_path):
    trained(pycrfsuite, tmp_path / "model")
    for name, tagger in (("ours", pycrfsuite.Tagger()), ("theirs", their_pycrfsuite.Tagger())):
        tagger.open(str(tmp_path / "model"))
        tagger.dump(str(tmp_path / name))
    ours, peer = (sorted((tmp_path / name).read_bytes().splitlines()) for name in ("ours", "theirs"))
    assert ours == peer


def test_the_same_holdout_scores(tmp_path):
    ours, peer = (trained(module, tmp_path / "m", holdout=1).logparser for module in (pycrfsuite, their_pycrfsuite))
    assert peer.last_iteration.keys() - ours.last_iteration.keys() == {"linesearch_step"}
    for key in ("loss", "avg_precision", "avg_recall", "avg_f1", "item_accuracy", "instance_accuracy_float"):
        assert ours.last_iteration[key] == pytest.approx(peer.last_iteration[key], rel=1e-4)
    for label, score in peer.last_iteration["scores"].items():
        assert ours.last_iteration["scores"][label] == pytest.approx(score, abs=1e-4)
    assert [entry["num"] for entry in ours.iterations] == list(range(1, len(ours.iterations) + 1))


@pytest.mark.parametrize("algorithm", [*ALGORITHMS, "Averaged-Perceptron"])
def test_the_same_parameters(algorithm):
    ours, peer = (module.Trainer(algorithm, {"max_iterations": "7"}) for module in (pycrfsuite, their_pycrfsuite))
    assert ours.params() == peer.params()
    assert repr(ours.get_params()) == repr(peer.get_params())
    assert all(map(ours.help, ours.params()))


@pytest.mark.parametrize("algorithm", ALGORITHMS[1:])
def test_online_algorithms_learn_as_well(algorithm):
    train, test = corpus(0, 300), corpus(1, 300)
    ours, peer = (m.CRF(algorithm, max_iterations=10).fit(*train) for m in (sklearn_crfsuite, theirs))
    assert len(ours.training_log_.iterations) == 10
    assert ours.score(*test) > peer.score(*test) - 0.04


@pytest.mark.parametrize("algorithm", ["ap", "pa", "arow"])
def test_the_same_weights_from_one_sequence(algorithm):
    """One sequence leaves nothing to shuffle, and real values leave no ties."""
    rng = np.random.default_rng(0)
    X = [[{f"f{rng.integers(8)}": rng.integers(100, 1024) / 1024 for _ in range(3)} for _ in range(30)]]
    y = [[str(label) for label in rng.integers(3, size=30)]]
    ours, peer = (m.CRF(algorithm, max_iterations=4).fit(X, y).state_features_ for m in (sklearn_crfsuite, theirs))
    for key in ours | peer:
        assert ours.get(key, 0) == pytest.approx(peer.get(key, 0), abs=1e-4)


@pytest.mark.parametrize(
    "wrap",
    [lambda names: dict.fromkeys(names).keys(), lambda names: dict(enumerate(names)).values(), set, iter],
    ids=["keys", "values", "set", "iterator"],
)
@pytest.mark.parametrize("params", [{}, {"min_freq": 2}, {"trainer_cls": pycrfsuite.Trainer}], ids=str)
def test_a_token_may_be_any_iterable(wrap, params):
    lists, y = [[["bias", f"w={word}"] for word in sentence] for sentence in ("abc", "ba", "cab")], ["PQP", "QP", "PPQ"]
    y = list(map(list, y))

    def X():
        return [list(map(wrap, sequence)) for sequence in lists]

    ours, wanted = sklearn_crfsuite.CRF(**params).fit(X(), y, X(), y), sklearn_crfsuite.CRF(**params).fit(lists, y)
    assert ours.state_features_ == pytest.approx(wanted.state_features_, abs=1e-4)
    assert ours.training_log_.last_iteration["item_accuracy"] == 1
    assert ours.predict(X()).tolist() == list(map(ours.predict_single, X())) == y
    np.testing.assert_allclose(table(ours.predict_marginals(X())), table(wanted.predict_marginals(lists)), atol=1e-4)
    assert ours.tagger_.tag() == y[-1]
    assert pycrfsuite.ItemSequence(X()[0]).items() == their_pycrfsuite.ItemSequence(lists[0]).items()


def test_the_score_is_token_accuracy_for_spans_too():
    X, y = [[["a"], ["b"], ["c"], ["c"]]], [["B-X", "I-X", "O", "O"]]
    scores = [m.CRF().fit(X * 9, y * 9).score(X, [["B-X", "O", "O", "O"]]) for m in (sklearn_crfsuite, theirs)]
    assert scores == [0.75, 0.75]


def test_the_same_names():
    names = list(inspect.signature(theirs.CRF).parameters)
    assert list(sklearn_crfsuite.CRF().get_params()) == [*names, "random_state", "n_jobs"]
    assert sklearn_crfsuite.CRF().get_params().items() >= theirs.CRF().get_params().items()
    for name in ("Trainer", "BaseTrainer", "Tagger", "ItemSequence"):
        wanted = {member for member in dir(getattr(their_pycrfsuite, name)) if member[0] != "_"} - {"verbose"}
        assert wanted <= set(dir(getattr(pycrfsuite, name)))
    own = {member for member in vars(theirs.CRF) if member[0] != "_"}
    assert own <= set(dir(sklearn_crfsuite.CRF))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("flat_accuracy_score", {}),
        ("flat_precision_score", {"average": "macro"}),
        ("flat_recall_score", {"average": "micro", "labels": ["B-X"]}),
        ("flat_f1_score", {"average": "weighted"}),
        ("flat_fbeta_score", {"beta": 2, "average": "macro"}),
        ("flat_classification_report", {"labels": ["I-X", "B-X"], "digits": 3}),
        ("sequence_accuracy_score", {}),
    ],
)
def test_the_same_metrics(name, options):
    X, y = corpus(1)
    predicted = sklearn_crfsuite.CRF().fit(*corpus(0)).predict(X)
    found, expected = (getattr(m, name)(y, predicted, **options) for m in (sklearn_crfsuite.metrics, their_metrics))
    assert found == expected


def test_their_trainer_can_be_the_trainer_cls():
    ours, peer = (m.CRF(trainer_cls=Plain).fit(*corpus(0)) for m in (sklearn_crfsuite, theirs))
    assert ours.state_features_ == pytest.approx(peer.state_features_, abs=1.1e-6)


class Plain(their_pycrfsuite.Trainer):
    pass


SUBSTITUTED = """
import pickle, sys
import gmcrf.compat
gmcrf.compat.substitute()

from pycrfsuite import ItemSequence, Tagger, Trainer
from sklearn_crfsuite import CRF, metrics
from sklearn_crfsuite.metrics import sequence_accuracy_score
from sklearn_crfsuite.utils import flatten

old, X, info = pickle.load(sys.stdin.buffer)
assert type(old) is CRF is gmcrf.compat.sklearn_crfsuite.CRF and old.trainer_cls is Trainer
assert info.transitions.keys() == old.transition_features_.keys()
y = pickle.loads(pickle.dumps(old)).predict(X).tolist()
assert sequence_accuracy_score(y, old.predict(X)) == 1
assert old.training_log_.last_iteration["scores"] and old.get_params()["c2"] == 0.5
assert CRF().fit(X, y).score(X, y) > 0.5
assert not [name for name in sys.modules if name.split(".")[0] in ("sklearn", "scipy")]
pickle.dump(y, sys.stdout.buffer)
"""


def test_substitution_runs_old_code_and_opens_old_pickles():
    X, y = corpus(0)
    peer = theirs.CRF(c2=0.5, trainer_cls=their_pycrfsuite.Trainer).fit(X, y, X, y)
    pickled = pickle.dumps((peer, X, peer.tagger_.info()))
    output = subprocess.check_output([sys.executable, "-c", SUBSTITUTED], input=pickled)
    assert pickle.load(io.BytesIO(output)) == peer.predict(X).tolist()
