"""Compares a feature spelling with its slow twin, which lists each token's attributes in plain Python."""

import random

import numpy as np

from gmcrf import CRF

WORDS = ["the", "The", "cat", "CATS", "a", "I", "McDonald's-24", "1999", "3.5", "Über", "naïve", "東京", "a/b", "!?"]


def corpus(seed, count=25, words=WORDS):
    """Sequences of (word, tag, number) and labels that partly follow the tags."""
    rng = random.Random(seed)
    X = [
        [(rng.choice(words), rng.choice("DNV"), f"{rng.uniform(-2, 2):.2f}") for _ in range(rng.randint(1, 8))]
        for _ in range(count)
    ]
    return X, [[tag.lower() if rng.random() < 0.6 else rng.choice("dnv") for _, tag, _ in x] for x in X]


def held_out(seed, count=15):
    return [*corpus(seed, count, [*WORDS, "Unseen", "7th", "thé"])[0], []]


def marginals(model, X):
    return np.concatenate(model.predict_marginals(X, as_arrays=True))


def spelt_out(twin, X):
    return [[twin(x, t) for t in range(len(x))] for x in X]


def assert_same_model(model, X, other, other_X):
    assert model.report_["weights"] == other.report_["weights"]
    np.testing.assert_allclose(model.objective_, other.objective_, rtol=1e-4)
    np.testing.assert_allclose(marginals(model, X), marginals(other, other_X), atol=3e-3)


def assert_matches_twin(templates, twin, count=25, **params):
    """Fit the templates, and a chain over `twin(x, t)`. Returns both models."""
    X, y = corpus(1, count)
    model, slow = CRF(templates, **params).fit(X, y), CRF(**params).fit(spelt_out(twin, X), y)
    unseen = held_out(2, count)
    assert_same_model(model, unseen, slow, spelt_out(twin, unseen))
    return model, slow


def features_of(model, template="nodes"):
    return {weight.feature for weight in model.weights() if weight.template == template}
