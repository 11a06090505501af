"""Emitters on cliques of several tokens, and on every structure."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")

import gmcrf  # noqa: E402
from gmcrf import CRF, Brackets, Chain, Cliques, DataError, Nodes, Rules, Segments, Skip, Start  # noqa: E402
from gmcrf.extend import Parts  # noqa: E402
from gmcrf.nn import Adam, BiLSTM, Emitter  # noqa: E402
from gmcrf.nn.emitters.run import TorchRun  # noqa: E402
from gmcrf.templates import word  # noqa: E402
from tests.model.corpora import marginals, words  # noqa: E402
from tests.training.structures import Pointers, task_named  # noqa: E402

NETWORK = BiLSTM(embedding=12, characters=0, hidden=12, dropout=0, input_dropout=0)
PLACES = {
    "beside segments": ("segments", lambda network: [Nodes(network), Chain(), Segments()]),
    "segments": ("segments", lambda network: [Chain(), Segments(network)]),
    "brackets": ("trees", lambda network: [Brackets(network)]),
    "rules": ("trees", lambda network: [Rules(network)]),
    "parts": ("custom", lambda network: [Parts(Pointers(), network)]),
    "pairs": ("segments", lambda network: [Nodes(), Start(network), Chain(word, network), Skip(network, key=word)]),
}


def embedding(ids):
    return torch.nn.Embedding(ids, 3)


def crf(templates, **params):
    return CRF(templates, **{"trainer": Adam(rate=0.01, bfloat16=False), "n_jobs": 1, "c2": 0.01} | params)


@pytest.fixture(autouse=True)
def remembers_rare_words(monkeypatch):
    monkeypatch.setattr("gmcrf.nn.emitters.inputs.FORGETTING", 1e-9)


@pytest.mark.parametrize("place", PLACES)
def test_an_emitter_learns_beside_partial_answers_and_is_saved(place, tmp_path):
    name, templates = PLACES[place]
    _, settings, X, y, partial = task_named(name, tmp_path)
    model = crf(templates(NETWORK), max_iter=20, **settings).fit(X + X, partial + y)
    assert model.score(X, y) > 0.95
    model.save(tmp_path / "m")
    loaded = gmcrf.load(tmp_path / "m", {"Pointers": Pointers()})
    np.testing.assert_array_equal(loaded.log_likelihood(X, y), model.log_likelihood(X, y))
    alone = [loaded.log_likelihood([x], [answer])[0] for x, answer in zip(X, y)]
    np.testing.assert_allclose(alone, model.log_likelihood(X, y), atol=1e-3)

    loss = -model.log_likelihood(X, y).sum()
    assert loaded.set_params(max_iter=1).partial_fit(X, y).history_[0]["objective"] == pytest.approx(loss, abs=1e-2)


@pytest.mark.parametrize("place", PLACES)
def test_a_networks_gradient_is_the_slope_of_the_loss(place, tmp_path, monkeypatch):
    name, templates = PLACES[place]
    _, settings, X, y, partial = task_named(name, tmp_path)
    runs, step = [], TorchRun._step
    monkeypatch.setattr(TorchRun, "_step", lambda run, number: runs.append(run) or step(run, number))
    crf(templates(Emitter(embedding)), max_iter=1, **settings).fit(X + X, partial + y)
    run = runs[0]
    likelihood, tensors = run._likelihood, [t for live, _ in run._networks for t in live.network.parameters()]

    def loss():
        prepared = likelihood.scorer.prepare(run._templates.numpy())
        return likelihood.evaluate_blocks(range(len(likelihood.blocks)), prepared, run._gradient.numpy())

    run._optimizer.zero_grad()
    loss()
    slopes = [tensor.grad / run._scale for tensor in tensors]
    norm, ends = float(torch.cat([slope.ravel() for slope in slopes]).norm()), []
    for distance in (1e-3, -2e-3):
        for tensor, slope in zip(tensors, slopes):
            tensor.data += distance * slope / norm
        ends.append(loss())
    assert (ends[0] - ends[1]) / 2e-3 == pytest.approx(norm, rel=0.01)


def test_the_tagger_takes_an_emitter_with_segments(tmp_path):
    _, _, X, y, _ = task_named("segments", tmp_path)
    assert gmcrf.tagger(emitter="bilstm", structure="segments", max_iter=15, n_jobs=1).fit(X, y).score(X, y) > 0.9


def test_a_head_over_pairs_goes_on_with_a_new_label():
    X, y = words(0, count=20)
    model = crf([Nodes(word), Chain(NETWORK)], max_iter=3, pairs="all").fit(X, y)
    before, loss = marginals(model, X), -model.log_likelihood(X, y).sum()
    model.set_params(warm_start=True, c2=0, max_iter=1)
    model.fit([X[0][::-1], *X], [y[0][::-1], *y], sample_weight=[0] + [1] * len(X))
    assert model.history_[0]["objective"] == pytest.approx(loss, rel=1e-4)
    assert marginals(model.partial_fit([["the", "!"]], [["D", "P"]]), X).size > before.size


def test_errors_name_places_in_the_corpus_although_it_is_sorted():
    X, y = [["a"] * n for n in (5, 4, 3, 2, 1)] * 30, [["A"] * n for n in (5, 4, 3, 2, 1)] * 30
    X[7], y[7] = ["a", "b", "a"], ["A", "B", "A"]
    with pytest.raises(DataError, match="sequence 7, token 1: chain forbids"):
        crf([Nodes(NETWORK), Chain(forbid=[("A", "B")])]).fit(X, y)
    with pytest.raises(DataError, match=r"sequence 7\b"):
        crf([Nodes(NETWORK), Cliques("far", lambda x: [(0, 9)] if "b" in x else [])]).fit(X, y)


@pytest.mark.parametrize("place", ["segments", "rules", "parts", "pairs"])
def test_inputs_without_cliques_add_nothing_to_the_loss(place, tmp_path):
    name, templates = PLACES[place]
    _, settings, X, y, partial = task_named(name, tmp_path)
    model = crf(templates(Emitter(embedding)), max_iter=1, **settings)
    loss = model.fit(X + X, partial + y).history_[0]["objective"]
    model.fit([[], *X, [], X[0][:1], [], *X, []], [[], *partial, None, None, [], *y, None])
    assert model.history_[0]["objective"] == pytest.approx(loss)
