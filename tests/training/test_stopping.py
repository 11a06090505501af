"""When training ends, which weights it keeps, and what it reports."""

from itertools import chain, count, pairwise, repeat

import pytest

import gmcrf
from gmcrf.training.objectives.likelihood import Likelihood
from tests.training.problems import Reference, random_problem

TRAIN, DEV = random_problem(0), random_problem(1)
DATA, DEV_DATA = (TRAIN.X, TRAIN.y), (DEV.X, DEV.y)


def objective_of(model):
    reference = Reference(TRAIN)
    return reference.penalised(reference.weights_of(model), model.c1, model.c2)


def script_dev_scores(monkeypatch, scores):
    """The last score repeats for ever. An exception is raised in its turn."""
    waiting = chain(scores, repeat(scores[-1]))

    def score(*_, **__):
        if isinstance(value := next(waiting), BaseException):
            raise value
        return {"f1": value, "scheme": "IOB2"}

    monkeypatch.setattr("gmcrf.structures.graph.metric.score", score)


def interrupt(monkeypatch, evaluation):
    calls, evaluate = count(1), Likelihood.evaluate

    def interrupted(self, *arguments):
        if next(calls) == evaluation:
            raise KeyboardInterrupt
        return evaluate(self, *arguments)

    monkeypatch.setattr(Likelihood, "evaluate", interrupted)


def test_history():
    model = gmcrf.CRF().fit(*DATA)
    history = model.history_
    assert [entry["iteration"] for entry in history] == list(range(model.n_iter_ + 1))
    assert history[0]["active"] == 0
    assert history[-1]["active"] == len(model.weights())
    assert history[-1]["objective"] == model.objective_
    for before, after in pairwise(history):
        assert after["objective"] <= before["objective"] + 1e-4
        assert after["evaluations"] > before["evaluations"]


def test_max_iter_warns_at_the_callers_line():
    with pytest.warns(gmcrf.ConvergenceWarning, match="after 3 iterations: max_iter") as caught:
        model = gmcrf.CRF(max_iter=3).fit(*DATA)
    assert caught[0].filename == __file__
    assert (model.n_iter_, model.converged_) == (3, False)
    assert model.objective_ == pytest.approx(objective_of(model))


def test_a_failed_line_search_warns_and_keeps_the_last_iterate(monkeypatch):
    calls, evaluate = count(), Likelihood.evaluate

    def failing(self, *arguments):
        loss, gradients = evaluate(self, *arguments)
        return loss if next(calls) < 4 else float("nan"), gradients

    monkeypatch.setattr(Likelihood, "evaluate", failing)
    with pytest.warns(gmcrf.ConvergenceWarning, match="no step lowers"):
        model = gmcrf.CRF().fit(*DATA)
    assert model.objective_ == pytest.approx(objective_of(model))
    assert model.objective_ < model.history_[0]["objective"]


def test_dev_data_alone_is_only_reported_on():
    model = gmcrf.CRF().fit(*DATA, *DEV_DATA)
    assert model.weights() == gmcrf.CRF().fit(*DATA).weights()
    assert all(0 <= entry["dev"] <= 1 for entry in model.history_)
    assert model.history_[-1]["dev"] == pytest.approx(model.score(*DEV_DATA))


def test_patience_keeps_the_best_dev_score():
    model = gmcrf.CRF(c2=0.001, patience=3).fit(*DATA, *DEV_DATA)
    assert model.report_["stop"] == "early"
    assert model.score(*DEV_DATA) == pytest.approx(max(entry["dev"] for entry in model.history_))


@pytest.mark.parametrize(
    ("scores", "kept", "iterations"),
    [([0.1, 0.5, 0.4, 0.7, 0.6], 3, 6), ([0, 0, 0, 0, 0, 0.5, 0.4], 5, 8), ([0.1, 0.5, 0.5, 0.4], 2, 4)],
    ids=["a dip", "a slow start", "a tie"],
)
def test_patience_counts_from_the_best(monkeypatch, scores, kept, iterations):
    script_dev_scores(monkeypatch, scores)
    model = gmcrf.CRF(c2=0.01, patience=3).fit(*DATA, *DEV_DATA)
    assert model.n_iter_ == iterations
    assert model.objective_ == model.history_[kept]["objective"] == pytest.approx(objective_of(model))


def test_patience_never_keeps_the_untrained_start(monkeypatch):
    """Zero weights predict the first label, which on lopsided data may score best by luck."""
    script_dev_scores(monkeypatch, [0.9, 0.5, 0.8, 0.7])
    assert gmcrf.CRF(patience=3).fit(*DATA, *DEV_DATA).weights()


def test_patience_needs_dev_data():
    with pytest.raises(ValueError, match="development data"):
        gmcrf.CRF(patience=3).fit(*DATA)


def test_ctrl_c_keeps_the_weights_so_far(monkeypatch):
    interrupt(monkeypatch, 6)
    model = gmcrf.CRF()
    with pytest.raises(KeyboardInterrupt):
        model.fit(*DATA)
    assert (model.report_["stop"], model.converged_) == ("interrupted", False)
    assert model.objective_ == pytest.approx(objective_of(model))
    assert model.objective_ < model.history_[0]["objective"]


@pytest.mark.parametrize("patience", [None, 5])
def test_ctrl_c_while_scoring_reports_the_weights_that_it_keeps(monkeypatch, patience):
    script_dev_scores(monkeypatch, [0.1, 0.2, 0.5, 0.3, KeyboardInterrupt()])
    model = gmcrf.CRF(patience=patience)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*DATA, *DEV_DATA)
    assert model.objective_ == pytest.approx(objective_of(model))


@pytest.mark.parametrize("evaluation", [1, 2])
def test_ctrl_c_before_the_first_step_leaves_the_earlier_model(monkeypatch, evaluation):
    model = gmcrf.CRF().fit(*DATA)
    before = model.weights()
    interrupt(monkeypatch, evaluation)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*DEV_DATA)
    assert model.weights() == before


def test_progress_goes_to_standard_error_and_only_on_request(capsys):
    gmcrf.CRF().fit(*DATA)
    assert capsys.readouterr() == ("", "")
    gmcrf.CRF(verbose=True).fit(*DATA, *DEV_DATA)
    out, err = capsys.readouterr()
    assert not out
    assert "objective" in err
    assert "dev" in err
