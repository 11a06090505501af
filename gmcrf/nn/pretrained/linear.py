"""Faster products for an encoder's linear layers on a CPU, where nearly all of its time goes."""

import os

import torch

from gmcrf.errors import OptionError
from gmcrf.nn.emitters.network import has_bfloat16

PRECISIONS = ("float32", "bfloat16", "int8")


def default_precision() -> str:
    """The precision that GMCRF_PRECISION names, or else this processor's fastest at which a model keeps its score."""
    if chosen := os.environ.get("GMCRF_PRECISION"):
        available = [name for name in PRECISIONS if name != "int8" or _has_onednn()]
        if chosen not in available:
            raise OptionError(f"GMCRF_PRECISION: {chosen!r} is not available here; choose from {', '.join(available)}")
        return chosen
    return "bfloat16" if has_bfloat16() else "int8" if _has_onednn() else "float32"


def _has_onednn() -> bool:
    return hasattr(torch.ops.onednn, "qlinear_prepack") and torch.backends.cpu.get_cpu_capability().startswith("AVX")


class Int8Linear(torch.nn.Module):
    """y = (s q)(t W)' + b, with integers q and W. Each token has its own s, so its batch does not affect it."""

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
    if precision == "int8":
        for parent in list(network.modules()):
            for name, child in parent.named_children():
                if type(child) is torch.nn.Linear:
                    setattr(parent, name, Int8Linear(child))
    return network
