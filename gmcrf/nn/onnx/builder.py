"""Building the graph of a whole tagger."""

from collections.abc import Sequence
from itertools import count

import numpy as np
from onnx import GraphProto, ValueInfoProto, helper, numpy_helper

from gmcrf.data.arrays import Array
from gmcrf.errors import DataError
from gmcrf.io.onnx.decoder import ProtoBuilder
from gmcrf.io.onnx.viterbi import INT64

OPSET = 18
MOST_BYTES = (1 << 31) - 1  # of a protocol buffer


def check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise DataError(f"an ONNX file holds at most 2 GB, but this model needs {size / (1 << 30):.1f} GB in float32")


def describe(name: str, dtype: type, shape: Sequence[str | int]) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


class GraphBuilder(ProtoBuilder):
    """Adds inputs, weights and nodes to a graph. The methods from `at` on are numpy's idioms for int64 vectors."""

    def __init__(self, graph: GraphProto, prefix: str) -> None:
        self.graph, self.names = graph, (f"{prefix}/{number}" for number in count())
        super().__init__(graph, self.names)

    def input(self, name: str, dtype: type, *shape: str | int) -> str:
        self.graph.input.append(describe(name, dtype, shape))
        return name

    def weights(self, array: Array) -> str:
        """Add a large constant, in the form that tools for quantising look for."""
        check_size(array.nbytes)
        self.graph.initializer.append(numpy_helper.from_array(np.ascontiguousarray(array), next(self.names)))
        return self.graph.initializer[-1].name

    def at(self, vector: str, index: str | int) -> str:
        return self("Gather", vector, index)

    def size(self, vector: str) -> str:
        return self("Size", vector)

    def arange(self, stop: str) -> str:
        return self("Range", 0, stop, 1)

    def full(self, size: str, value: int) -> str:
        return self("Expand", value, self("Reshape", size, [1]))

    def column(self, vector: str) -> str:
        return self("Unsqueeze", vector, [1])

    def columns(self, matrix: str, number: int) -> list[str]:
        return [self("Gather", matrix, column, axis=1) for column in range(number)]

    def offsets(self, lengths: str) -> str:
        return self("CumSum", self("Pad", lengths, [1, 0]), 0)

    def largest(self, vector: str) -> str:
        """The largest entry, or 0 if there is none above that."""
        return self("ReduceMax", self("Pad", vector, [1, 0]), keepdims=0)

    def count(self, mask: str) -> str:
        return self("ReduceSum", self("Cast", mask, to=INT64), keepdims=0)

    def select(self, values: str, mask: str) -> str:
        """values[mask], for two tensors of one shape."""
        return self("Compress", values, self("Reshape", mask, [-1]))
