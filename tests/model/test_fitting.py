"""What `fit` minimises, when it stops, and what it leaves behind."""

import io
import random

import numpy as np
import pytest

from gmcrf import CRF, ConvergenceWarning, DataError
from tests.model.corpora import dicts, distribution, marginals, objective

X, y = dicts(0)


class Interrupting(io.StringIO):
    """A progress log at which the user presses Ctrl-C."""

    def write(self, text):
        if text.startswith("iteration 10:"):
            raise KeyboardInterrupt
        return super().write(text)


@pytest.mark.parametrize(("c1", "c2"), [(0, 1), (0.5, 0), (0.2, 0.1)])
def test_the_reported_objective_is_that_of_the_weights(c1, c2):
    model = CRF(c1=c1, c2=c2).fit(X, y)
    assert model.objective_ == pytest.approx(objective(model, X, y), rel=1e-5)
    assert model.converged_
    assert len(model.history_) == model.n_iter_ + 1
    assert model.report_["active"] == len(model.weights())


def test_the_same_fit_twice():
    assert CRF(c1=0.1).fit(X, y).weights() == CRF(c1=0.1).fit(X, y).weights()


def test_a_refit_starts_afresh():
    assert CRF().fit([[["a"], ["b"]]], [[1, 2]]).fit(X, y).weights() == CRF().fit(X, y).weights()


def test_sample_weights_act_as_repeats():
    counts = [1 + i % 3 for i in range(len(X))]
    weighted = CRF().fit(X, y, sample_weight=counts)
    repeated = CRF().fit(*([item for item, n in zip(items, counts) for _ in range(n)] for items in (X, y)))
    assert weighted.objective_ == pytest.approx(repeated.objective_, rel=1e-4)


@pytest.mark.parametrize("weights", [[1], [1, -1], [1, np.nan], [0, 0]])
def test_bad_sample_weights(weights):
    with pytest.raises(DataError, match="weight"):
        CRF().fit(X[:2], y[:2], sample_weight=weights)


def test_partial_labels_are_summed_over():
    inputs, gold = dicts(1, longest=4)
    rng = random.Random(0)
    partial = [[rng.choice([tag, tag, None, {tag, "N"}, [tag, "V"]]) for tag in tags] for tags in gold]
    model = CRF().fit(inputs, partial)
    loss = sum(weight.value**2 for weight in model.weights())
    for x, known in zip(inputs, partial):
        fitting = (
            p for labels, p in distribution(model, x).items() if all(k is None or a in k for a, k in zip(labels, known))
        )
        loss -= np.log(sum(fitting))
    assert model.objective_ == pytest.approx(loss, rel=1e-5)
    assert sorted(model.classes_) == ["D", "N", "V"]
    assert model.evaluate(inputs, gold)["accuracy"] > 0.75


@pytest.mark.parametrize("unknown", [None, [None, None], [np.nan, np.nan], [set("DNV"), None]])
def test_an_unlabelled_sequence_changes_nothing(unknown):
    more = CRF(pairs="all").fit([*X, X[0][:1] * 2], [*y, unknown])
    np.testing.assert_allclose(marginals(more, X), marginals(CRF(pairs="all").fit(X, y), X), atol=2e-3)


@pytest.mark.parametrize("unknown", [None, np.nan, {"N", "V"}])
def test_score_and_dev_count_only_known_labels(unknown):
    x, known = [{"w": "the"}, {"w": "cat"}, {"w": "sees"}], ["D", unknown, "N"]
    model = CRF().fit(X, y, [x], [known])
    assert model.history_[-1]["dev"] == 0.5
    assert model.score([x], [known]) == 0.5


def test_an_empty_set_of_labels():
    with pytest.raises(DataError, match=r"sequence 0, token 1: .*empty"):
        CRF().fit([[["a"], ["b"]]], [["P", set()]])


def test_no_known_label():
    with pytest.raises(DataError, match="no token has a known"):
        CRF().fit(X, [None] * len(X))


def test_failure_to_converge_is_reported():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = CRF(max_iter=2).fit(X, y)
    assert (model.n_iter_, model.converged_) == (2, False)


def test_development_data_alone_changes_no_weight():
    model = CRF().fit(X, y, *dicts(1))
    assert model.weights() == CRF().fit(X, y).weights()
    assert model.history_[-1]["dev"] == pytest.approx(model.score(*dicts(1)))


def test_patience_keeps_the_best_weights():
    model = CRF(c2=0.001, patience=3).fit(X, y, *dicts(1))
    assert model.report_["stop"] == "early"
    assert model.score(*dicts(1)) == pytest.approx(max(entry["dev"] for entry in model.history_))
    assert model.objective_ == pytest.approx(objective(model, X, y), rel=1e-5)


def test_development_data_that_is_missing():
    with pytest.raises(ValueError, match="development"):
        CRF(patience=3).fit(X, y)
    with pytest.raises(ValueError, match="y_dev"):
        CRF().fit(X, y, X)


@pytest.mark.parametrize(
    "arguments",
    [([], []), ([[{"a": np.nan}]], [["P"]]), (X, y[:2]), (X, y, [[{"a": np.nan}]], [["D"]])],
    ids=["empty", "NaN", "short labels", "bad development data"],
)
def test_a_failed_refit_keeps_the_old_model(arguments):
    model = CRF().fit(*dicts(1))
    before = model.predict_marginals(X), model.objective_, model.classes_
    with pytest.raises(DataError):
        model.fit(*arguments)
    assert (model.predict_marginals(X), model.objective_, model.classes_) == before


def test_ctrl_c_keeps_the_weights_so_far(monkeypatch):
    monkeypatch.setattr("sys.stderr", Interrupting())
    model = CRF(c2=0.001, verbose=True)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert (model.n_iter_, model.converged_) == (10, False)
    assert objective(model, X, y) == pytest.approx(min(entry["objective"] for entry in model.history_), rel=1e-5)


def test_progress_goes_to_standard_error_only_when_asked(capsys):
    CRF().fit(X, y)
    assert capsys.readouterr() == ("", "")
    CRF(verbose=True).fit(X, y)
    out, err = capsys.readouterr()
    assert not out
    assert "objective" in err
