"""Multi-label data, as scikit-learn has it: a row of features and a row of 0s and 1s for each input."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gmcrf.data.array_inputs import ArrayForm, ArrayInputs
from gmcrf.data.arrays import Array, Offsets, first_true, offsets_from
from gmcrf.data.matrices import Matrix, SparseRows, as_numbers, is_sparse, to_dense, to_sparse
from gmcrf.data.sequences import Column, Sequences
from gmcrf.errors import DataError


class LabelRows(ArrayInputs):
    """Each row is a sequence with a token for each label. That has the row's features and a bias, as its own."""

    kind, unit = "rows", "row"

    def __init__(self, rows: Matrix, labels: int) -> None:
        self._rows, self.labels, self.width = to_sparse(rows), labels, rows.shape[1]
        self.offsets = self.sentences = np.arange(len(rows) + 1, dtype=np.int64) * labels
        self.size, self.first, self.shapes = len(rows) * labels, 0, [(labels,)] * len(rows)

    @property
    def form(self) -> ArrayForm:
        return ArrayForm(self.kind, self.width, self.labels)

    def matrix(self) -> Matrix:
        """Label j has the columns from j * (width + 1) on, of which the last is its bias."""
        rows, ends = self._rows, self._rows.starts[1:]
        columns, values = np.insert(rows.columns, ends, self.width), np.insert(rows.values, ends, 1)
        with_bias = SparseRows(offsets_from(np.diff(rows.starts) + 1), columns, values, self.width + 1)
        row, label = np.divmod(np.arange(self.size), self.labels)
        tokens = with_bias[row]
        columns = tokens.columns + label[tokens.entry_rows()] * tokens.width
        return SparseRows(tokens.starts, columns, tokens.values, tokens.width * self.labels)

    def column_names(self, columns: Array) -> list[str]:
        pairs = (divmod(column, self.width + 1) for column in columns.tolist())
        return [f"label {label}:{'bias' if feature == self.width else feature}" for label, feature in pairs]

    def first_token(self) -> Any:
        return self._sequence(0)

    def column(self, key: int | str) -> Column:
        raise DataError(f"a feature reads column {key!r}, but rows of multi-label data are read whole, by `given`")

    def part(self, begin: int, end: int) -> Self:
        part, _ = self._narrow(begin, end)
        part._rows, part.shapes = self._rows[np.arange(begin, end)], self.shapes[begin:end]
        vars(part).pop("tokens", None)
        return part

    def take(self, sequences: Array) -> Sequences:
        return LabelRows(self._rows[sequences], self.labels)

    def _sequence(self, i: int) -> Any:
        return to_dense(self._rows[np.array([i])])[0]

    def place(self, token: int) -> str:
        return f"row {self.first + token // self.labels}, label {token % self.labels}"

    def flat_answers(self, y: Iterable[Any]) -> list[Any]:
        labels = label_matrix(y)
        if labels.shape != (len(self), self.labels):
            raise DataError(f"the labels must have the shape {len(self), self.labels}, not {labels.shape}")
        return labels.tolist()


def label_matrix(y: Any) -> "np.ma.MaskedArray[Any, Any]":
    """Check a matrix of 0s and 1s. Masked entries, None and NaN are unknown."""
    y = y.toarray() if is_sparse(y) else y
    if isinstance(y, list) and any(hasattr(row, "mask") for row in y[:1]):
        y = np.ma.array(y)
    numbers = as_numbers(y, "the labels of multi-label data")
    if numbers.ndim != 2 or not numbers.shape[1]:
        raise DataError(
            f"a matrix X needs a (rows, labels) matrix of 0s and 1s, not labels of the shape {numbers.shape}; "
            "to classify the nodes of a graph, pass [gmcrf.Network(X, edges)] and [y]"
        )
    unknown = np.isnan(numbers) | np.ma.getmask(y)
    if (row := first_true(wrong := ~unknown & (numbers != 0) & (numbers != 1))) is not None:
        raise DataError(f"row {row}: multi-label data has the labels 0 and 1, not {numbers[wrong][0]:g}")
    return np.ma.array((numbers == 1).astype(np.int8), mask=unknown)


@dataclass(frozen=True)
class Pairs:
    """These pairs of labels in every row, or else all pairs."""

    pairs: tuple[tuple[int, int], ...] | None
    arity = 2

    def of(self, batch: Sequences) -> tuple[Array, Offsets]:
        if not isinstance(batch, LabelRows):
            if batch.size:
                raise DataError("LabelPairs needs a matrix X of features, with a matrix of 0s and 1s as the labels")
            return np.empty((0, 2), np.int32), np.zeros(len(batch) + 1, np.int64)
        every = np.transpose(np.tril_indices(batch.labels, -1))[:, ::-1]
        pairs = every if self.pairs is None else np.array(self.pairs, np.int64).reshape(-1, 2)
        if pairs.max(initial=0) >= batch.labels:
            raise DataError(f"LabelPairs names label {pairs.max()}, but the labels run from 0 to {batch.labels - 1}")
        scopes = (batch.offsets[:-1, None, None] + pairs).reshape(-1, 2)
        return np.ascontiguousarray(scopes, np.int32), np.arange(len(batch) + 1, dtype=np.int64) * len(pairs)


@dataclass(frozen=True)
class LabelNumber:
    """A column with each token's place in its sequence."""

    name = "label"

    def column(self, batch: Sequences) -> Column:
        lengths = np.diff(batch.offsets)
        places = np.arange(batch.size) - np.repeat(batch.offsets[:-1], lengths)
        return Column(list(map(str, range(lengths.max(initial=0)))), places.astype(np.int32))
