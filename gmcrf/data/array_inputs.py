"""Inputs that are arrays: images, networks, and the rows of multi-label data. No token becomes a Python object."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from gmcrf._kernels import packing
from gmcrf.data.arrays import Array, offsets_from
from gmcrf.data.matrices import Matrix, as_matrix, as_numbers, as_tokens, check_finite, is_sparse, stack_rows, to_dense
from gmcrf.data.networks import Network
from gmcrf.data.sequences import Column, Sequences
from gmcrf.errors import DataError

Shape = tuple[int, ...]


@dataclass(frozen=True)
class ArrayForm:
    """What a model was fitted on, which says how it reads other arrays."""

    kind: str  # "images", "networks" or "rows"
    width: int  # features of each token
    labels: int = 0  # of each row


class ArrayInputs(Sequences):
    """Inputs whose tokens are the rows of a matrix. The labels of input i are an array of `shapes[i]`."""

    kind: str
    unit: str  # what errors call an input

    def __init__(self, inputs: list[Any], matrices: list[Matrix], shapes: list[Shape]) -> None:
        self._inputs, self._matrices, self.shapes = inputs, matrices, shapes
        self.offsets = self.sentences = offsets_from(map(len, matrices))
        self.size, self.first = int(self.offsets[-1]), 0
        self.width = matrices[0].shape[1]
        for i, matrix in enumerate(matrices):
            if matrix.shape[1] != self.width:
                raise DataError(f"{self.unit} {i} has {matrix.shape[1]} features, but {self.unit} 0 has {self.width}")

    @property
    def form(self) -> ArrayForm:
        return ArrayForm(self.kind, self.width)

    def matrix(self) -> Matrix:
        """The features, with a row for each token."""
        return stack_rows(self._matrices)

    @cached_property
    def tokens(self) -> list[Any]:  # type: ignore[override]
        return as_tokens(self.matrix())

    def first_token(self) -> Any:
        return to_dense(next(matrix for matrix in self._matrices if len(matrix))[np.arange(1)])[0]

    def column(self, key: int | str) -> Column:
        if isinstance(key, str) or not -self.width <= key < self.width:
            raise DataError(f"a feature reads column {key!r}, but the {self.kind} have columns 0 to {self.width - 1}")
        values = np.concatenate([to_dense(matrix)[:, key] for matrix in self._matrices])
        types, codes = np.unique(values, return_inverse=True)
        return Column([f"{value:.9g}" for value in types.tolist()], codes.astype(np.int32))

    def part(self, begin: int, end: int) -> Self:
        part, _ = self._narrow(begin, end)
        part._inputs, part._matrices = self._inputs[begin:end], self._matrices[begin:end]
        part.shapes = self.shapes[begin:end]
        vars(part).pop("tokens", None)
        return part

    def take(self, sequences: Array) -> Sequences:
        return type(self)([self._inputs[i] for i in sequences.tolist()])  # type: ignore[call-arg]

    def _sequence(self, i: int) -> Any:
        return self._inputs[i]

    def flat_answers(self, y: Iterable[Any]) -> list[Any]:
        """Each input's labels as a flat list, or a dict of those by layer, with None where one is unknown."""
        answers = list(y)
        if len(answers) != len(self):
            raise DataError(f"there are {len(self)} {self.kind} but {len(answers)} arrays of labels")
        return [self._flat_answer(answer, i) for i, answer in enumerate(answers)]

    def _flat_answer(self, answer: Any, i: int) -> Any:
        if isinstance(answer, Mapping):
            return {layer: self._flat_answer(labels, i) for layer, labels in answer.items()}
        if hasattr(answer, "__array__") or hasattr(answer, "__array_interface__"):
            labels = np.asanyarray(answer)
            self._check_shape(labels.shape, i)
            return (np.ma.masked_invalid(labels) if labels.dtype.kind == "f" else labels).ravel().tolist()
        if len(self.shapes[i]) == 1 or not isinstance(answer, list | tuple):
            return answer
        labels, offsets = packing.flatten(
            [row if isinstance(row, list | tuple | np.ndarray) else [row] for row in answer], 0
        )
        self._check_shape((len(answer), *sorted(set(np.diff(offsets).tolist()))), i)
        return labels

    def _check_shape(self, shape: Shape, i: int) -> None:
        if shape != self.shapes[i]:
            raise DataError(
                f"{self.unit} {self.first + i}: the labels must have the shape {self.shapes[i]}, not {shape}"
            )

    def __repr__(self) -> str:
        return f"<{len(self):,} {self.kind}, {self.size:,} tokens>"


class Images(ArrayInputs):
    """Arrays of (height, width, channels), or of (height, width). Each is a document of its rows of pixels."""

    kind, unit = "images", "image"

    def __init__(self, images: Sequence[Any]) -> None:
        arrays = [read_image(image, i) for i, image in enumerate(images)]
        matrices: list[Matrix] = [array.reshape(-1, array.shape[2]) for array in arrays]
        super().__init__(arrays, matrices, [array.shape[:2] for array in arrays])
        heights, widths = np.array(self.shapes).T
        self.sentences, self.documents = offsets_from(np.repeat(widths, heights)), offsets_from(heights)

    def place(self, token: int) -> str:
        i = int(np.searchsorted(self.offsets, token, side="right")) - 1
        row, column = divmod(int(token - self.offsets[i]), self.shapes[i][1])
        return f"image {self.first + i}, row {row}, column {column}"


def read_image(image: Any, i: int) -> Array:
    array = as_numbers(image, f"image {i}")
    if array.ndim not in (2, 3) or not array.size:
        wanted = "(height, width, channels) or (height, width)"
        raise DataError(f"image {i} must have the shape {wanted}, not {array.shape}; X is a list of images")
    return check_finite(np.atleast_3d(array), f"image {i}")


class Networks(ArrayInputs):
    """Networks whose features are matrices. A matrix alone is a sequence of its rows."""

    kind, unit = "networks", "network"

    def __init__(self, networks: Sequence[Any]) -> None:
        matrices = [
            as_matrix(network, f"sequence {i}") if not isinstance(network, Network) else network.features
            for i, network in enumerate(networks)
        ]
        for i, matrix in enumerate(matrices):
            if isinstance(matrix, list):
                raise DataError(f"network {i} has a list of tokens as its features, where others have a matrix")
        super().__init__(list(networks), matrices, [(len(matrix),) for matrix in matrices])  # type: ignore[arg-type]

    @staticmethod
    def holds(first: Any) -> bool:
        """Whether inputs that begin with this one are of this kind."""
        return is_sparse(first) or (isinstance(first, Network) and not isinstance(first.features, list))

    def place(self, token: int) -> str:
        i = int(np.searchsorted(self.offsets, token, side="right")) - 1
        return f"network {self.first + i}, node {token - self.offsets[i]}"
