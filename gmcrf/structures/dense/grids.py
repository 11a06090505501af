"""The usual two kernels on the pixels of an image, or of a grid with any number of axes."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.errors import DataError
from gmcrf.structures.dense.kernels import checked_widths
from gmcrf.structures.dense.limits import check_lattice_size

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

BYTE_WIDTH = 13.0  # the default width in colour, which suits values from 0 to 255


class GridFeatures(NamedTuple):
    """A kernel's features, as (features, *grid), and their widths."""

    planes: Array
    widths: Array


def grid_features(
    channels: Array,
    labels: int,
    smooth_width: "ArrayLike",
    bilateral_width: "ArrayLike",
    colour_width: "ArrayLike | None",
    positions: Array | None = None,
) -> tuple[GridFeatures, GridFeatures]:
    """The features of the smoothing and the bilateral kernels, for an image of shape (channels, *grid).

    `positions`, of shape (axes, *grid), stand in for the pixels' indices.
    """
    grid = channels.shape[1:]
    axes = len(grid if positions is None else positions)
    check_lattice_size(channels[0].size, axes + len(channels), labels)
    # The last axis comes first, as x comes before y in other programs. The order sets the lattice's rounding.
    smooth_widths = checked_widths("smooth_width", smooth_width, axes)[::-1]
    bilateral_widths = checked_widths("bilateral_width", bilateral_width, axes)[::-1]
    colour_widths = checked_widths("colour_width", BYTE_WIDTH if colour_width is None else colour_width, len(channels))
    is_exact = np.can_cast(channels.dtype, np.float32) and max(grid) <= 1 << 24 and positions is None
    planes = np.empty((axes + len(channels), *grid), np.float32 if is_exact else np.float64)
    coordinates = np.indices(grid, planes.dtype, sparse=True) if positions is None else positions
    for plane, coordinate in zip(planes, coordinates[::-1]):
        plane[:] = coordinate
    planes[axes:] = channels
    return GridFeatures(planes[:axes], smooth_widths), GridFeatures(planes, np.r_[bilateral_widths, colour_widths])


def check_colours(channels: Array, expects_bytes: bool) -> None:
    """Refuse values that are not finite, or on a scale at which the default width would ignore or isolate them."""
    if channels.dtype == np.uint8 or not channels.size:
        return
    least, largest = float(channels.min()), float(channels.max())
    if not np.isfinite([least, largest]).all():
        raise DataError("the image has NaN or infinite values")
    is_faint = channels.dtype.kind in "bf" and least < largest and max(-least, largest) < BYTE_WIDTH
    is_faint = is_faint and (largest <= 1 or bool((channels % 1).any()))  # or else they are the bytes of a dark image
    if expects_bytes and (is_faint or largest - least > 3 * 255):  # noise may take an image well outside 0 to 255
        raise DataError(
            f"the image's values run from {least:.5g} to {largest:.5g}, but the default colour_width of "
            f"{BYTE_WIDTH:g} is for values from 0 to 255; rescale the image, or give colour_width in its units"
            + (", such as 0.05 for values from 0 to 1" if is_faint else "")
        )
