"""Weights that labels with the same part share."""

import random

import numpy as np
import pytest

import gmcrf
from gmcrf import _kernels
from gmcrf._kernels.tables import Table, aligned_zeros
from gmcrf.labels.layer import Labels
from gmcrf.potentials.parts import Parts
from gmcrf.templates import Chain, Nodes, bias, label_parts, word

STEMS, ENDINGS = {"ka": "NOUN", "mi": "ADJ", "so": "NUM"}, {"t": "Case=Acc", "k": "Case=Dat", "n": "Case=Ine"}
TEMPLATES = [Nodes(bias, word.prefix(2), word.suffix(1), label_parts), Chain()]


def corpus(seed, count=40):
    rng = random.Random(seed)
    X = [[rng.choice(list(STEMS)) + rng.choice(list(ENDINGS)) for _ in range(3)] for _ in range(count)]
    return X, [[f"{STEMS[text[:2]]}+{ENDINGS[text[2]]}" for text in words] for words in X]


@pytest.fixture
def model():
    return gmcrf.CRF(TEMPLATES, c2=0.5, tol=1e-7).fit(*corpus(0))


@pytest.mark.parametrize(
    ("layer", "names"),
    [
        (Labels("label", ["N+Case=Nom|Sg", "N+Case=Acc|Sg", "V+Sg", "A+Case=Nom|Sg"]), {"N", "Case=Nom"}),
        (Labels("label", ["B-PER.NAM", "I-PER.NAM", "B-PER.NOM", "O"], "IOB2"), {"PER.NAM", "PER", "NAM"}),
        (Labels("label", ["NN", "NNS", ".", ":", 1.5, 1.25, ("a", "b")]), set()),
    ],
)
def test_parts_are_what_some_labels_share(layer, names):
    assert set(Parts.of(layer).names) == {f"any {name}" for name in names}


@pytest.mark.parametrize(("count", "states", "parts"), [(0, 3, 1), (5, 16, 16), (131, 37, 21)])
def test_the_kernels_are_a_product_and_its_transpose(level, count, states, parts):
    rng = np.random.default_rng(0)
    members, transposed = aligned_zeros(parts, _kernels.padded(states)), aligned_zeros(states, _kernels.padded(parts))
    members[:, :states] = rng.random((parts, states)) < 0.3
    transposed[:, :parts] = members[:, :states].T
    matrix = np.vstack([np.eye(states), members[:, :states]])
    table, wide = (Table(count, (size,), _kernels.padded(size)) for size in (states, states + parts))
    table.own()[:, :states] = before = rng.normal(size=(count, states))
    wide.own()[:, : states + parts] = scores = rng.normal(size=(count, states + parts))
    _kernels.part_sums.add_scores(wide, members, table)
    np.testing.assert_allclose(table.dense[:, :states], before + scores @ matrix, atol=1e-5)
    _kernels.part_sums.widen_residuals(table, transposed, wide)
    np.testing.assert_allclose(wide.dense[:, : states + parts], table.dense[:, :states] @ matrix.T, atol=1e-4)


def test_a_label_scores_its_own_weights_and_those_of_its_parts(model):
    features = {"bias", "word.prefix2=ka", "word.suffix1=t"}
    scores = []
    for label in model.classes_:
        names = {label, *(f"any {part}" for part in label.split("+"))}
        scores.append(sum(w.value for w in model.weights() if w.feature in features and set(w.labels) <= names
                          and w.template == "nodes"))  # fmt: skip
    [[marginals]] = model.predict_marginals([["kat"]], as_arrays=True)
    np.testing.assert_allclose(marginals, np.exp(scores) / np.exp(scores).sum(), atol=1e-5)
    explanation = model.explain(["kat"], 0)
    first, second = explanation.probabilities
    assert explanation.difference == pytest.approx(np.log(first / second), abs=1e-4)


def test_training_finds_the_optimum(model):
    X, y = corpus(0)
    for weight in [w for w in model.weights() if w.labels[0].startswith("any")][::4]:
        losses = []
        for step in (-0.05, 0.05, 0):
            model.set_weights([weight._replace(value=weight.value + step)])
            losses.append(0.5 * (weight.value + step) ** 2 - model.log_likelihood(X, y).sum())
        assert losses[2] < min(losses[:2])


@pytest.mark.parametrize("trainer", ["lbfgs", "sgd", "adagrad", "perceptron", "passive-aggressive", "arow", "svm"])
def test_a_stem_and_an_ending_that_never_met_get_their_label(trainer):
    X = [[stem + ending] for stem in STEMS for ending in ENDINGS]
    y = [[f"{STEMS[text[:2]]}+{ENDINGS[text[2]]}"] for [text] in X]
    more = [["xut"], ["xuk"]], [["NOUN+Case=Acc"], ["NOUN+Case=Dat"]]
    model = gmcrf.CRF(TEMPLATES, trainer=trainer, max_iter=50).fit(X * 5 + more[0] * 5, y * 5 + more[1] * 5)
    assert model.predict([*X, ["xun"]]) == [*y, ["NOUN+Case=Ine"]]
    assert model.weight("word.prefix2=xu", "any NOUN") > 0


def test_more_training_keeps_the_weights_of_parts(model):
    before = {(w.feature, w.labels): w.value for w in model.weights() if w.feature.endswith(("=mi", "=k"))}
    model.partial_fit([["zez", "zez"]], [["VERB+Case=Acc", "VERB+Past"]])
    after = {(w.feature, w.labels): w.value for w in model.weights()}
    assert any(labels == ("any ADJ",) for _, labels in before)
    assert before.items() <= after.items()


def test_a_warm_start_begins_at_the_optimum(model):
    objective = model.objective_
    model.set_params(warm_start=True).fit(*corpus(0))
    assert model.history_[0]["objective"] == pytest.approx(objective, rel=1e-5)


def test_a_saved_model_answers_alike(model):
    X, _ = corpus(1)
    assert gmcrf.loads(model.to_bytes()).predict_marginals(X) == model.predict_marginals(X)


def test_parts_are_for_nodes_and_not_for_crfsuite():
    with pytest.raises(ValueError, match="label_parts is a feature of Nodes"):
        gmcrf.CRF([Nodes(word), Chain(label_parts)]).fit(*corpus(0))
    model = gmcrf.CRF([Nodes(gmcrf.templates.given, label_parts), Chain()]).fit([[["a"]] * 3], [["A+x", "A+y", "B+y"]])
    with pytest.raises(gmcrf.DataError, match="a CRFsuite file holds"):
        model.to_bytes("crfsuite")
