"""Limits on dense CRFs. docs/dense-crfs.md states them."""

from numbers import Integral

from gmcrf.checks import Rule, integer, number, optional
from gmcrf.display.sizes import in_words
from gmcrf.errors import DataError

MOST_DIMENSIONS = 64  # of a kernel's features
MOST_WIDTHS = 10**7  # between a feature's least and largest values
MOST_WIDTHS_FROM_ZERO = 10**11
MOST_BYTES = 8 * 10**9  # of one kernel's lattice, with the rows that are filtered on it
MOST_WEIGHT = 1e6  # in size, of a weight or a compatibility

ITERATIONS = integer(0)
WEIGHT = number(-MOST_WEIGHT, MOST_WEIGHT)
N_JOBS = optional(Rule(lambda value: isinstance(value, Integral) and value != 0, "an integer other than 0"))


def check_lattice_size(points: int, dimensions: int, labels: int, slots: int = 0) -> None:
    """Refuse a lattice past the limits, by its points and by the slots that it is known to need so far."""
    if dimensions > MOST_DIMENSIONS:
        raise DataError(f"a kernel on {dimensions:,} features is past the limit of {MOST_DIMENSIONS}")
    per_point = 8 * (dimensions + 1) + 4 * labels
    per_slot = 8 * (dimensions + 1) + 12 * (labels + -labels % 16) + 48
    if points * per_point + slots * per_slot > MOST_BYTES:
        raise DataError(
            f"a kernel on {points:,} points with {dimensions} features and {labels:,} labels is past the limit of "
            f"{in_words(MOST_BYTES)}; use fewer points{' or wider kernels' if slots else ''}"
        )
