"""The normalised Gaussian filter of a set of points. cython_ext/dense/ has its mathematics."""

from functools import partial

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels.permutohedral import Lattice, tile_count
from gmcrf.data.arrays import Array
from gmcrf.errors import DataError
from gmcrf.structures.dense.limits import MOST_WIDTHS, MOST_WIDTHS_FROM_ZERO, check_lattice_size
from gmcrf.threads import each, thread_count

LEAST_SHARED_BLUR = 1 << 20  # numbers on the vertices; threads cost a smaller blur more than they save


def threads_for(points: int, n_jobs: int | None) -> int:
    """The number of threads to use. Points that make a single tile skip the pool."""
    return min(thread_count(n_jobs), tile_count(points))


def build_lattice(features: Array, widths: Array, labels: int, threads: int) -> Lattice:
    """The lattice of (dimensions, points) features, for a Gaussian with a standard deviation for each of them."""
    dimensions, points = features.shape
    check_lattice_size(points, dimensions, labels)
    features = np.ascontiguousarray(features, np.float32 if np.can_cast(features.dtype, np.float32) else np.float64)
    lattice = Lattice(features, *_embedding(features, widths))
    slot_counts = []

    def locate(tile: int) -> None:
        slot_counts.append(lattice.locate(tile))
        check_lattice_size(points, dimensions, labels, sum(slot_counts))

    each(locate, range(lattice.tiles), threads)
    lattice.join()
    each(lattice.link, range(dimensions + 1), threads)
    lattice.blur_masses()
    each(lattice.normalise, range(lattice.tiles), threads)
    return lattice


def _embedding(features: Array, widths: Array) -> tuple[Array, Array, Array]:
    """A lattice's `scales`, `offsets` and `steps`."""
    bounds = np.array([features.min(axis=1), features.max(axis=1)], np.float64)
    if not np.isfinite(bounds).all():
        raise DataError("a kernel's features have NaN or infinite values")
    if (np.abs(bounds) / MOST_WIDTHS_FROM_ZERO > widths).any() or (np.ptp(bounds, axis=0) / MOST_WIDTHS > widths).any():
        raise DataError(
            f"a kernel is too narrow for its features, which may span {MOST_WIDTHS:.0e} widths and lie "
            f"{MOST_WIDTHS_FROM_ZERO:.0e} widths from zero"
        )
    counts = np.arange(1, len(widths) + 1)
    scales = np.sqrt(2 / 3 / (counts * (counts + 1))) / widths  # at which splat, blur and slice have a variance of 1
    terms = bounds * scales
    least, largest = np.floor(terms.cumsum(axis=1) + counts * terms)
    # A field has a place below for rounding; and above for rounding, a simplex's last corner and its neighbour.
    return scales, 1 - least, _key_steps([int(span + 4).bit_length() for span in largest - least])


def _key_steps(field_bits: list[int]) -> Array:
    """What a step along each axis adds to the words of a key that has bit fields of these sizes."""
    steps = np.zeros((len(field_bits) + 1, len(field_bits)), np.int64)
    word = shift = 0
    for axis, bits in enumerate(field_bits, 1):
        if shift + bits > 63:
            word, shift = word + 1, 0
        steps[axis, word] = 1 << shift
        shift += bits
    steps[0] = steps.sum(axis=0)
    return steps[:, : word + 1].copy()


class LatticeRows:
    """Rows of `labels` numbers on a lattice: those that were splatted onto its `slots`, and those of its `vertices`."""

    def __init__(self, lattice: Lattice, labels: int) -> None:
        width = _kernels.padded(labels)
        self.lattice = lattice
        self.slots = _blank_rows(lattice.slots, width)
        self.vertices = _blank_rows(lattice.vertices, width)
        self._spare = _blank_rows(lattice.vertices, width)
        self.is_large = self.vertices.size >= LEAST_SHARED_BLUR

    def blur(self, threads: int, weight: float = 1, transpose: bool = False) -> None:
        """Fill the vertices from the slots. The axes do not commute, so the transpose takes them in reverse."""
        kernel, parts = _kernels.lattice_filter, threads if self.is_large else 1
        kernel.add_slots(self.lattice, self.slots, weight, self.vertices)
        for axis in range(self.lattice.dimensions + 1)[:: -1 if transpose else 1]:
            each(partial(kernel.blur, self.lattice, axis, self.vertices, self._spare, parts), range(parts), parts)
            self.vertices, self._spare = self._spare, self.vertices


def _blank_rows(count: int, width: int) -> Array:
    """Rows that start on a cache line, and then one of zeros. The threads that fill them bear their page faults."""
    memory = np.empty((count + 1) * width + 16, np.float32)
    rows: Array = np.ndarray((count + 1, width), np.float32, memory, -memory.ctypes.data % 64)
    rows[-1] = 0
    return rows


def gaussian_filter(lattice: Lattice, values: Array, out: Array, threads: int, transpose: bool = False) -> None:
    """Multiply by the filter or its transpose. Both arrays are contiguous float32, of shape (points, labels)."""
    sweep, tiles = _kernels.lattice_filter.sweep, range(lattice.tiles)
    rows = LatticeRows(lattice, values.shape[1])
    each(lambda tile: sweep(tile, values, [], False, [(lattice, rows.slots)], None), tiles, threads)
    rows.blur(threads, transpose=transpose)
    each(lambda tile: sweep(tile, None, [(lattice, rows.vertices)], False, [], out), tiles, threads)
