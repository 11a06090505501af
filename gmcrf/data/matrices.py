"""Matrices of features, dense or sparse, with a row for each token or edge. scipy is never imported."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from gmcrf._kernels.feature_dicts import LARGEST_VALUE
from gmcrf.data.arrays import Array, Offsets, first_true, offsets_from, ranges
from gmcrf.errors import DataError


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Row r has `values[starts[r]:starts[r + 1]]`, in those `columns`. It is indexed by an array of rows."""

    starts: Offsets
    columns: Array
    values: Array  # float32
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, rows: Array) -> "SparseRows":
        lengths = np.diff(self.starts)[rows]
        entries = ranges(self.starts[rows], lengths)
        return SparseRows(offsets_from(lengths), self.columns[entries], self.values[entries], self.width)

    def entry_rows(self) -> Array:
        """The row of each value."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))


Matrix: TypeAlias = Array | SparseRows


def is_sparse(value: Any) -> bool:
    """Whether a value is one of scipy's sparse matrices or arrays."""
    return hasattr(value, "tocsr")


def as_matrix(value: Any, name: str) -> Matrix:
    """Check a matrix of features, and give it as float32. `name` is what errors call it."""
    if not is_sparse(value):
        value = as_numbers(value, name)
    if value.ndim != 2 or not value.shape[1]:
        raise DataError(f"{name} must be a matrix with at least one column, not of the shape {value.shape}")
    if not is_sparse(value):
        return check_finite(value, name)
    rows = value.tocsr(copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    matrix = SparseRows(rows.indptr.astype(np.int64), rows.indices, as_numbers(rows.data, name), rows.shape[1])
    if (entry := first_true(~(np.abs(matrix.values) <= LARGEST_VALUE))) is not None:
        raise _not_finite(name, rows.data[entry], (matrix.entry_rows()[entry], matrix.columns[entry]))
    return matrix


def as_numbers(value: Any, name: str) -> Array:
    """Give an array of real numbers as float32."""
    try:
        numbers = np.asarray(value)
        if numbers.dtype.kind in "biufO":
            with np.errstate(over="ignore"):
                return numbers.astype(np.float32, copy=False)
    except (TypeError, ValueError):
        pass
    raise DataError(f"{name} must be an array of real numbers, not {value!r:.40}")


def check_finite(numbers: Array, name: str) -> Array:
    """Return the array, or say where it holds a value that no feature may have."""
    if numbers.size and not (numbers.min() >= -LARGEST_VALUE and numbers.max() <= LARGEST_VALUE):
        index = tuple(np.argwhere(~(np.abs(numbers) <= LARGEST_VALUE))[0])
        raise _not_finite(name, numbers[index], index)
    return numbers


def _not_finite(name: str, value: float, index: tuple[Any, ...]) -> DataError:
    return DataError(f"{name}: the value at {list(map(int, index))} is {value}; values must be finite")


def to_dense(matrix: Matrix) -> Array:
    if not isinstance(matrix, SparseRows):
        return np.ascontiguousarray(matrix)
    dense = np.zeros(matrix.shape, np.float32)
    dense[matrix.entry_rows(), matrix.columns] = matrix.values
    return dense


def to_sparse(matrix: Matrix) -> SparseRows:
    if isinstance(matrix, SparseRows):
        return matrix
    rows, columns = np.nonzero(matrix)
    starts = offsets_from(np.bincount(rows, minlength=len(matrix)))
    return SparseRows(starts, columns, matrix[rows, columns], matrix.shape[1])


def stack_rows(matrices: Sequence[Matrix]) -> Matrix:
    """Put matrices of one width end to end. The result is sparse if any of them is."""
    if len(matrices) == 1:
        return matrices[0]
    if not any(isinstance(matrix, SparseRows) for matrix in matrices):
        return np.concatenate(list(map(to_dense, matrices)))
    parts = list(map(to_sparse, matrices))
    starts = offsets_from(np.concatenate([np.diff(part.starts) for part in parts]))
    columns, values = np.concatenate([p.columns for p in parts]), np.concatenate([p.values for p in parts])
    return SparseRows(starts, columns, values, parts[0].width)


def as_tokens(matrix: Matrix) -> list[Any]:
    """Each row as a token: a vector, or if the matrix is sparse a dict by column."""
    if not isinstance(matrix, SparseRows):
        return list(matrix)
    entries = list(zip(matrix.columns.tolist(), matrix.values.tolist()))
    return [dict(entries[begin:end]) for begin, end in zip(matrix.starts[:-1].tolist(), matrix.starts[1:].tolist())]
