"""Faster products for an encoder's linear layers on a CPU, where nearly all of its time goes."""

from functools import cache

import torch

from gmcrf.nn.emitters.network import has_bfloat16

PRECISIONS = ("float32", "bfloat16", "int8")


@cache
def default_precision() -> str:
    """The fastest precision of this processor at which a model keeps its score."""
    return "bfloat16" if has_bfloat16() else "int8" if _has_onednn() else "float32"


def _has_onednn() -> bool:
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")


class Int8Linear(torch.nn.Module):
    """y = (s q)(t W)' + b, with integers q and W. Each token has its own s, so its batch does not affect it.

    The largest inputs are a few channels that are large at every token, so they stay in float32.
    """

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        weight = linear.weight.detach()
        # Seven bits, since AVX2 sums two products in 16.
        self._scales = weight.abs().amax(dim=1).clamp_min(1e-12) / 63
        self._packed = torch.ops.onednn.qlinear_prepack((weight / self._scales[:, None]).round().to(torch.int8), None)
        self._zeros = torch.zeros(len(weight), dtype=torch.int64)
        self._bias = torch.zeros(len(weight)) if linear.bias is None else linear.bias.detach()
        self.weight = weight[:0].clone()  # some models read its type

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        low, high = x.amin(dim=-1, keepdim=True), x.amax(dim=-1, keepdim=True)
        step = torch.maximum(high, -low).clamp_min_(1e-12) / 127
        bytes_ = torch.addcdiv(torch.tensor(128.5), x, step).to(torch.uint8)
        products = torch.ops.onednn.qlinear_pointwise(
            bytes_, 1.0, 128, self._packed, self._scales, self._zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self._bias, products, step, out=products)


def at_precision(network: torch.nn.Module, precision: str) -> torch.nn.Module:
    """Turn a float32 network into one that only predicts, at this precision."""
    network = network.eval().requires_grad_(False)
    if precision == "bfloat16":
        return network.to(torch.bfloat16)
    for parent in list(network.modules()) if precision == "int8" else ():
        for name, child in parent.named_children():
            if type(child) is torch.nn.Linear:
                setattr(parent, name, Int8Linear(child))
    return network
