"""Clusters of word vectors."""

import pickle

import numpy as np
import pytest

import gmcrf
from gmcrf.data.sequences import TokenLists
from gmcrf.features.clusters import cluster_fields
from gmcrf.templates import Nodes, WordVectors, word, word_vectors


@pytest.fixture(scope="module")
def vectors():
    """Word i lies near direction i % 4."""
    noise = np.random.default_rng(0).normal(scale=0.05, size=(2100, 6))
    return WordVectors([f"w{i}" for i in range(2100)], noise + np.eye(6)[np.arange(2100) % 4])


def test_a_word_is_in_the_nearest_cluster_and_levels_nest(level, vectors):
    coarse, fine = cluster_fields(word, vectors)
    batch, clusters = TokenLists([[*vectors.words, "W1", "unknown"]]), fine.source
    *names, upper, unknown = fine.distinct(batch).values()
    products = vectors.matrix @ clusters.centroids.astype(np.float64).T
    chosen = products[np.arange(2100), [clusters.names.index(name) for name in names]]
    np.testing.assert_allclose(chosen, products.max(axis=1), atol=1e-5)
    assert (upper, unknown) == (names[1], "?")
    groups = coarse.distinct(batch).values()[:-2]
    assert len(set(zip(names, groups))) == len(set(names)) > len(set(groups))
    assert len({(group, i % 4) for i, group in enumerate(groups)}) == len(set(groups))


def test_few_vectors_have_no_clusters():
    assert cluster_fields(word, WordVectors(["a", "b"], np.eye(2))) == []


def test_clusters_label_new_words_and_are_saved(vectors):
    X, y = [[text] for text in vectors.words], [["ABCD"[i % 4]] for i in range(2100)]
    model = gmcrf.CRF([Nodes(word_vectors(vectors).features[5:])]).fit(X[:1500], y[:1500])
    assert model.score(X[1500:], y[1500:]) > 0.98
    assert any(weight.feature.startswith("word.vector.cluster") for weight in model.weights())
    for copy in gmcrf.loads(model.to_bytes()), pickle.loads(pickle.dumps(model)):
        assert copy.predict_marginals([*X[-9:], ["?"]]) == model.predict_marginals([*X[-9:], ["?"]])
