"""Joins a formula and its hand-fused CPU passes into one differentiable function."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from dgl_gsl._cpu import takes
from dgl_gsl._cpu.buffers import expect_reuse
from dgl_gsl._runtime.eager import eager

Formula = TypeVar("Formula", bound=Callable[..., Tensor])


@dataclass(frozen=True)
class Passes:
    """Stand-ins for a formula of positional arguments, and for its first derivatives.

    forward(*arguments): the formula's tensor without autograd, and then any tensors to be `kept`.
    backward(grad, needed, *arguments, *kept): the gradients of the leading arguments. `needed`
        says for each argument whether its gradient is wanted.
    """

    forward: Callable[..., Tensor | tuple[Tensor, ...]]
    backward: Callable[..., tuple[Tensor | None, ...]]

    def stand_in_for(self, formula: Formula) -> Formula:
        """The `formula` still gives second derivatives, and all that the accelerator declines."""

        @eager
        def fused(*arguments: Any) -> Tensor | None:
            numbers = [x for x in arguments if isinstance(x, Tensor) and x.is_floating_point()]
            return _Fused.apply(self, formula, *arguments) if takes(*numbers) else None

        @wraps(formula)
        def either(*arguments: Any) -> Tensor:
            out = fused(*arguments)
            return formula(*arguments) if out is None else out

        return cast(Formula, either)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, passes: Passes, formula: Any, *arguments: Any) -> Tensor:
        ctx.passes, ctx.formula = passes, formula
        ctx.set_materialize_grads(False)
        ctx.others = [None if isinstance(x, Tensor) else x for x in arguments]
        with torch.autocast("cpu", enabled=False):
            result = passes.forward(*arguments)
        out, *kept = result if isinstance(result, tuple) else (result,)
        ctx.save_for_backward(*(x if isinstance(x, Tensor) else None for x in arguments), *kept)
        return out

    @staticmethod
    @eager
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        if grad is None:
            return (None,) * len(ctx.needs_input_grad)
        expect_reuse()
        saved, needed = ctx.saved_tensors, ctx.needs_input_grad[2:]
        arguments = [other if x is None else x for x, other in zip(saved, ctx.others, strict=False)]
        kept = saved[len(arguments) :]
        with torch.autocast("cpu", enabled=False):
            if torch.is_grad_enabled():
                gradients = _differentiable_gradients(ctx.formula, grad, needed, arguments)
            else:
                gradients = ctx.passes.backward(grad.contiguous(), needed, *arguments, *kept)
        wanted = [g if need else None for g, need in zip(gradients, needed, strict=False)]
        return None, None, *wanted, *[None] * (len(needed) - len(wanted))


def _differentiable_gradients(
    formula: Callable[..., Tensor], grad: Tensor, needed: tuple[bool, ...], arguments: list[Any]
) -> list[Tensor | None]:
    # Through fresh views, an argument that was computed from another is not counted twice.
    views = [x.view_as(x) if need else x for x, need in zip(arguments, needed, strict=True)]
    inputs = [x for x, need in zip(views, needed, strict=True) if need]
    found = iter(torch.autograd.grad(formula(*views), inputs, grad, create_graph=True))
    return [next(found) if need else None for need in needed]
