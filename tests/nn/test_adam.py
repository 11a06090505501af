"""The emitters' trainer, against L-BFGS and against itself."""

import io
from functools import partial

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from gmcrf import CRF, Chain, DataError, Nodes, load  # noqa: E402
from gmcrf.nn import Adam, BiLSTM, Emitter, TorchTrainer, trained_modules  # noqa: E402
from gmcrf.nn.emitters.run import TorchRun  # noqa: E402
from gmcrf.templates import WordVectors, bias, given, word  # noqa: E402
from tests.model.corpora import marginals, words  # noqa: E402

X, Y = words(0, count=8)
DEV = words(1, count=8)


def tagger(dropout=0.3, **params):
    emitter = BiLSTM(embedding=4, column_embedding=2, characters=4, hidden=4, dropout=dropout)
    return CRF([Nodes(word, emitter), Chain()], **{"trainer": Adam(rate=0.05), "max_iter": 2, "n_jobs": 1} | params)


def test_a_linear_module_reaches_the_optimum_that_lbfgs_finds_for_dense_features():
    random = np.random.default_rng(0)
    vectors = [random.normal(size=(n, 2)) for n in random.integers(4, 9, 12)]
    y = [[int(v > 0) if random.random() < 0.9 else None for v in x[:, 0] + random.normal(size=len(x))] for x in vectors]
    weights, params = random.uniform(0, 5, len(y)), {"c2": 0, "pairs": "all", "n_jobs": 1}
    exact = CRF([Nodes(given, bias), Chain()], **params).fit(vectors, y, sample_weight=weights)
    ours = CRF(
        [Nodes(Emitter(torch.nn.Identity(), given)), Chain()], trainer=Adam(0.1, 0.5, 0, clip=99), max_iter=60, **params
    )
    ours.fit(vectors, y, sample_weight=weights)
    assert ours.history_[0]["objective"] == pytest.approx(exact.history_[0]["objective"])
    assert -ours.log_likelihood(vectors, y) @ weights == pytest.approx(exact.objective_, rel=5e-3)


def test_the_penalties_are_those_of_lbfgs():
    params = {"c1": 1.0, "c2": 0.5, "n_jobs": 1}
    exact = CRF([Nodes(word), Chain()], **params).fit(X, Y, sample_weight=[2] * len(X))
    ours = CRF([Nodes(word), Chain()], trainer=Adam(0.1, 0.3, clip=99), max_iter=100, **params)
    ours.fit(X, Y, sample_weight=[2] * len(X))
    np.testing.assert_allclose(marginals(ours, X), marginals(exact, X), atol=0.03)
    assert ours.report_["active"] < ours.report_["weights"]


def test_a_seed_decides_the_weights():
    first, again, other = (tagger(random_state=seed).fit(X, Y).fitted_.weights for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    unbroken = tagger(max_iter=4, c1=0.1).fit(X, Y, *DEV)
    step = TorchRun._step

    def failing(run, *batch):
        if run._steps == unbroken.history_[2]["evaluations"] + 3:
            raise KeyboardInterrupt
        return step(run, *batch)

    model = tagger(max_iter=4, c1=0.1, checkpoint=tmp_path / "state")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TorchRun, "_step", failing)
        patch.setattr("gmcrf.training.checkpoints.WORK_PER_SAVE", 0)
        model.fit(X, Y, *DEV)
    assert model.n_iter_ == 2

    steps = []
    monkeypatch.setattr(TorchRun, "_step", lambda run, *batch: steps.append(1) or step(run, *batch))
    model.fit(X, Y, *DEV)
    assert len(steps) == unbroken.history_[4]["evaluations"] - unbroken.history_[2]["evaluations"]
    np.testing.assert_array_equal(model.fitted_.weights, unbroken.fitted_.weights)
    assert [entry["objective"] for entry in model.history_] == [entry["objective"] for entry in unbroken.history_]
    with pytest.raises(DataError, match="the checkpoint is from"):
        tagger(dropout=0.1, c1=0.1, checkpoint=tmp_path / "state").fit(X, Y, *DEV)


@pytest.mark.parametrize("changed", ["vectors", "given"])
def test_a_checkpoint_from_other_numbers_of_the_same_shape_is_refused(tmp_path, changed):
    def fit(value, epochs):
        source, tokens = given, [np.full((len(x), 2), value) for x in X]
        if changed == "vectors":
            source, tokens = word.vector(WordVectors([X[0][0]], np.array([[1, value]]))), X
        templates = [Nodes(Emitter(torch.nn.Identity(), source))]
        return CRF(templates, max_iter=epochs, n_jobs=1, checkpoint=tmp_path / "state").fit(tokens, Y)

    fit(1.0, 1)
    assert fit(1.0, 2).n_iter_ == 2
    with pytest.raises(DataError, match="the checkpoint is from"):
        fit(-1.0, 3)


def test_early_stopping_keeps_the_best_epoch(tmp_path):
    model = tagger(max_iter=30, patience=2).fit(X, Y, *DEV)
    assert model.report_["stop"] == "early"
    assert model.score(*DEV) == pytest.approx(max(entry["dev"] for entry in model.history_))
    model.save(tmp_path / "m")
    assert load(tmp_path / "m").trainer == Adam(rate=0.05)


def test_clipping_bounds_what_adam_sees(tmp_path):
    tagger(trainer=Adam(clip=1e-3), checkpoint=tmp_path / "state", max_iter=1).fit(X, Y)
    with np.load(tmp_path / "state") as state:
        assert state["state.gradient_norm"] > 0.1
        _, (_, optimizer, _) = torch.load(io.BytesIO(state["state.torch"]))
    means = torch.cat([moments["exp_avg"].ravel() for moments in optimizer["state"].values()])
    assert 0 < means.norm() <= 1e-3


def test_sparse_embeddings_move_as_dense_ones_do_when_every_row_is_used(monkeypatch):
    monkeypatch.setattr("gmcrf.nn.emitters.inputs.FORGETTING", 1e-9)

    def weights(sparse):
        emitter = Emitter(lambda ids: torch.nn.Embedding(ids, 3, sparse=sparse))
        return (
            CRF([Nodes(emitter)], trainer=Adam(weight_decay=0), max_iter=2, n_jobs=1)
            .fit([["a", "b", "a"]] * 4, [[0, 1, 1]] * 4)
            .fitted_.weights
        )

    np.testing.assert_allclose(weights(True), weights(False), atol=1e-6)


@pytest.mark.parametrize("bfloat16", [False, True])
def test_training_works_in_either_precision_and_under_no_grad(bfloat16):
    if bfloat16 and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        pytest.skip("torch has no bfloat16 LSTM for this processor")
    with torch.no_grad():
        history = tagger(trainer=Adam(rate=0.05, bfloat16=bfloat16), max_iter=6).fit(X, Y).history_
    assert history[-1]["objective"] < 0.7 * history[0]["objective"]


def test_a_loaded_model_goes_on_from_its_network_and_learns_a_new_label(tmp_path):
    X, Y = words(0, count=60)
    tagger().fit(X, Y).save(tmp_path / "m")
    model = load(tmp_path / "m").set_params(n_jobs=1, max_iter=3)
    loss = -model.log_likelihood(X, Y).sum()
    restarted = (
        load(tmp_path / "m")
        .set_params(warm_start=True, c2=0, max_iter=1, n_jobs=1)
        .fit([X[0][::-1], *X], [Y[0][::-1], *Y], sample_weight=[0] + [1] * len(X))
    )
    assert restarted.classes_ != model.classes_
    assert restarted.history_[0]["objective"] == pytest.approx(loss, rel=1e-4)

    model.partial_fit([*X, *[["the", "!"]] * 30], [*Y, *[["D", "P"]] * 30])
    assert model.predict([["the", "!"]]) == [["D", "P"]]
    assert model.score(X, Y) > 0.8


def test_a_stream_trains_as_a_list_does(monkeypatch):
    monkeypatch.setattr("gmcrf.model.fit.streams.LISTED_TOKENS", 5)
    monkeypatch.setattr("gmcrf.model.fit.streams.PIECE_TOKENS", 5)
    np.testing.assert_allclose(
        marginals(tagger().fit(iter(X), iter(Y)), X), marginals(tagger().fit(X, Y), X), atol=1e-3
    )


def test_batches_hold_each_weighted_sequence_once_beside_others_of_its_length(monkeypatch):
    X, y = words(0, count=200, longest=9)
    weights, batches, step = np.arange(len(X)) % 5 * (1 + np.arange(len(X))), [], TorchRun._step
    monkeypatch.setattr(TorchRun, "_step", lambda run, n: batches.append(run._likelihood.blocks[n]) or step(run, n))
    model = CRF([Nodes(word), Chain()], trainer=Adam(batch_tokens=15), max_iter=1).fit(X, y, sample_weight=weights)
    stepped = np.concatenate([batch.weights for batch in batches]) * weights[weights > 0].mean()
    np.testing.assert_allclose(np.sort(stepped[stepped > 0]), np.sort(weights[weights > 0]))
    for batch in batches:
        lengths = np.diff(batch.block.plan.graph.groups[0].offsets)[batch.weights > 0]
        assert lengths.sum() < 15 + 9 and np.ptp(lengths) <= 2
    exact = CRF([Nodes(word), Chain()], tol=0.5).fit(X, y, sample_weight=weights)
    assert model.history_[0]["objective"] == pytest.approx(exact.history_[0]["objective"])


def test_any_torch_optimiser_minimises_the_objective_of_lbfgs():
    params = {"c1": 0.3, "c2": 0.5, "n_jobs": 1}
    trainer = TorchTrainer(
        optimizer=partial(torch.optim.SGD, lr=1.0),
        scheduler=lambda optimizer, steps: torch.optim.lr_scheduler.StepLR(optimizer, steps, 0.95),
        clip=99,
    )
    ours = CRF([Nodes(word), Chain()], trainer=trainer, max_iter=80, **params).fit(X, Y)
    np.testing.assert_allclose(marginals(ours, X), marginals(CRF(ours.templates, **params).fit(X, Y), X), atol=0.02)


def test_parameter_groups_have_their_own_options():
    def parts(groups):
        model = tagger(trainer=TorchTrainer(parameter_groups=groups, device=torch.device("cpu"))).fit(X, Y)
        return trained_modules(model)[0].state_dict(), model.weights()

    start, learnt = parts({"encoder.*": {"lr": 0}})
    moved, templates = parts({"encoder.forwards.*": {"lr": 0.1}, "head.*": {}, "*": {"lr": 0}})
    assert learnt and not templates
    assert [not torch.allclose(moved[name], start[name]) for name in start] == ["forwards" in name for name in start]
    with pytest.raises(ValueError, match=r"'lstm\.\*' matches no parameter; .*'templates', 'encoder\."):
        parts({"lstm.*": {"lr": 0}})
    with pytest.raises(ValueError, match="no option 'rate'; it has lr, "):
        parts({"encoder.*": {"rate": 1}})


def test_a_run_with_the_users_optimiser_and_scheduler_resumes(tmp_path):
    def fit(epochs, lr=0.02, **params):
        trainer = TorchTrainer(
            optimizer=lambda groups: torch.optim.RMSprop(groups, lr=lr, momentum=0.5),
            scheduler=lambda optimizer, steps: torch.optim.lr_scheduler.OneCycleLR(optimizer, lr, 4 * steps + 1),
        )
        return tagger(trainer=trainer, max_iter=epochs, **params).fit(X, Y)

    fit(2, checkpoint=tmp_path / "state")
    resumed = fit(4, checkpoint=tmp_path / "state")
    np.testing.assert_array_equal(resumed.fitted_.weights, fit(4).fitted_.weights)
    with pytest.raises(DataError, match="the checkpoint is from another emitter, optimiser"):
        fit(5, lr=0.03, checkpoint=tmp_path / "state")
    resumed.save(tmp_path / "m")
    assert load(tmp_path / "m").trainer is None


@pytest.mark.parametrize(
    ("name", "value"),
    [("optimizer", "sgd"), ("parameter_groups", [{"lr": 1}]), ("scheduler", 3), ("device", None), ("clip", 0)],
)
def test_bad_settings_are_named(name, value):
    with pytest.raises(ValueError, match=f"^{name} must be"):
        TorchTrainer(**{name: value})
