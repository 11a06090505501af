"""The decoder for torch's default exporter, which takes only torch's operations and turns its `scan` into ONNX's."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from gmcrf.io.onnx.viterbi import Step, viterbi

# Each as `viterbi` uses it, and no more generally.
OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Add": torch.add,
    "And": torch.logical_and,
    "ArgMax": lambda x, axis: x.argmax(axis, keepdim=True),
    "Cast": lambda x, to: x.long(),
    "CumSum": torch.cumsum,
    "Equal": torch.eq,
    "Gather": lambda x, index: x[index].contiguous(),
    "GatherElements": lambda x, places, axis: x.gather(axis, places),
    "Identity": torch.clone,
    "Less": torch.lt,
    "Not": torch.logical_not,
    "Pad": lambda x, pads: pad(x, (0, 0, 0, 0, pads[0], 0)),
    "ReduceSum": lambda x, axes: x.sum(axes, keepdim=True),
    "Slice": lambda x, starts, ends, axes: x[starts[0] :],
    "Squeeze": lambda x, axes: x.squeeze(axes[0]),
    "Sub": torch.sub,
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": lambda x, axes: x.unsqueeze(axes[0]),
    "Where": torch.where,
}


class TorchBuilder:
    """A `Builder` whose values are tensors."""

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> Tensor:
        return OPERATORS[operator](*inputs, **attributes)

    def score(self, number: float) -> float:
        return float(number)

    def scan(
        self, step: Step, state: Tensor, sequences: Sequence[Tensor], fixed: Sequence[Tensor], reverse: bool
    ) -> tuple[Tensor, Tensor]:
        from torch._higher_order_ops.scan import scan

        return scan(lambda state, items: step(self, state, *items, *fixed), state, list(sequences), reverse=reverse)


def record(emissions: Tensor, mask: Tensor, *tables: Tensor) -> Tensor:
    return viterbi(TorchBuilder(), emissions, mask, *tables)
