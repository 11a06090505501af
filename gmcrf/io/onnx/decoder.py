"""The decoder as an ONNX model, alone or behind any model that gives emissions. It needs only the package onnx."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import GraphProto, ModelProto, TensorProto, helper, numpy_helper

from gmcrf._kernels.padding import SKIP
from gmcrf.data.arrays import Array
from gmcrf.errors import DataError
from gmcrf.io.onnx.viterbi import Step, Value, check_opset, viterbi


def decoder_model(transitions: ArrayLike, start: ArrayLike, end: ArrayLike, opset: int = 18) -> ModelProto:
    """A model from float32 `emissions` and a boolean `mask` to `paths`. The arguments are those of `add_decoder`."""
    inputs = [
        helper.make_tensor_value_info("emissions", TensorProto.FLOAT, ["batch", "length", np.size(start)]),
        helper.make_tensor_value_info("mask", TensorProto.BOOL, ["batch", "length"]),
    ]
    graph = helper.make_graph([], "decoder", inputs, [])
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)], producer_name="gmcrf")
    add_decoder(model, transitions, start, end, mask="mask")
    return model


def add_decoder(
    model: ModelProto,
    transitions: ArrayLike,
    start: ArrayLike,
    end: ArrayLike,
    *,
    emissions: str = "emissions",
    mask: str | None = None,
    label_of: ArrayLike | None = None,
    output: str = "paths",
) -> None:
    """Give a model one more output: the (batch, length) best labels, with -100 at masked positions.

    Args:
        model: It is changed in place, and keeps its other outputs.
        transitions: [previous, current] scores. Here and in `start` and `end`, -inf forbids.
        start: Each state's score at a row's first token.
        end: The same at its last.
        emissions: The name of the model's (batch, length, states) scores. They are decoded in float32.
        mask: The name of its (batch, length) mask, of any type. Without one, every position is a token.
        label_of: The label number to give for each state, if that is not its own.
        output: The name of the new output.
    """
    check_opset(max((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), default=0))
    tables = _check_tables(transitions, start, end)
    graph = model.graph
    _check_names(graph, emissions, mask, output, len(tables[0]))
    op = ProtoBuilder(graph, (f"{output}/{number}" for number in count()))
    scores = op("Cast", emissions, to=TensorProto.FLOAT)
    if mask is None:
        mask = op("Expand", 1, op("Slice", op("Shape", scores), [0], [2]))
    paths = viterbi(op, scores, op("Cast", mask, to=TensorProto.BOOL), *map(op.constant, tables))
    if label_of is not None:
        labels = np.asarray(label_of, np.int64)
        if labels.shape != tables[1].shape:
            raise DataError(f"label_of must have the shape {tables[1].shape}, not {labels.shape}")
        paths = op("Where", op("Equal", paths, SKIP), SKIP, op("Gather", op.constant(labels), op("Max", paths, 0)))
    graph.node.append(helper.make_node("Identity", [paths], [output]))
    graph.output.append(helper.make_tensor_value_info(output, TensorProto.INT64, [None, None]))


def _check_tables(*given: ArrayLike) -> list[Array]:
    transitions, start, end = tables = [np.asarray(table, np.float32) for table in given]
    if start.ndim != 1 or not start.size or end.shape != start.shape or transitions.shape != start.shape * 2:
        shapes = f"{transitions.shape}, {start.shape} and {end.shape}"
        raise DataError(f"transitions, start and end must have the shapes (K, K), (K,) and (K,), not {shapes}")
    for name, table in zip(("transitions", "start", "end"), tables):
        if not (table < np.inf).all():
            raise DataError(f"{name} holds NaN or +inf; a score is a number or -inf")
    return tables


def _check_names(graph: GraphProto, emissions: str, mask: str | None, output: str, states: int) -> None:
    names = {value.name for value in (*graph.input, *graph.initializer)}
    names.update(name for node in graph.node for name in node.output)
    ends = [*graph.input, *graph.output]
    for name in (emissions, mask):
        if name is not None and name not in names:
            listed = [value.name for value in ends]
            raise DataError(f"the model has no value named {name!r}; its inputs and outputs are {listed}")
    if output in names:
        raise DataError(f"the model already has a value named {output!r}; give `output` another name")
    for value in (*ends, *graph.value_info):
        shape = [axis.dim_value or axis.dim_param or "?" for axis in value.type.tensor_type.shape.dim]
        if value.name == emissions and shape and (len(shape) != 3 or (type(shape[2]) is int and shape[2] != states)):
            raise DataError(f"{emissions!r} must have the shape (batch, length, {states}), not {tuple(shape)}")


class ProtoBuilder:
    """A `Builder` for a graph of the package onnx. Its values are names, which it draws from `names`."""

    def __init__(self, graph: GraphProto, names: Iterator[str]) -> None:
        self._graph, self._names = graph, names

    def __call__(self, operator: str, *inputs: Value, **attributes: Any) -> str:
        sources = [value if isinstance(value, str) else self.constant(np.array(value, np.int64)) for value in inputs]
        name = next(self._names)
        self._graph.node.append(helper.make_node(operator, sources, [name], **attributes))
        return name

    def constant(self, array: Array) -> str:
        return self("Constant", value=numpy_helper.from_array(array))

    def score(self, number: float) -> str:
        return self.constant(np.array(number, np.float32))

    def scan(
        self, step: Step, state: str, sequences: Sequence[str], fixed: Sequence[str], reverse: bool
    ) -> tuple[str, str]:
        arguments = [next(self._names) for _ in (state, *sequences)]
        body = helper.make_graph([], next(self._names), list(map(helper.make_empty_tensor_value_info, arguments)), [])
        results = step(ProtoBuilder(body, self._names), *arguments, *fixed)
        body.output.extend(map(helper.make_empty_tensor_value_info, results))
        outputs = next(self._names), next(self._names)
        self._graph.node.append(
            helper.make_node(
                "Scan",
                [state, *sequences],
                outputs,
                body=body,
                num_scan_inputs=len(sequences),
                scan_input_directions=[int(reverse)] * len(sequences),
                scan_output_directions=[int(reverse)],
            )
        )
        return outputs
