"""Differentiating what is computed outside torch. The gradient of log Z is the marginals, which come with it."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, ParamSpec, TypeAlias, TypeVar

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

Inputs: TypeAlias = Sequence[Any]  # tensors or None: the scores first, then masks and labels
# solve(inputs, weights) gives a value for each instance and, for each of the scores, the gradient of
# sum(weights * values). The weights broadcast over instances; None asks for the values alone.
Solve: TypeAlias = Callable[[Inputs, Tensor | None], tuple[Tensor, Sequence[Tensor]]]

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_dual: Callable[[Tensor], Any] = unpack_dual


def uncompiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Keeps torch.compile out of numpy code. Unlike `torch.compiler.disable`, it does not import the compiler."""

    @wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if torch.compiler.is_compiling():
            return torch.compiler.disable(function)(*arguments, **keywords)  # type: ignore[no-untyped-call]
        return function(*arguments, **keywords)

    return call


def differentiable(solve: Solve, inputs: Inputs, scale: float | None = None, twin: Solve | None = None) -> Tensor:
    """The values of `solve`, or `scale` times their sum, as a differentiable tensor.

    `twin` computes the same in torch's own operations. Second derivatives go through it, or else are refused.
    """
    if _needs_gradient(inputs):
        return _Solve.apply(solve, twin, scale, *inputs)  # type: ignore[no-untyped-call]
    return _reduce(solve(inputs, None)[0], scale)


def _needs_gradient(inputs: Inputs) -> bool:
    """Forward-mode tangents count too, so that torch refuses them rather than dropping them."""
    records = torch.is_grad_enabled()
    for tensor in inputs:
        if tensor is not None and ((records and tensor.requires_grad) or _dual(tensor).tangent is not None):
            return True
    return False


def _reduce(values: Tensor, scale: float | None) -> Tensor:
    if scale is None:
        return values
    return values.sum() if scale == 1 else values.sum() * scale


class _Solve(torch.autograd.Function):
    """A shared table's marginals come summed over instances. So the forward pass bets that all instances will
    weigh the same, and if they do not, the backward pass solves again with their weights.
    """

    @staticmethod
    def forward(ctx: Any, solve: Solve, twin: Solve | None, scale: float | None, *inputs: Any) -> Tensor:
        values, gradients = solve(inputs, unit_weight(inputs))
        ctx.solve, ctx.twin, ctx.scale, ctx.count = solve, twin, scale, len(inputs)
        ctx.save_for_backward(*inputs, *gradients)
        return _reduce(values, scale)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        inputs, gradients = saved[: ctx.count], saved[ctx.count :]
        weights = upstream if ctx.scale in (None, 1) else upstream * ctx.scale
        is_recorded = torch.is_grad_enabled()  # create_graph=True
        if is_recorded and ctx.twin is not None:
            gradients = ctx.twin(inputs, weights)[1]
        else:
            if (weight := _common(weights)) is not None:
                gradients = [gradient * weight for gradient in gradients]
            else:
                gradients = ctx.solve(inputs, weights)[1]
            if is_recorded:
                gradients = [attach(gradient.detach(), (*inputs, upstream)) for gradient in gradients]
        return None, None, None, *gradients, *[None] * (ctx.count - len(gradients))


def unit_weight(inputs: Inputs) -> Tensor:
    """A weight of 1 for every instance."""
    return inputs[0].new_ones((), dtype=torch.float32)


def _common(weights: Tensor) -> Tensor | None:
    """The weight that all instances share, if that can be seen without waiting for a device."""
    if not weights.dim():
        return weights
    if torch.compiler.is_compiling() or not len(weights):
        return None
    return weights[0] if not weights.stride(0) or (weights.is_cpu and (weights == weights[0]).all()) else None


def attach(result: Tensor, inputs: Inputs, twin: Callable[[Inputs], Tensor] | None = None) -> Tensor:
    """A result that was computed outside torch, such as marginals, whose gradient must not pass for zero.

    If that gradient is ever asked for, it is taken through twin(inputs), or else refused.
    """
    return _apply_attach(lambda: result, twin, *inputs) if _needs_gradient(inputs) else result


class _Attach(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, result: Callable[[], Tensor], twin: Any, *inputs: Any) -> Tensor:
        ctx.twin = twin
        ctx.save_for_backward(*inputs)
        return result()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        if ctx.twin is None:
            raise NotImplementedError(
                "second derivatives of log Z, and so gradients through marginals or entropy, exist only for ChainCRF; "
                "detach() such a result to use it as a constant"
            )
        needs, is_recorded = ctx.needs_input_grad[2:], torch.is_grad_enabled()
        with torch.enable_grad():
            # Views keep each input's own share apart, should one input depend on another.
            inputs = [tensor.view_as(tensor) if need else tensor for tensor, need in zip(ctx.saved_tensors, needs)]
            wanted = [tensor for tensor, need in zip(inputs, needs) if need]
            gradients = iter(
                torch.autograd.grad(ctx.twin(inputs), wanted, upstream, create_graph=is_recorded, allow_unused=True)
            )
        return None, None, *(next(gradients) if need else None for need in needs)


_apply_attach = uncompiled(_Attach.apply)
