"""Between tensors and arrays."""

from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from gmcrf.data.arrays import Array
from gmcrf.nn.autograd import Inputs

Seed: TypeAlias = int | torch.Generator | np.random.Generator | None

NO_SCRIPTS = "torch.jit cannot script or trace a CRF layer; a ChainCRF's loss and `decode` go through torch.export"


def precision_of(tensors: Inputs) -> torch.dtype:
    """The precision of the work. Half-precision scores are accumulated in float32."""
    for tensor in tensors:
        if tensor is not None and tensor.dtype is torch.float64:
            return torch.float64
    return torch.float32


def array_of(tensor: Tensor, dtype: torch.dtype) -> Array:
    """A contiguous array, which shares the tensor's memory if it can."""
    # A trace would keep this call's results as constants.
    if torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
        raise NotImplementedError(NO_SCRIPTS)
    return np.asarray((tensor if tensor.dtype is dtype else tensor.detach().to(dtype)).numpy(force=True), order="C")


def optional_array(tensor: Tensor | None) -> Array | None:
    return None if tensor is None else array_of(tensor, tensor.dtype)


def tensor_like(array: Array, scores: Inputs, beside: int = 0) -> Tensor:
    """A result in the precision of the work, on the device of `scores[beside]`."""
    tensor = torch.from_numpy(
        array.astype(np.float64 if precision_of(scores) is torch.float64 else np.float32, copy=False)
    )
    return tensor if not scores or scores[beside].is_cpu else tensor.to(scores[beside].device)


def index_of_first(flags: Tensor | Array) -> list[int]:
    """The index of the first true flag, or an empty list."""
    places = flags.nonzero() if isinstance(flags, Tensor) else np.argwhere(flags)
    return places[0].tolist() if len(places) else []


def row_weights(weights: Tensor | None, rows: int) -> Array | None:
    return None if weights is None else np.full(rows, weights.numpy(force=True), np.float64)


def numpy_generator(seed: Seed) -> np.random.Generator:
    """A generator for the engines. Without a seed it follows `torch.manual_seed`."""
    if seed is None or isinstance(seed, torch.Generator):
        seed = int(torch.randint(2**62, (), generator=seed, device="cpu" if seed is None else seed.device))
    return np.random.default_rng(seed)
