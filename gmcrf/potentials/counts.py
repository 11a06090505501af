"""What has been counted of one template's features in a corpus."""

from typing import NamedTuple, Self

import numpy as np

from gmcrf._kernels.strings import Strings
from gmcrf.data.arrays import Array
from gmcrf.features.extraction import Name

HOT_COUNT = 20  # occurrences from which expanding an attribute's row at each update pays
NO_CELLS = np.empty(0, np.int32)


class Counts(NamedTuple):
    """A `FeatureCounter`'s counts, in a form that can be pickled and added to another counter."""

    vocabulary: Strings | None  # None if no feature gives attributes
    occurrences: Array  # per attribute
    squares: Array  # per attribute: the sum of its squared values
    owners: Array  # per (attribute, cell) pair, as are the next two
    cells: Array
    pair_counts: Array
    seen_cells: Array  # those that the gold brings about
    cell_counts: Array  # of each of them
    vector_squares: dict[Name, Array]
    largest: dict[int, float]
    holds: dict[int, int]
    inner: dict[int, "Counts"]

    @classmethod
    def empty(cls) -> Self:
        return cls(None, NO_CELLS, NO_CELLS, NO_CELLS, NO_CELLS, NO_CELLS, NO_CELLS, NO_CELLS, {}, {}, {}, {})
