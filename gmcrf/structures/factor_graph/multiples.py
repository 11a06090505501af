"""Separate tables that are all one table, or multiples of one, recognised without copying them."""

from collections.abc import Iterator

import numpy as np

from gmcrf._kernels.factor_blocks import are_multiples
from gmcrf.data.arrays import Array

FEWEST_TABLES = 32  # fewer would save less than a group of their own costs
CHUNK_CELLS = 1 << 14


def common_table(tables: Array) -> tuple[Array, Array | None] | None:
    """One float64 table, and any scales, from which these (factors, *shape) tables come back exactly; or None.

    A -inf cell is not scaled. The search ends at the first table that does not fit.
    """
    if len(tables) < FEWEST_TABLES:
        return None
    first = np.array(tables[0], np.float64, order="C")
    if not tables.strides[0] or all(are_multiples(rows, first, np.ones(len(rows))) for rows in _chunks(tables)):
        return first, None
    if (model := _model(tables)) is None:
        return None
    # With the smallest cell as the unit, a table of small integers is recovered without rounding.
    unit = int(np.where(model != 0, abs(model), np.inf).argmin())
    with np.errstate(over="ignore"):
        pattern = model / abs(model[unit])
        rounded = pattern.round(9)
    if are_multiples(model, rounded, abs(model[[unit]])):
        pattern = rounded
    scales = []
    for rows in _chunks(tables):
        scales.append(rows[:, unit] * pattern[unit])  # which is 1 or -1
        if not (are_multiples(rows, pattern, scales[-1]) and np.isfinite(scales[-1]).all()):
            return None
    return pattern.reshape(first.shape), np.concatenate(scales)


def _chunks(tables: Array) -> Iterator[Array]:
    """A few tables at a time, as contiguous float64 rows."""
    size = tables[0].size
    step = max(1, CHUNK_CELLS // size)
    for start in range(0, len(tables), step):
        yield np.ascontiguousarray(tables[start : start + step], np.float64).reshape(-1, size)


def _model(tables: Array) -> Array | None:
    """An early table with a finite score other than 0. A large one is chosen, since tiny numbers lack digits."""
    for rows in _chunks(tables):
        sizes = np.where(rows == -np.inf, 0, abs(rows))
        if (top := sizes.max()) != 0:
            return rows[sizes.argmax() // rows.shape[1]] if top < np.inf else None
    return None
