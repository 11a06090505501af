"""The Gaussian kernels of a dense CRF, and the checks of their settings."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.errors import DataError
from gmcrf.structures.dense.limits import MOST_WEIGHT

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class GaussianKernel:
    """A factor on every pair of points, whose strength falls with the distance between their features.

    Args:
        features: A row for each point, such as its position and colour. The shape is that of the scores, with the
            features in place of the labels. A single feature needs no axis.
        width: The Gaussian's standard deviation, in the features' units: one number, or one for each feature.
        weight: The score that a label gains at a point when all the points near it have that label.
        compatibility: A (labels, labels) table, whose cell [k, l] multiplies what label k gains from points with
            label l. The default is the identity, which is the Potts model.
    """

    features: "ArrayLike"
    _: KW_ONLY
    width: "ArrayLike" = 1.0
    weight: float = 1.0
    compatibility: "ArrayLike | None" = None


def real_array(name: str, values: "ArrayLike") -> Array:
    """The values as an array of booleans, integers or floats."""
    array = np.asarray(values)
    if array.dtype.kind not in "buif":
        raise DataError(f"{name} must be an array of real numbers, not {values!r:.60}")
    return array


def checked_widths(name: str, width: "ArrayLike", count: int) -> Array:
    """A width for each of `count` features."""
    widths = real_array(name, width).astype(np.float64)
    if widths.shape not in ((), (count,)) or not ((widths > 1e-100) & (widths < np.inf)).all():
        raise ValueError(f"{name} must be a number above 0{f', or {count} of them' * (count > 1)}, not {width!r:.60}")
    return np.broadcast_to(widths, count)


def checked_compatibility(compatibility: "ArrayLike | None", labels: int) -> Array | None:
    """The table in float32, or None for the Potts model."""
    if compatibility is None:
        return None
    table = real_array("compatibility", compatibility).astype(np.float64)
    if table.shape != (labels, labels):
        raise DataError(f"compatibility must have the shape {(labels, labels)}, not {table.shape}")
    if not (np.abs(table) <= MOST_WEIGHT).all():
        raise DataError(f"compatibility must hold numbers between {-MOST_WEIGHT:.0e} and {MOST_WEIGHT:.0e}")
    return table.astype(np.float32)
