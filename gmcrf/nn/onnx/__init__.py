"""`ChainCRF.decode` under `torch.onnx.export`. Each of torch's two exporters has a builder of the one Viterbi graph."""

import torch
from torch import Tensor

from gmcrf.nn.batches import Chains, constrain, kept
from gmcrf.nn.tensors import precision_of


def is_tracing() -> bool:
    return torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]


def is_exporting() -> bool:
    """Whether `torch.onnx.export` is recording this call. An ordinary call does not import the exporter."""
    return (torch.compiler.is_compiling() or is_tracing()) and torch.onnx.is_in_onnx_export()


def refuse_export(what: str) -> None:
    if is_exporting():
        raise NotImplementedError(f"{what} cannot be exported to ONNX; have `forward` return the paths from `decode`")


def exported_best(chains: Chains) -> Tensor:
    """The (rows, length) best labels, recorded as two loops."""
    dtype = precision_of(chains[:4])
    emissions, *tables = (scores.detach().to(dtype) for scores in chains[:4])
    if chains.forbidden is not None:
        tables = constrain(tables, chains.forbidden)
    if is_tracing():
        from gmcrf.nn.onnx.torchscript import record
    else:
        from gmcrf.nn.onnx.dynamo import record
    return record(emissions, kept(emissions, chains.mask, None), *tables)
