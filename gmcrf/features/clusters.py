"""Clusters of word vectors. As categories they can be joined with other fields, which a vector cannot."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels.tables import Table, aligned_zeros
from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Column, Sequences
from gmcrf.features.fields import Field
from gmcrf.features.vectors import WordVectors

SIZES = (1024, 256, 64)  # of the levels, each of which clusters the centroids of the one before
FEWEST_MEMBERS = 8  # words for each of the finest clusters
DIGITS = 4  # of each level in a cluster's name
COMMON_WORDS, SAMPLE = 100_000, 16_000  # a sample of the first words is clustered, since files list common ones first
ROUNDS = 4
REMEMBERED = 1 << 17  # words


@dataclass(eq=False, repr=False)
class Clusters:
    """A column with the name of the centroid that is nearest in angle to a field's vector, or "?" if it has none.

    `names[c]` has the clusters of centroid c from the coarsest to the finest, so a prefix is a coarser cluster.
    """

    field: Field
    vectors: WordVectors
    centroids: Array  # float16 (clusters, dimensions), of length 1
    names: list[str]

    @property
    def name(self) -> str:
        return f"{self.field!r}.{self.vectors.name}.cluster"

    @cached_property
    def _known(self) -> dict[str | None, str]:
        return {}

    @cached_property
    def _columns(self) -> Array:
        return _as_columns(self.centroids)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def column(self, batch: Sequences) -> Column:
        (words, codes), known = self.field.distinct(batch), self._known
        if len(known) > REMEMBERED:
            known = vars(self)["_known"] = {}  # and not cleared, since other threads may be reading it
        if new := [word for word in words if word not in known]:
            rows, row_of = self.vectors.look_up(new)
            names = [self.names[c] for c in _nearest(rows, self._columns, len(self.names)).tolist()] + ["?"]
            known.update(zip(new, [names[row] for row in row_of.tolist()]))
        return Column([known[word] for word in words], codes)


def cluster_fields(field: Field, vectors: WordVectors) -> list[Field]:
    """Cluster the vectors, and return a field for each level from the coarsest. Too few vectors give none."""
    sizes = [size for size in SIZES if size * FEWEST_MEMBERS <= len(vectors.matrix)]
    if not sizes:
        return []
    sample = np.random.default_rng(0).permutation(min(len(vectors.matrix), COMMON_WORDS))[:SAMPLE]
    centroids = finest = _k_means(_unit(vectors.matrix[sample]), sizes[0])
    levels = [np.arange(sizes[0])]
    for size in sizes[1:]:
        finer, centroids = centroids, _k_means(centroids, size)
        levels.insert(0, _nearest(finer, _as_columns(centroids), size)[levels[0]])
    names = [".".join(f"{number:0{DIGITS}}" for number in path) for path in np.transpose(levels).tolist()]
    cluster = Field(Clusters(field, vectors, finest.astype(np.float16), names))
    return [*(cluster.prefix(level * (DIGITS + 1) - 1) for level in range(1, len(sizes))), cluster]


def _k_means(points: Array, count: int) -> Array:
    """The centroids of points of length 1, by spherical k-means from the first ones."""
    centroids = points[:count].copy()
    for _ in range(ROUNDS):
        owners = _nearest(points, _as_columns(centroids), count)
        order = np.argsort(owners, kind="stable")
        used, starts = np.unique(owners[order], return_index=True)
        centroids[used] = _unit(np.add.reduceat(points[order], starts))
    return centroids


def _unit(rows: Array) -> Array:
    rows = rows.astype(np.float64)
    return (rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)).astype(np.float32)


def _as_columns(centroids: Array) -> Array:
    columns = aligned_zeros(centroids.shape[1], _kernels.padded(len(centroids)))
    columns[:, : len(centroids)] = centroids.T
    return columns


def _nearest(rows: Array, columns: Array, count: int) -> Array:
    """For each row, which of the first `count` columns has the largest product with it."""
    nearest = np.empty(len(rows), np.int64)
    for first in range(0, len(rows), 1024):
        chunk = np.ascontiguousarray(rows[first : first + 1024], np.float32)
        products = Table(len(chunk), (count,), columns.shape[1])
        _kernels.dense_rows.add_scores(chunk, np.arange(len(chunk), dtype=np.int32), columns, products)
        nearest[first : first + len(chunk)] = products.dense[:, :count].argmax(axis=1)
    return nearest
