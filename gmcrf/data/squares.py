"""Images in squares of `step` pixels a side: from the pixels to the squares, and back."""

import numpy as np

from gmcrf.data.arrays import Array

THIN = 0.5  # a class is thin if on average it fills less than this share of the squares that it is in


def square_means(values: Array, step: int) -> Array:
    """The mean of (height, width, channels) values over each square. Those at the bottom and right may be smaller."""
    for _ in range(2):
        starts = np.arange(0, len(values), step)
        sizes = np.diff(starts, append=len(values)).astype(np.float32)
        values = (np.add.reduceat(values, starts) / sizes[:, None, None]).swapaxes(0, 1)
    return values


def square_classes(masks: list[Array], classes: int, step: int) -> list[Array]:
    """Give each square a class, from (height, width) masks of class numbers in which -1 is unknown.

    That is the class of its middle pixel, unless that is unknown or a thin class is in the square. Then it is the class
    that comes nearest to its usual share of a square, so that a line wins the squares that it crosses.
    """
    totals, squares = np.zeros((2, classes))
    for mask in masks:
        shares = _class_shares(mask, classes, step)
        totals, squares = totals + shares.sum(axis=(0, 1)), squares + np.count_nonzero(shares, axis=(0, 1))
    usual, rarest_first = totals / squares, np.argsort(totals, kind="stable")
    results = []
    for mask in masks:
        shares = _class_shares(mask, classes, step)
        middles = mask[np.ix_(*(_middles(length, step) for length in mask.shape))]
        fullest = rarest_first[np.minimum(shares / usual, 1)[..., rarest_first].argmax(axis=2)]
        is_contested = shares[..., usual < THIN].any(axis=2) | ((middles < 0) & shares.any(axis=2))
        results.append(np.where(is_contested, fullest, middles))
    return results


def interpolate(values: Array, shape: tuple[int, ...], step: int) -> Array:
    """From the middles of the squares to every pixel of a (height, width) image, linearly along each axis."""
    for axis, length in enumerate(shape):
        places = np.clip((np.arange(length) + 0.5) / step - 0.5, 0, values.shape[axis] - 1)
        lower = places.astype(int)
        share = (places - lower).reshape(-1, *[1] * (2 - axis))
        values = values.take(lower, axis) * (1 - share) + values.take(lower + 1, axis, mode="clip") * share
    return values


def _class_shares(mask: Array, classes: int, step: int) -> Array:
    """Each class's share of the known pixels of each square, as (rows, columns, classes)."""
    rows, columns = (np.arange(length) // step for length in mask.shape)
    shape = rows[-1] + 1, columns[-1] + 1, classes
    cells = (rows[:, None] * shape[1] + columns) * classes + mask
    counts = np.bincount(cells[mask >= 0], minlength=np.prod(shape)).reshape(shape)
    return counts / np.maximum(counts.sum(axis=2, keepdims=True), 1)


def _middles(length: int, step: int) -> Array:
    return np.minimum(np.arange(0, length, step) + step // 2, length - 1)
