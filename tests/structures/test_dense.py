"""Dense CRFs on any points, against matrices."""

import numpy as np
import pytest

from gmcrf import DataError, GaussianKernel, dense_marginals
from gmcrf.structures.dense import lattice, limits
from tests.structures.dense_twins import gaussian_matrix, lattice_matrix, mean_field, softmax


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def filtered(features, values, transpose=False, threads=1):
    built = lattice.build_lattice(features.T, np.ones(features.shape[1]), values.shape[1], threads)
    out = np.empty(values.shape, np.float32)
    lattice.gaussian_filter(built, values.astype(np.float32), out, threads, transpose)
    return out


@pytest.mark.parametrize("dimensions", [1, 2, 3, 5, 9, 30, 64])  # the last two need keys of several words
def test_the_filter_and_its_transpose_are_the_papers(dimensions):
    points = 150 if dimensions < 10 else 8
    features = normal(points, dimensions) * 3 / dimensions
    matrix = lattice_matrix(features)
    assert np.allclose(filtered(features, np.eye(points)), matrix, atol=1e-5)
    assert np.allclose(filtered(features, np.eye(points), transpose=True), matrix.T, atol=1e-5)
    assert dimensions == 1 or not np.allclose(matrix, matrix.T, atol=1e-5)


def test_clusters_far_apart_do_not_meet():
    features = normal(60, 5) + np.repeat([0, 1e6, -3e6], 20)[:, None]
    matrix = filtered(features, np.eye(60))
    assert np.allclose(matrix, lattice_matrix(features), atol=1e-5)
    assert not matrix[:20, 20:].any()


@pytest.mark.parametrize("dimensions", [1, 2, 3, 5])
def test_the_filter_is_nearly_gaussian(dimensions):
    features = normal(600, dimensions)
    values = np.c_[np.ones(600), features[:, 0] > 0, features[:, -1] > 0.5]
    assert np.abs(filtered(features, values) - gaussian_matrix(features) @ values).mean() < 0.03


@pytest.mark.parametrize("labels", [1, 2, 5, 16, 21, 33, 70])
def test_mean_field_equals_its_twin(labels, level):
    scores, near, alike = 2 * normal(70, labels), normal(70, 2, seed=1), normal(70, 3, seed=2)
    scores[::3, 1::2] = -np.inf
    table = normal(labels, labels, seed=3)
    kernels = [
        GaussianKernel(near, width=0.5, weight=2),
        GaussianKernel(alike, width=[1, 2, 0.5], weight=-0.7, compatibility=table),
    ]
    terms = [(lattice_matrix(near / 0.5), 2 * np.eye(labels)), (lattice_matrix(alike / [1, 2, 0.5]), -0.7 * table)]
    marginals = dense_marginals(scores, kernels, iterations=3)
    assert np.allclose(marginals, mean_field(scores, terms, 3), atol=1e-4)
    assert not marginals[::3, 1::2].any()


def test_rows_longer_than_a_block():
    scores, features = 5 * normal(20, 3001), normal(20, 1)
    expected = mean_field(scores, [(lattice_matrix(features), np.eye(3001, dtype=np.float32))], 1)
    assert np.allclose(dense_marginals(scores, [GaussianKernel(features)], iterations=1), expected, atol=1e-5)


def test_tiles_add_up_to_the_whole():
    """With each point there 400 times, the normalised filter of repeated values is unchanged."""
    features, values = normal(100, 3), normal(100, 5, seed=1)
    order = np.random.default_rng(0).permutation(40_000) % 100
    order[:20_000].sort()  # so that some tiles lack vertices
    expected = lattice_matrix(features) @ values
    assert np.allclose(filtered(features[order], values[order], threads=3), expected[order], atol=1e-4)


@pytest.mark.parametrize("least_shared_blur", [0, 1 << 30])
def test_threads_change_nothing(least_shared_blur, monkeypatch):
    monkeypatch.setattr(lattice, "LEAST_SHARED_BLUR", least_shared_blur)
    scores, kernels = normal(33_000, 3), [GaussianKernel(normal(33_000, d), width=0.3) for d in (1, 3)]
    one, *others = (dense_marginals(scores, kernels, iterations=2, n_jobs=n) for n in (1, 2, 3))
    assert all(np.array_equal(one, other) for other in others)


def test_few_points_skip_the_pool(monkeypatch):
    monkeypatch.setattr("gmcrf.threads._pool", None)
    dense_marginals(normal(5000, 2), [GaussianKernel(normal(5000))] * 2, n_jobs=4)


def test_without_messages_the_marginals_are_the_softmax():
    scores = normal(4, 5, 3).astype(np.float32)
    scores.flags.writeable = False
    kernel = GaussianKernel(normal(4, 5))
    for kernels, iterations in ([], 5), ([kernel], 0), ([GaussianKernel(kernel.features, weight=0)], 5):
        assert np.allclose(dense_marginals(scores, kernels, iterations=iterations), softmax(scores), atol=1e-6)


def test_no_points_one_point_and_equal_points():
    assert dense_marginals(np.zeros((0, 3)), [GaussianKernel(np.zeros((0, 2)))]).shape == (0, 3)
    for points in 1, 9:
        scores = normal(points, 3)
        expected = mean_field(scores, [(np.full((points, points), 1 / points), np.eye(3))])
        assert np.allclose(dense_marginals(scores, [GaussianKernel(np.zeros((points, 2), int))]), expected, atol=1e-5)


def test_large_scores_weights_and_offsets():
    scores, features = normal(50, 4) * 1e30, normal(50, 2)
    marginals = dense_marginals(scores, [GaussianKernel(features, weight=9e5)])
    assert np.array_equal(marginals, np.eye(4)[scores.argmax(axis=1)])
    near, far = (dense_marginals(normal(50, 4), [GaussianKernel(features + offset)]) for offset in (0, 1e10))
    assert np.abs(near - far).max() < 0.05


@pytest.mark.parametrize("row", [[np.nan, 0], [0, np.nan], [np.inf, 0], [-np.inf, -np.inf], [1e300, 0]])
def test_scores_without_a_softmax_are_refused(row, level):
    scores = np.zeros((5, 7, 2))
    scores[3, 4] = row
    with pytest.raises(DataError, match=r"scores at \(3, 4\)"):
        dense_marginals(scores, [GaussianKernel(normal(5, 7))])


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (normal(6, 2), "must be a GaussianKernel"),
        (GaussianKernel(normal(2, 6)), "do not give a row to each point"),
        (GaussianKernel(normal(6, 0)), "do not give a row to each point"),
        (GaussianKernel(["a"] * 6), "real numbers"),
        (GaussianKernel([0, 1, 2, 3, 4, np.nan]), "NaN"),
        (GaussianKernel(normal(6, 65)), "past the limit of 64"),
        (GaussianKernel(normal(6), width=1e-9), "too narrow"),
        (GaussianKernel(normal(6) + 1e13), "too narrow"),
        (GaussianKernel(normal(6), width=0), "width must be a number above 0"),
        (GaussianKernel(normal(6, 2), width=[1, 1, 1]), "or 2 of them"),
        (GaussianKernel(normal(6), weight=np.nan), "weight must be"),
        (GaussianKernel(normal(6), compatibility=np.eye(2)), r"shape \(3, 3\)"),
        (GaussianKernel(normal(6), compatibility=np.full((3, 3), -np.inf)), "numbers between"),
    ],
)
def test_bad_kernels_are_refused(kernel, message):
    with pytest.raises(ValueError, match=message):
        dense_marginals(normal(6, 3), [kernel])


def test_a_lattice_that_outgrows_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MOST_BYTES", 100_000)
    dense_marginals(normal(500, 2), [GaussianKernel(normal(500, 4), width=10)])
    with pytest.raises(DataError, match="wider kernels"):
        dense_marginals(normal(500, 2), [GaussianKernel(normal(500, 4), width=0.01)])
