"""Mean field in a fully connected CRF with Gaussian kernels."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels.permutohedral import tile_count
from gmcrf.checks import check_value, instance_of
from gmcrf.data.arrays import Array
from gmcrf.errors import DataError
from gmcrf.structures.dense.kernels import GaussianKernel, checked_compatibility, checked_widths, real_array
from gmcrf.structures.dense.lattice import LatticeRows, build_lattice, threads_for
from gmcrf.structures.dense.limits import ITERATIONS, N_JOBS, WEIGHT
from gmcrf.threads import each

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

SUM_TOLERANCE = 0.05  # lets in probabilities that were stored as bytes or half floats


def dense_marginals(
    scores: "ArrayLike", kernels: Iterable[GaussianKernel], *, iterations: int = 5, n_jobs: int | None = None
) -> Array:
    """Approximate each point's label probabilities in a fully connected CRF, by mean field.

    Args:
        scores: Each label's score at each point, such as logits or log probabilities, with the labels last:
            (points, labels), or any other shape of points. A score of `-inf` forbids a label.
        kernels: The factors between the points.
        iterations: The number of updates of all points.
        n_jobs: The number of threads; by default, one for each core. The result does not depend on it.

    Returns:
        Probabilities in float32, in the shape of the scores.

    Examples:
        >>> near = GaussianKernel([0.0, 0.1, 0.2, 5.0], width=0.5, weight=3)
        >>> dense_marginals([[2, 0], [0, 1], [2, 0], [0, 1]], [near]).argmax(-1)
        array([0, 0, 0, 1])
    """
    check_settings(iterations, n_jobs)
    with np.errstate(over="ignore"):
        work = real_array("scores", scores).astype(np.float32, order="C")
    if work.ndim < 2 or not work.shape[-1]:
        raise DataError(f"scores must have the shape (points, labels), not {work.shape}")
    run_mean_field(work, [kernels] if isinstance(kernels, GaussianKernel) else kernels, iterations, n_jobs)
    return work


def check_settings(iterations: int, n_jobs: int | None) -> None:
    """Raise a ValueError for a number of iterations or of threads that makes no sense."""
    check_value("iterations", iterations, ITERATIONS)
    check_value("n_jobs", n_jobs, N_JOBS)


def log_probabilities(probabilities: Array, n_jobs: int | None) -> Array | None:
    """The logarithms in float32, or None unless the last axis holds probabilities that sum to 1."""
    with np.errstate(over="ignore"):
        rows = np.require(probabilities, np.float32, ["C", "A"]).reshape(-1, probabilities.shape[-1])
    scores, kernel = np.empty(probabilities.shape, np.float32), _kernels.lattice_filter
    tiles, threads = range(tile_count(len(rows))), threads_for(len(rows), n_jobs)
    is_valid = all(each(lambda tile: kernel.log_probabilities(tile, rows, SUM_TOLERANCE, scores), tiles, threads))
    return scores if is_valid else None


def run_mean_field(scores: Array, kernels: Iterable[GaussianKernel], iterations: int, n_jobs: int | None) -> None:
    """Overwrite contiguous float32 scores with the marginals."""
    rows = scores.reshape(-1, scores.shape[-1])
    tiles, threads = range(tile_count(len(rows))), threads_for(len(rows), n_jobs)
    terms = [_Term(kernel, scores.shape) for kernel in kernels]
    terms = [term for term in terms if term.weight and iterations and len(rows)]
    for term in terms:
        term.build(threads)
    sweep = partial(_kernels.lattice_filter.sweep, rows=rows, softmax=True)
    splats = [(term.rows.lattice, term.rows.slots) for term in terms]
    if not all(each(partial(sweep, slices=[], splats=splats, out=None), tiles, threads)):
        place = tuple(np.argwhere(~np.isfinite(scores.max(axis=-1)))[0].tolist())
        raise DataError(f"the scores at {place} have a NaN, are too large for float32, or forbid every label")
    for remaining in reversed(range(iterations if terms else 1)):
        if any(term.rows.is_large for term in terms):
            for term in terms:
                term.blur(threads)
        else:
            each(lambda term: term.blur(1), terms, threads)
        slices = [(term.rows.lattice, term.rows.vertices) for term in terms]
        step = partial(sweep, slices=slices, splats=splats if remaining else [], out=None if remaining else rows)
        each(step, tiles, threads)


class _Term:
    """A kernel that has been checked against the shape of the scores. `build` gives it its `rows`."""

    def __init__(self, kernel: GaussianKernel, shape: tuple[int, ...]) -> None:
        check_value("a kernel", kernel, instance_of(GaussianKernel, "a GaussianKernel"))
        check_value("weight", kernel.weight, WEIGHT)
        features = real_array("features", kernel.features)
        if features.shape == shape[:-1]:
            features = features[..., None]
        if features.shape[:-1] != shape[:-1] or not features.shape[-1]:
            raise DataError(f"features of shape {features.shape} do not give a row to each point of scores {shape}")
        self.labels, self.weight = shape[-1], float(kernel.weight)
        self.features = features.reshape(-1, features.shape[-1]).T
        self.widths = checked_widths("width", kernel.width, len(self.features))
        self.compatibility = checked_compatibility(kernel.compatibility, self.labels)

    def build(self, threads: int) -> None:
        self.rows = LatticeRows(build_lattice(self.features, self.widths, self.labels, threads), self.labels)

    def blur(self, threads: int) -> None:
        """Fill the vertices with scores. The compatibility goes on them, as they are mostly fewer than the points."""
        self.rows.blur(threads, self.weight)
        if self.compatibility is not None:
            scores = self.rows.vertices[:, : self.labels]
            scores[:] = scores @ self.compatibility.T
