"""The decoder for `torch.onnx.export(..., dynamo=False)`, which lets a function write its own ONNX nodes."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import torch
from torch import Tensor

from gmcrf.io.onnx.viterbi import Step, Value, check_opset, viterbi


class Body:
    """The graph of a loop's step. The exporter's own context would mistake its values for those of the main graph."""

    def __init__(self, name: str) -> None:
        self.graph: Any = torch._C.Graph()
        self._names = (f"{name}_{number}" for number in count())

    def add_input(self) -> Value:
        return self.graph.addInput().setDebugName(next(self._names))

    def op(self, operator: str, *inputs: Value, **attributes: Any) -> Value:
        """As the context's, where an attribute's name ends in a letter for its type."""
        node = self.graph.insertNode(self.graph.create(f"onnx::{operator}", inputs, 1))
        for key, value in attributes.items():
            name, kind = key.rsplit("_", 1)
            getattr(node, f"{kind}_")(name, value)
        return node.output().setDebugName(next(self._names))


class ScriptBuilder:
    """A `Builder` on the exporter's graph context, or on a `Body`."""

    def __init__(self, context: Any, dtype: torch.dtype) -> None:
        self._context, self._dtype = context, dtype

    def __call__(self, operator: str, *inputs: Value, **attributes: Any) -> Value:
        sources = [self._constant(value, torch.int64) if isinstance(value, int | list) else value for value in inputs]
        return self._context.op(operator, *sources, **{f"{name}_i": value for name, value in attributes.items()})

    def _constant(self, value: Any, dtype: torch.dtype) -> Value:
        return self._context.op("Constant", value_t=torch.tensor(value, dtype=dtype))

    def score(self, number: float) -> Value:
        return self._constant(number, self._dtype)

    def scan(
        self, step: Step, state: Value, sequences: Sequence[Value], fixed: Sequence[Value], reverse: bool
    ) -> tuple[Value, Value]:
        # This body cannot see the graph around it, so the fixed values go round as further states.
        body = Body(f"viterbi_{state.unique()}")
        inner = ScriptBuilder(body, self._dtype)
        inputs = [state, *fixed, *sequences]
        current, *others = [body.add_input() for _ in inputs]
        kept, items = others[: len(fixed)], others[len(fixed) :]
        following, output = step(inner, current, *items, *kept)
        for result in (following, *(inner("Identity", value) for value in kept), output):
            body.graph.registerOutput(result)
        last, *_, outputs = self._context.op(
            "Scan",
            *inputs,
            body_g=body.graph,
            num_scan_inputs_i=len(sequences),
            scan_input_directions_i=[int(reverse)] * len(sequences),
            scan_output_directions_i=[int(reverse)],
            outputs=len(fixed) + 2,
        )
        return last, outputs


class _Decode(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, emissions: Tensor, mask: Tensor, *tables: Tensor) -> Tensor:
        return torch.ops.gmcrf.decode_chains([emissions, *tables], None, mask, None)

    @staticmethod
    def symbolic(context: Any, emissions: Value, mask: Value, *tables: Value) -> Value:
        check_opset(context.opset)
        dtype = torch.float64 if emissions.type().scalarType() == "Double" else torch.float32
        paths = viterbi(ScriptBuilder(context, dtype), emissions, mask, *tables)
        return paths.setType(mask.type().with_dtype(torch.int64))


def record(emissions: Tensor, mask: Tensor, *tables: Tensor) -> Tensor:
    return _Decode.apply(emissions, mask, *tables)  # type: ignore[no-untyped-call]
