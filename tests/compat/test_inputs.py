"""Awkward but ordinary inputs, many of which the originals get wrong."""

import copy
import gc
import math
import os
import pickle
import random
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from seqeval.metrics import f1_score
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

import gmcrf
from gmcrf import DataWarning, ModelFileError
from gmcrf.compat.pycrfsuite import ItemSequence, Tagger, Trainer
from gmcrf.compat.sklearn_crfsuite import CRF, metrics, scorers
from tests.model.corpora import dicts, words

X, Y = dicts(0)


@pytest.fixture(scope="module")
def model():
    return CRF().fit(X, Y)


@pytest.fixture
def path(tmp_path):
    CRF(model_filename=tmp_path / "model").fit(X, Y)
    return tmp_path / "model"


def through_a_file(X, y):
    trainer, tagger = Trainer(verbose=False), Tagger()
    for xseq, yseq in zip(X, y):
        trainer.append(xseq, yseq)
    with tempfile.NamedTemporaryFile() as file:
        trainer.train(file.name)
        tagger.open_inmemory(file.read())
    return tagger


@pytest.fixture(params=["estimator", "trainer"])
def fit(request):
    """Either way from data to a tagger."""
    return through_a_file if request.param == "trainer" else lambda X, y: CRF().fit(X, y).tagger_


def pairs(first, second):
    """Two tokens that must be told apart."""
    return [[first, second], [second, first]] * 5, [["P", "Q"], ["Q", "P"]] * 5


def test_empty_sequences(fit, model):
    tagger = fit([[], *X], [[], *Y])
    assert (tagger.tag(), tagger.tag([]), tagger.probability([])) == ([], [], 1)
    assert model.predict([[], X[0]]).tolist() == [[], tagger.tag(X[0])]
    assert model.predict([]).shape == (0,)
    assert model.predict_marginals_single([]) == []


@pytest.mark.parametrize("empty", [[], [[]]])
def test_an_empty_training_set(fit, empty):
    with pytest.raises(ValueError, match="no token"):
        fit(empty, empty)


def test_none_is_an_absent_feature(fit, model):
    assert fit([[t | {"none": None} for t in x] for x in X], Y).info().state_features == model.state_features_


@pytest.mark.parametrize("value", [math.nan, math.inf, np.float32("-inf")])
def test_values_that_are_not_finite(fit, model, value):
    bad = [{"w": "a"}, {"outer": {"culprit": value}}]
    with pytest.raises(ValueError, match="sequence 1, token 1: key 'outer:culprit'"):
        fit([X[0], bad], [Y[0], ["D", "N"]])
    for use in (model.predict_single, model.predict_marginals_single, lambda x: model.predict([x]), ItemSequence):
        with pytest.raises(ValueError, match="token 1: key 'outer:culprit'"):
            use(bad)


def test_a_timestamp(fit, model):
    stamped = [[t | {"time": 1.7e9 + i} for t in x] for i, x in enumerate(X)]
    tagger = fit(stamped, Y)
    assert metrics.flat_accuracy_score(Y, map(tagger.tag, stamped)) >= model.score(X, Y) - 0.02


def test_a_value_far_beyond_training(model):
    for row in model.predict_marginals_single([{"w:the": 2024}, {"length": 2024}]):
        assert sum(row.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("token", "attributes"),
    [
        ({"a": {"b": {"c": 2.5}, "d": ["e"]}, "f": {"g"}, "h": True}, {"a:b:c": 2.5, "a:d:e": 1, "f:g": 1, "h": 1}),
        ({"a": np.float32(0.5), "b": np.int64(2), "c": np.True_, "d": False}, {"a": 0.5, "b": 2, "c": 1, "d": 0}),
        ({"a": ("b", "c")}, {"a:b": 1, "a:c": 1}),
        ({"a:b": "c", "a": "b:c"}, {"a:b:c": 2}),
        ({"w": "\n", "é": "語", "x": " --> y: 1.0"}, {"w:\n": 1, "é:語": 1, "x: --> y: 1.0": 1}),
    ],
)
def test_forms_of_features(fit, token, attributes):
    assert ItemSequence([token]).items() == [attributes]
    assert set(fit(*pairs(token, {})).info().attributes) == {name for name, value in attributes.items() if value}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"v": [1.0, 0.0]}, {"v": [0.0, 1.0]}),
        ({"v": np.array([1.0, 0.0])}, {"v": np.array([0.0, 1.0])}),
        ({"x": -1.0}, {"x": -0.0, "y": -1.0}),
        ({"w": "a\0b"}, {"w": "a\0c"}),
        ({b"\xe9": 1}, {b"\xfd9=": 1}),
    ],
    ids=["list", "array", "negative", "NUL", "bytes"],
)
def test_features_that_are_kept_apart(fit, first, second):
    tagger = fit(*pairs(first, second))
    assert (tagger.tag([first]), tagger.tag([second])) == (["P"], ["Q"])
    assert len(tagger.info().attributes) == 2


def test_sequences_as_matrices(fit):
    X, y = pairs([1.0, 0.0], [0.0, 1.0])
    tagger = fit(np.array(X), y)
    assert [tagger.tag(row[None]) for row in np.eye(2)] == [["P"], ["Q"]]


def test_min_freq_counts_occurrences():
    X, y = pairs({"often": -0.01}, {"false": False})
    X[0] = [{"rare": 100.0}, {"false": True}]
    assert CRF(min_freq=2).fit(X, y).attributes_ == ["often"]


@pytest.mark.parametrize("names", [(0, 1), ("é", "a:b"), ("\n", " ")])
def test_labels_come_back_as_they_were(fit, names):
    X, y = pairs(["a"], ["b"])
    tagger = fit(X, [[names[label == "Q"] for label in labels] for labels in y])
    assert tagger.tag(X[0]) == tagger.labels() == list(names)
    assert tagger.marginal(names[0], 0) > 0.5


def test_none_is_an_unknown_label(fit, model):
    partial = [[*labels[:-1], None] for labels in Y]
    tagger = fit(X, partial)
    assert tagger.labels() == model.classes_
    assert tagger.info().state_features == pytest.approx(gmcrf.CRF().fit(X, partial).state_features_, abs=1e-6)


def test_questions_about_the_current_sequence(model):
    tagger = model.tagger_
    tagger.set(X[1][:1])
    for ask in (lambda: tagger.probability(["Z"]), lambda: tagger.marginal("Z", 0)):
        with pytest.raises(RuntimeError, match="no label 'Z'"):
            ask()
    for position in (-1, 1):
        with pytest.raises(ValueError, match="out of the range"):
            tagger.marginal("D", position)
    with pytest.raises(ValueError, match="1 tokens but 2 labels"):
        tagger.probability(["D", "N"])
    [_, best] = model.predict(X[:2])
    assert tagger.probability(best) == pytest.approx(model.model_.infer(X[1]).probability(best))


def test_later_changes_to_a_sequence_do_not_reach_it(model, tmp_path):
    trainer, xseq, yseq = Trainer(verbose=False), [{"v": np.ones(1), "w": "a"}], ["P"]
    items = ItemSequence(xseq)
    trainer.append(xseq, yseq)
    xseq[0]["v"][0], xseq[0]["w"], yseq[0] = -1, "b", "Q"
    trainer.append(xseq, yseq)
    trainer.train(tmp_path / "model")
    with Tagger().open(tmp_path / "model") as tagger:
        assert (tagger.tag([{"v": [1.0]}]), tagger.tag([{"w": "a"}]), tagger.tag(xseq)) == (["P"], ["P"], ["Q"])
    assert pickle.loads(pickle.dumps(items)).items() == [{"w:a": 1, "v": [1]}]
    best = model.tagger_.tag(xseq := copy.deepcopy(X[0]))
    xseq[0].clear()
    assert model.tagger_.probability(best) == pytest.approx(model.model_.infer(X[0]).probability(best))


def test_a_label_only_in_development_data(model):
    with pytest.warns(DataWarning, match="'Z'"):
        fitted = CRF().fit(X, Y, [X[0][:1]], [["Z"]])
    assert (fitted.classes_, fitted.state_features_) == (model.classes_, model.state_features_)
    assert fitted.training_log_.last_iteration["scores"]["Z"][:3] == (0, 0, 1)


def test_unseen_features_and_empty_tokens(model):
    assert model.predict_marginals_single([{"new": "x"}, ["y"]]) == model.predict_marginals_single([{}, []])


def test_raw_words_are_refused(fit, model):
    for raw in (words(0), (["the cat"], [["D", "N"]])):
        with pytest.raises(ValueError, match=r"not a (dict or )?list"):
            fit(*raw)
        with pytest.raises(ValueError, match=r"not a (dict or )?list"):
            model.predict(raw[0])


@pytest.mark.parametrize("xseq", [X[0], [["a", "b"], ["c"]]])
def test_predict_given_one_sequence(model, xseq):
    for method in (model.predict, model.predict_marginals):
        with pytest.raises(ValueError, match="predict_single"):
            method(xseq)


def test_counts_that_differ(fit):
    with pytest.raises(ValueError, match="sequence 1 has 2 tokens but 1 labels"):
        fit([[{}], [{}, {}]], [["P"], ["P"]])


@pytest.mark.parametrize("kind", [None, Trainer])
def test_too_few_lists_of_labels(kind):
    with pytest.raises(ValueError, match="12 sequences but 2 lists"):
        CRF(trainer_cls=kind).fit(X[:12], Y[:2])
    with pytest.raises(ValueError, match="12 sequences but 2 lists"):
        CRF(trainer_cls=kind).fit(X, Y, X[:12], Y[:2])


@pytest.mark.parametrize("metric", [metrics.flat_accuracy_score, metrics.sequence_accuracy_score])
@pytest.mark.parametrize("predicted", [[["a"], ["b", "c"]], [["a", "b", "c"]], ["ab", "c"]])
def test_misaligned_metrics(metric, predicted):
    with pytest.raises(ValueError, match="y_true"):
        metric([["a", "b"], ["c"]], predicted)


def test_one_shape_of_predictions():
    X, y = pairs(["a"], ["b"])
    y = [[{"P": "B-X", "Q": "O"}[label] for label in labels] for labels in y]
    model = CRF().fit(X, y)
    assert model.predict(X).shape == model.predict_marginals(X).shape == (10,)
    assert f1_score(y, model.predict(X)) == metrics.sequence_accuracy_score(y, model.predict(X)) == 1


def opens(path):
    yield lambda: Tagger().open(path)
    yield lambda: Tagger().open_inmemory(path.read_bytes())
    yield lambda: CRF(model_filename=path).predict(X)
    yield lambda: gmcrf.load(path)


@pytest.mark.parametrize("share", [0.5, 0.99])
def test_a_truncated_model(path, share):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    for use in opens(path):
        with pytest.raises(ModelFileError, match="truncated"):
            use()


def test_a_flipped_bit_in_a_weight(path):
    data = bytearray(path.read_bytes())
    data[48 + 12 + 19] ^= 0x80
    path.write_bytes(data)
    for use in opens(path):
        with pytest.raises(ModelFileError, match="checksum"):
            use()


def test_a_text_file_or_none_as_a_model(tmp_path):
    (tmp_path / "notes").write_text("the D\n")
    with pytest.raises(ValueError, match="notes: not a"):
        Tagger().open(tmp_path / "notes")
    with pytest.raises(FileNotFoundError):
        Tagger().open(tmp_path / "missing")
    with pytest.raises(NotFittedError, match="missing"):
        CRF(model_filename=tmp_path / "missing").predict(X)


def test_a_missing_folder_fails_before_training(tmp_path):
    trainer = Trainer(verbose=False)
    trainer.append(X[0], Y[0])
    for train in (trainer.train, lambda path: CRF(model_filename=path).fit(X, Y)):
        with pytest.raises(ValueError, match="does not exist"):
            train(tmp_path / "no" / "model")
    assert trainer.logparser is None


def test_temporary_bytes(path, model):
    tagger, data = Tagger(), bytearray(path.read_bytes())
    tagger.open_inmemory(data)
    data[:] = bytes(len(data))
    assert tagger.tag(X[0]) == model.predict_single(X[0])


def test_a_tagger_that_is_not_open(path):
    closed = Tagger()
    with closed.open(path):
        closed.tag(X[0])
    for tagger in (Tagger(), closed):
        for use in (tagger.labels, tagger.tag, tagger.info, lambda t=tagger: t.marginal("D", 0)):
            with pytest.raises(ValueError, match="not opened"):
                use()


def test_before_fit(model):
    new = CRF()
    for use in (new.predict, new.predict_single, new.predict_marginals, lambda _: check_is_fitted(new)):
        with pytest.raises(NotFittedError):
            use(X)
    names = "classes_ attributes_ num_attributes_ size_ state_features_ transition_features_ tagger_ training_log_"
    assert [getattr(new, name) for name in names.split()] == [None] * 8
    assert new.modelfile.name is None
    check_is_fitted(model)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_copies(model, path, duplicate):
    loaded, tagger = CRF(model_filename=path), Tagger()
    tagger.open(path)
    assert loaded.predict_single(X[0]) == tagger.tag(X[0])
    loaded, tagger, twin = map(duplicate, (loaded, tagger, model))
    path.unlink()
    assert twin.training_log_.iterations == model.training_log_.iterations
    assert twin.predict(X).tolist() == loaded.predict(X).tolist() == list(map(tagger.tag, X))
    assert duplicate(model.tagger_).tag(X[0]) == tagger.tag(X[0])


def test_repr_and_clone(model):
    assert repr(CRF("ap", c1=0.5)) == "CRF(algorithm='ap', c1=0.5)"
    assert clone(model).classes_ is None
    assert clone(CRF(c2=3, n_jobs=1)).get_params() == CRF(c2=3, n_jobs=1).get_params()


@pytest.mark.parametrize(
    "scoring",
    [None, scorers.flat_accuracy, scorers.sequence_accuracy, make_scorer(metrics.flat_f1_score, average="macro")],
)
def test_grid_search(tmp_path, scoring):
    search = GridSearchCV(CRF(model_filename=tmp_path / "best"), {"c1": [1e3, 0.01]}, scoring=scoring, cv=2).fit(X, Y)
    assert search.best_params_ == {"c1": 0.01}
    assert CRF(model_filename=tmp_path / "best").state_features_ == search.best_estimator_.state_features_


def test_pipeline_and_cross_val_predict(model):
    pipeline = make_pipeline(FunctionTransformer(lambda X: X), CRF()).fit(X, Y)
    assert pipeline.predict(X).tolist() == model.predict(X).tolist()
    labels = np.fromiter(Y, object)
    assert cross_val_predict(CRF(), X, labels, cv=2)[:15].tolist() == CRF().fit(X[15:], Y[15:]).predict(X[:15]).tolist()


@pytest.mark.parametrize("wrap", [iter, pd.Series, lambda lists: map(iter, lists), lambda lists: map(tuple, lists)])
def test_other_containers(fit, model, wrap):
    assert fit(wrap(X), wrap(Y)).info().state_features == model.state_features_
    assert model.score(wrap(X), wrap(Y)) == model.score(X, Y)


def test_set_params_of_the_file(model, path, tmp_path):
    for crf in (CRF(), CRF().fit(*pairs(["a"], ["b"]))):
        assert crf.set_params(model_filename=path).classes_ == model.classes_
    crf = CRF().set_params(model_filename=tmp_path / "new").fit(X, Y).fit(*pairs(["a"], ["b"]))
    assert (crf.modelfile.name, gmcrf.load(tmp_path / "new").classes_) == (tmp_path / "new", ["P", "Q"])


def test_fit_leaves_a_loaded_file_alone(path):
    before, crf = path.read_bytes(), CRF(model_filename=path)
    crf.predict(X)
    with pytest.warns(DataWarning, match="stays as it is"):
        crf.fit(*pairs(["a"], ["b"]))
    assert (path.read_bytes(), gmcrf.load(crf.modelfile.name).classes_) == (before, ["P", "Q"])


@pytest.mark.parametrize("keep", [False, True])
def test_the_temporary_file(keep):
    crf = CRF(keep_tempfiles=keep).fit(X, Y)
    name = crf.modelfile.name
    assert os.path.getsize(name) == crf.size_
    del crf
    gc.collect()
    assert os.path.exists(name) == keep
    if keep:
        os.unlink(name)


def test_a_failed_refit_keeps_the_old_model(model, tmp_path):
    crf = CRF(model_filename=tmp_path / "model").fit(X, Y)
    with pytest.raises(ValueError, match="finite"):
        crf.fit([[{"a": math.nan}]], [["P"]])
    assert crf.predict(X).tolist() == gmcrf.load(tmp_path / "model").predict(X) == model.predict(X).tolist()


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("c1", {"algorithm": "ap", "c1": 0.1}),
        ("c1", {"c1": -1}),
        ("c2", {"c2": -1}),
        ("c2", {"c2": "much"}),
        ("linesearch", {"linesearch": "MoreThuent"}),
        ("algorithm", {"algorithm": "sgd"}),
        ("max_iterations", {"algorithm": "pa", "max_iterations": 0}),
    ],
)
def test_bad_parameters_are_named(name, params):
    with pytest.raises(ValueError, match=name):
        CRF(**params).fit(X, Y)


def test_threads_share_a_model(model):
    def answers(x):
        best = model.predict_single(x)
        return best, model.tagger_.probability(best), model.predict_marginals_single(x), model.tagger_.marginal("D", 0)

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(answers, X * 30)) == list(map(answers, X)) * 30


class Impatient(Trainer):
    def on_iteration(self, log, info):
        if info["num"] == 3:
            raise KeyboardInterrupt


def test_ctrl_c_keeps_the_weights_so_far():
    crf = CRF(trainer_cls=Impatient, verbose=True)
    with pytest.raises(KeyboardInterrupt):
        crf.fit(X, Y)
    assert crf.state_features_ == CRF(max_iterations=3).fit(X, Y).state_features_


def test_a_hundred_thousand_tokens(model):
    tagger = model.tagger_
    best = tagger.tag(random.Random(0).choices([token for x in X for token in x], k=100_000))
    assert 0.1 < tagger.marginal(best[-1], 99_999) <= 1
    assert -math.inf < tagger.log_probability(best) < -1000


@pytest.mark.parametrize("algorithm", ["l2sgd", "ap", "pa", "arow"])
def test_the_same_fit_twice(algorithm):
    first, again, other = (CRF(algorithm, max_iterations=3, random_state=seed).fit(X, Y) for seed in (0, 0, 1))
    assert first.state_features_ == again.state_features_ != other.state_features_


def test_limits_on_training(model):
    counts = [
        len(CRF(**params).fit(X, Y).training_log_.iterations)
        for params in ({"max_iterations": 2}, {"epsilon": 1}, {"delta": 0.5, "epsilon": 0}, {"max_iterations": 0})
    ]
    assert counts[0] == 2
    assert max(counts[1:3]) < counts[3] == len(model.training_log_.iterations)


def test_progress_is_printed_only_when_asked(capsys):
    CRF(max_iterations=2).fit(X, Y, X, Y)
    assert capsys.readouterr() == ("", "")
    CRF(max_iterations=2, verbose=True).fit(X, Y, X, Y)
    shown = capsys.readouterr().out
    assert ["Iter 1 " in shown, "Iter 2 " in shown, "Iter 3 " in shown, "Support" in shown] == [1, 1, 0, 1]


def test_a_trainer_that_takes_the_log():
    class Listener(Trainer):
        def message(self, message):
            heard.append((message, self.logparser.feed(message)))

    heard, trainer = [], Listener(params={"max_iterations": 1})
    trainer.append(X[0], Y[0])
    trainer.train("")
    events = "start featgen_progress featgen_end prepared iteration optimization_end end"
    assert [event for _, event in heard if event] == events.split()
    assert (f"Loss: {trainer.logparser.last_iteration['loss']:f}\n", None) in heard


def test_a_trainer_that_skips_its_constructor(tmp_path):
    class Bare(Trainer):
        def __init__(self):
            self.set("max_iterations", 2)

    trainer = Bare()
    trainer.append(X[0], Y[0])
    trainer.train(tmp_path / "model")
    assert len(trainer.logparser.iterations) == 2


def test_batches_go_through_overridden_methods(model):
    class Reversing(CRF):
        def predict_single(self, xseq):
            return super().predict_single(xseq)[::-1]

        def predict_marginals_single(self, xseq):
            return len(super().predict_marginals_single(xseq))

    reversing = Reversing().fit(X, Y)
    assert reversing.predict(X).tolist() == [labels[::-1] for labels in model.predict(X)]
    assert reversing.predict([X[0], X[0]]).shape == (2,)
    assert reversing.predict_marginals(X).tolist() == list(map(len, X))


def test_display_in_a_notebook(model):
    assert CRF()._repr_html_() is None
    assert model._repr_html_() == model.model_._repr_html_()


@pytest.mark.parametrize("kind", [CRF, gmcrf.CRF])
def test_a_subclass_that_passes_its_arguments_on(kind):
    class Windowed(kind):
        def __init__(self, window=1, **others):
            super().__init__(**others)
            self.window = window

    model = Windowed(2, c1=0.5).fit(X, Y)
    assert (repr(model), clone(model).window) == ("Windowed(window=2)", 2)
    assert model.state_features_ == kind(c1=0.5).fit(X, Y).state_features_
