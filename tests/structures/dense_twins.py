"""Slow twins of the dense CRF, with a (points, points) matrix for each kernel. They share nothing with gmcrf."""

import numpy as np


def normalised(matrix):
    roots = np.sqrt(matrix.sum(axis=1))
    return matrix / np.outer(roots, roots)


def gaussian_matrix(features):
    """The filter that the lattice approximates, for (points, d) features in units of the width."""
    return normalised(np.exp(-np.square(features[:, None] - features).sum(axis=-1) / 2))


def enclosing_simplex(point):
    """The corners and weights of a point in the plane, by the paper's rounding to multiples of d + 1 and ranking."""
    size = len(point)
    nearest = size * np.round(point / size).astype(int)
    while excess := np.sign(nearest.sum()):
        nearest[np.argmax(excess * (nearest - point))] -= excess * size
    ranks = np.argsort(np.argsort(nearest - point))
    corners = np.array([nearest + r - size * (ranks >= size - r) for r in range(size)])
    weights = np.linalg.lstsq(np.c_[corners - nearest, np.ones(size)].T, np.r_[point - nearest, 1], rcond=None)[0]
    return corners, weights


def lattice_matrix(features):
    """The lattice's own filter, in the d + 1 coordinates of Adams, Baek and Davis."""
    d = features.shape[1]
    basis = np.array([[1] * (j + 1) + [-j - 1] + [0] * (d - j - 1) for j in range(d)], float)
    basis *= np.sqrt(2 / 3) * (d + 1) / np.linalg.norm(basis, axis=1, keepdims=True)
    simplices = [enclosing_simplex(point) for point in features @ basis]
    vertices = sorted({tuple(corner) for corners, _ in simplices for corner in corners.tolist()})
    numbers = {vertex: number for number, vertex in enumerate(vertices)}
    splat = np.zeros((len(vertices) + 1, len(features)))
    for point, (corners, weights) in enumerate(simplices):
        splat[[numbers[tuple(corner)] for corner in corners.tolist()], point] = weights
    blurred = splat.copy()
    for step in (d + 1) * np.eye(d + 1, dtype=int) - 1:
        sides = [[numbers.get(tuple(v), -1) for v in (vertices + sign * step).tolist()] for sign in (-1, 1)]
        blurred[:-1] += (blurred[sides[0]] + blurred[sides[1]]) / 2
    return normalised(splat.T @ blurred)


def softmax(scores):
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def mean_field(scores, terms, iterations=5):
    """`terms` has a (matrix, weight times compatibility) for each kernel."""
    marginals = softmax(scores)
    for _ in range(iterations):
        marginals = softmax(scores + sum(matrix @ marginals @ table.T for matrix, table in terms))
    return marginals


def blobs(shape, labels, seed=0):
    """(noisy probabilities, a noisy image of bytes, the true labels) of regions round random centres."""
    random = np.random.default_rng(seed)
    positions = np.moveaxis(np.indices(shape), 0, -1)
    centres = random.random((labels, len(shape))) * shape
    truth = np.square(positions[..., None, :] - centres).sum(axis=-1).argmin(axis=-1)
    image = random.integers(40, 215, (labels, 3))[truth] + random.normal(0, 6, (*shape, 3))
    return softmax(np.eye(labels)[truth] + random.normal(size=(*shape, labels))), image.astype(np.uint8), truth
