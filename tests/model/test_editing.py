"""Weights are read and set by the names that `weights()` gives them."""

import pickle

import numpy as np
import pytest

import gmcrf
from gmcrf import templates as t
from tests.model import corpora
from tests.model.explained import BUILDERS, alike, model_of


def by_name(model):
    return {weight._replace(value=None): weight.value for weight in model.weights()}


def log_odds(model, x, first, second):
    return np.subtract(*model.log_likelihood([x, x], [first, second]))


@pytest.mark.parametrize("name", BUILDERS)
def test_each_listed_weight_is_read_by_its_name(name):
    model, _ = model_of(name)
    for w in model.weights()[:: 1 + 5 * (name == "spans")]:
        assert model.weight(w.feature, *w.labels, template=w.template, layer=w.layers) == w.value


@pytest.mark.parametrize("name", [name for name in BUILDERS if name != "hmm"])
def test_a_model_that_is_emptied_and_filled_again_is_as_it_was(name, tmp_path):
    model, x = model_of(name)
    weights, before, best = model.weights(), by_name(model), model.predict_n_best([x], 5)[0] if name != "loopy" else []
    model.set_weights(weight._replace(value=0) for weight in weights)
    assert model.weights() == []
    model.set_weights(weights[::-1]).save(tmp_path / "model")
    for own in (model, gmcrf.load(tmp_path / "model", {"alike": alike})):
        assert by_name(own) == before
        assert own.report_["active"] == len(weights)
        found = np.exp(own.log_likelihood([x] * len(best), [labels for labels, _ in best]))
        assert found == pytest.approx([p for _, p in best], abs=1e-5)


@pytest.mark.parametrize(
    ("name", "x", "key", "times"),
    [
        ("dicts", [{"w": "cat"}, {"w": "zork"}], ("w:zork", "V"), 1),
        ("dicts", [{"w": "cat"}, {"w": "the", "length": 3}], ("length", "V"), 3),
        ("dicts", [{"w": "cat"}, {"w": "the"}], ("bias", "V", "V"), 1),
        ("vectors", [{"w": "cat"}, {"v": [1, -2]}], ("v:1", "V"), -2),
        ("edge features", ["a", "b|c"], ("word.lower=b|c", "V"), 1),
        ("edge features", ["Oslo", "Bergen"], ("word & word[-1]=Bergen|Oslo", "V"), 1),
        ("edge features", ["Oslo", "Bergen"], ("word[-1]=Oslo", "V", "V"), 1),
        ("tied", ["cat", "zork"], ("equal * word=zork",), 1),
        ("tied", ["cat", "zork"], ("equal",), 1),
        ("tied", ["cat", "sixsix"], ("alike",), 1.5),
    ],
)
def test_an_edit_moves_the_odds_by_its_size_and_survives(name, x, key, times, tmp_path):
    model, _ = model_of(name)
    old, before = model.weight(*key), log_odds(model, x, ["V", "V"], ["V", "N"])
    model.set_weights({key: 20 * np.sign(times)}).save(tmp_path / "model")
    for own in (model, gmcrf.load(tmp_path / "model", {"alike": alike}), pickle.loads(pickle.dumps(model))):
        assert log_odds(own, x, ["V", "V"], ["V", "N"]) - before == pytest.approx(
            (own.weight(*key) - old) * times, abs=1e-3
        )
        assert own.weight(*key) == 20 * np.sign(times)
    first, second = model.predict_single(x)
    assert second == (first if name == "tied" else "V")


def test_a_new_word_changes_the_prediction_of_its_span():
    model, _ = model_of("spans")
    assert model.predict_single(["the", "cat", "sees"])[2] == "O"
    model.set_weights({("word=sees", "B-NP"): 30, ("word.lower[-1]=<start>", "O"): 40})
    assert model.predict_single(["the", "cat", "sees"])[::2] == ["O", "B-NP"]
    assert model.weight("word=sees", "B-NP") == model.weight("word=sees", "B-NP (begin)") == 30
    with pytest.raises(ValueError, match=r"split into states .* 'B-NP \(begin\)'"):
        model.weight("word=the", "B-NP")


def test_a_symmetric_table_stays_symmetric():
    model, _ = model_of("graph")
    assert model.set_weights({("bias", "V", "D"): 3}).weight("bias", "D", "V") == 3


def test_a_template_files_weights_are_edited(tmp_path):
    (tmp_path / "template").write_text("U00:%x[0,0]/%x[-1,0]\nB\n")
    model = gmcrf.CRF(t.read(tmp_path / "template")).fit(*corpora.words(0))
    assert model.set_weights({("U00:new/_B-1", "V"): 20, ("B", "V", "V"): 20}).predict_single(["new", "a"]) == [
        "V",
        "V",
    ]
    with pytest.raises(ValueError, match="no feature 'U01:new'"):
        model.weight("U01:new", "V")


@pytest.mark.parametrize(
    ("name", "key", "value", "message"),
    [
        ("forbidden", ("wrod=cat", "N"), 1, "no feature 'wrod=cat'"),
        ("spans", ("word.lower=Paris", "O"), 1, "no feature 'word.lower=Paris'"),
        ("forbidden", ("word=cat", "Z"), 1, r"scores the labels \('Z',\)"),
        ("forbidden", ("bias", "D", "D"), 1, "forbids the labels"),
        ("forbidden", ("word=cat", "N"), float("nan"), "a number within"),
        ("forbidden", ("word=cat", "N"), -float("inf"), "hard constraint"),
        ("forbidden", ("word=cat", "N"), "1", "a number within"),
        ("skip", ("bias", "D", "N"), 1, "template='chain' or template='skip'"),
        ("edge features", ("word & word[-1]=a|b|c", "N"), 1, "more than one way"),
    ],
)
def test_an_edit_that_cannot_work_is_refused_and_changes_nothing(name, key, value, message):
    model, _ = model_of(name)
    before = model.weights()
    with pytest.raises(ValueError, match=message):
        model.set_weights({(before[0].feature, *before[0].labels): 5, key: value})
    assert model.weights() == before
