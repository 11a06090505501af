"""Warm starts, partial_fit, the search over penalties, and callbacks."""

import numpy as np
import pytest

import gmcrf
from gmcrf import Chain, Nodes
from gmcrf.data.sequences import Row
from gmcrf.model.fit.compiling import CorpusCounter
from gmcrf.model.fit.run import Training
from gmcrf.templates import word
from tests.model.corpora import dicts, marginals, objective, words
from tests.training.graph_problems import NAMES, problem_named


def by_key(model):
    return {(w.template, w.layers, w.feature, w.labels): w.value for w in model.weights()}


def first_snapshot(model, method, *data):
    """The model as training finds it."""
    found = []
    getattr(model, method)(*data, callback=lambda _, snapshot: not found.append(snapshot()))
    return found[0]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_every_kind_of_weight_is_carried_over(name, method):
    problem = problem_named(name)
    model = gmcrf.CRF(problem.templates, pairs="all", warm_start=True).fit(problem.X, problem.y)
    before = by_key(model)
    after = by_key(first_snapshot(model, method, problem.X[::-1], problem.y[::-1]))
    if any(template.symmetric for template in problem.templates):  # which of its two cells is listed may change
        before, after = ({(*key[:3], frozenset(key[3]), v): v for key, v in own.items()} for own in (before, after))
        assert sorted(after.values()) == pytest.approx(sorted(before.values()), abs=1e-6)
    else:
        assert after == pytest.approx(before, abs=1e-6)


def test_a_warm_start_ends_at_the_same_optimum_sooner():
    X, y = dicts(0, 200)
    X[-1][0]["new"], y[-1][0] = 1.0, "NEW"
    cold = gmcrf.CRF(c1=0.1, c2=0.1).fit(X, y)
    warm = gmcrf.CRF(c1=0.1, c2=0.1, warm_start=True).fit(X[:150], y[:150]).fit(X, y)
    assert warm.objective_ == pytest.approx(cold.objective_, rel=1e-4)
    assert warm.objective_ == pytest.approx(objective(warm, X, y), rel=1e-5)
    assert warm.history_[0]["objective"] < 1.2 * cold.objective_ < cold.history_[0]["objective"] / 2


def test_weights_follow_their_features_when_the_templates_change():
    X, y = words(0)
    model = gmcrf.CRF([Nodes(word, word[-1], word.suffix(1)), Chain()], warm_start=True).fit(X, y)
    before = by_key(model)
    model.set_params(templates=[Chain(), Nodes(word[1], word.suffix(1), word)])
    kept = {key: value for key, value in before.items() if not key[2].startswith("word[-1]")}
    assert by_key(first_snapshot(model, "fit", X, y)) == pytest.approx(kept, abs=1e-6)


@pytest.mark.parametrize("params", [{}, {"c1": 0.2}, {"min_count": 2, "pairs": 2}])
def test_partial_fit_learns_new_features_and_labels_and_keeps_the_rest(params):
    X, y = dicts(0, 100)
    model = gmcrf.CRF(c2=0.1, **params).partial_fit(X, y)
    before, predicted = by_key(model), model.predict(X)
    model.partial_fit([[{"w": "wow"}, {"w": "wow"}]] * 3, [["INTJ", "INTJ"]] * 3)
    assert model.classes_ == ["D", "V", "N", "INTJ"]
    assert model.predict([[{"w": "wow"}]]) == [["INTJ"]]
    assert model.predict(X) == predicted
    after = by_key(model)
    assert all(after[key] == value for key, value in before.items() if key[0] == "nodes")


def test_partial_fit_minimises_the_loss_plus_penalties_on_the_change():
    model = gmcrf.CRF(c1=0.3, c2=0.5, tol=1e-8).fit(*dicts(0))
    before = by_key(model)
    X, y = dicts(1)
    after = by_key(model.partial_fit(X, y))
    change = np.array([after.get(key, 0) - before.get(key, 0) for key in {*before, *after}])
    wanted = -model.log_likelihood(X, y).sum() + 0.3 * np.abs(change).sum() + 0.5 * change @ change
    assert model.objective_ == pytest.approx(wanted, rel=1e-5)


def test_a_saved_tagger_learns_a_new_kind_of_span(tmp_path):
    X = [["Ada", "ran", "to", "Oslo"], ["Bo", "ran"]]
    y = [["B-PER", "O", "O", "B-LOC"], ["B-PER", "O"]]
    gmcrf.CRF(c2=0.01).fit(X, y).save(tmp_path / "old.crf")
    more, labels = [["Ada", "Byron", "ran", "to", "IBM"]], [["B-PER", "I-PER", "O", "O", "B-ORG"]]
    model = gmcrf.load(tmp_path / "old.crf").partial_fit(more, labels)
    assert model.predict(more + X[1:]) == labels + y[1:]
    model.save(tmp_path / "new.crf")
    np.testing.assert_array_equal(marginals(gmcrf.load(tmp_path / "new.crf"), X), marginals(model, X))


def test_a_failed_partial_fit_leaves_the_model():
    X, y = dicts(0)
    model = gmcrf.CRF().fit(X, y)
    before = by_key(model)
    with pytest.raises(gmcrf.DataError):
        model.partial_fit([[{"w": float("inf")}]], [["X"]])
    assert by_key(model) == before


def test_a_search_compiles_once_and_matches_separate_fits(monkeypatch):
    (X, y), dev = dicts(0, 12), dicts(1, 200)
    surveys, original = [], CorpusCounter.__init__
    monkeypatch.setattr(CorpusCounter, "__init__", lambda *given: surveys.append(original(*given)))
    model = gmcrf.CRF().tune(X, y, *dev, c1=[0, 30], c2=[0.1, 300])
    assert len(surveys) == 1
    assert [(row["c1"], row["c2"]) for row in model.search_] == [(30, 300), (30, 0.1), (0, 0.1), (0, 300)]
    for row in model.search_:
        assert row["dev"] == pytest.approx(gmcrf.CRF(c1=row["c1"], c2=row["c2"]).fit(X, y).score(*dev), abs=0.02)
    assert (model.c1, model.c2) == (0, 0.1)
    assert model.objective_ == pytest.approx(gmcrf.CRF(c2=0.1).fit(X, y).objective_, rel=1e-4)


def texts(seed, count):
    X, y = words(seed, count)
    spans = [[(0, len(x[0]), tags[0])] for x, tags in zip(X, y)]
    return [" ".join(x) for x in X], spans


def trees(seed, count):
    X, y = words(seed, count)
    return [gmcrf.Tree(range(-1, len(x) - 1), {"word": x}) for x in X], y


@pytest.mark.parametrize("corpus", [dicts, words, texts, trees])
def test_a_search_without_development_data_ends_on_all_of_the_data(corpus):
    X, y = corpus(0, 40)
    model = gmcrf.CRF().tune(X, y, c1=0, c2=[0.1, 1e4], sample_weight=[2] * 40)
    assert model.search_[1]["dev"] > 0.7
    wanted = gmcrf.CRF(c2=model.c2).fit(X, y, sample_weight=[2] * 40)
    assert model.objective_ == pytest.approx(wanted.objective_, rel=1e-4)


def test_a_callback_sees_each_iteration_and_can_end_training():
    X, y = dicts(0)
    losses = []

    def callback(entry, snapshot):
        losses.append(objective(snapshot(), X, y))
        return entry["iteration"] == 3

    model = gmcrf.CRF().fit(X, y, callback=callback)
    assert losses == pytest.approx([entry["objective"] for entry in model.history_], rel=1e-5)
    assert model.n_iter_ == 3


def test_partial_fit_keeps_the_built_in_features_of_the_first_data():
    X, y = words(0)
    rows = [[Row((token, tag.lower())) for token, tag in zip(*pair)] for pair in zip(X, y)]
    with pytest.raises(gmcrf.DataError, match="reads column 1"):
        gmcrf.tagger().fit(rows, y).partial_fit(X, y)
    model = gmcrf.tagger().fit(X, y)
    features = model.fitted_.structure.templates[0].features
    assert model.partial_fit(rows, y).fitted_.structure.templates[0].features == features


def test_a_scheme_that_was_guessed_from_too_little_is_widened():
    model = gmcrf.CRF(c2=0.01).fit([["Ada", "ran"]], [["I-PER", "O"]])
    X, y = [["Ada", "Bo", "ran"]], [["I-PER", "B-PER", "O"]]
    assert model.partial_fit(X, y).predict([*X, ["Ada", "ran"]]) == [*y, ["I-PER", "O"]]


def test_an_interrupted_search_keeps_its_best_weights(monkeypatch):
    runs, original = [], Training.run

    def run(*given, **options):
        if len(runs) == 2:
            raise KeyboardInterrupt
        runs.append(original(*given, **options))
        return runs[-1]

    monkeypatch.setattr(Training, "run", run)
    model = gmcrf.CRF()
    with pytest.raises(KeyboardInterrupt):
        model.tune(*dicts(0), zip(*dicts(1)))
    assert model.score(*dicts(1)) == max(row["dev"] for row in model.search_)
    assert (len(model.search_), model.report_["stop"]) == (2, "interrupted")


def test_development_data_needs_a_known_label():
    X, y = dicts(0)
    with pytest.raises(gmcrf.DataError, match="no known label"):
        gmcrf.CRF().tune(X, y, X, [None] * len(X))
