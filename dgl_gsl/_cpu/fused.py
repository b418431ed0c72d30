"""Joins a plain torch formula and its hand-fused CPU passes into one differentiable function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dgl_gsl._cpu.buffers import expect_reuse
from dgl_gsl._cpu.jit import is_compilable


@dataclass(frozen=True)
class Fused:
    """Calls `forward` and `backward` on CPU tensors of one precision, and else `plain`.

    plain(*arguments): the formula, which also gives second derivatives. It returns one tensor.
    forward(*arguments): the same tensor without autograd, and then any tensors to be `kept`.
    backward(grad, needed, *arguments, *kept): the gradients of the leading arguments. `needed`
        says for each argument whether its gradient is wanted.
    """

    plain: Callable[..., Tensor]
    forward: Callable[..., Tensor | tuple[Tensor, ...]]
    backward: Callable[..., tuple[Tensor | None, ...]]

    def __call__(self, *arguments: Any) -> Tensor:
        numbers = [x for x in arguments if isinstance(x, Tensor) and x.is_floating_point()]
        if all(is_compilable(x) and x.dtype == numbers[0].dtype for x in numbers):
            return _Passes.apply(self, *arguments)
        return self.plain(*arguments)


class _Passes(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, fused: Fused, *arguments: Any) -> Tensor:
        ctx.fused = fused
        ctx.others = [None if isinstance(x, Tensor) else x for x in arguments]
        with torch.autocast("cpu", enabled=False):
            result = fused.forward(*arguments)
        out, *kept = result if isinstance(result, tuple) else (result,)
        ctx.save_for_backward(*(x if isinstance(x, Tensor) else None for x in arguments), *kept)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        expect_reuse()
        saved, needed = ctx.saved_tensors, ctx.needs_input_grad[1:]
        arguments = [other if x is None else x for x, other in zip(saved, ctx.others, strict=False)]
        kept = saved[len(arguments) :]
        with torch.autocast("cpu", enabled=False):
            if torch.is_grad_enabled():
                gradients = _plain_gradients(ctx.fused.plain, grad, needed, arguments)
            else:
                gradients = ctx.fused.backward(grad.contiguous(), needed, *arguments, *kept)
        wanted = [g if need else None for g, need in zip(gradients, needed, strict=False)]
        return None, *wanted, *[None] * (len(needed) - len(wanted))


def _plain_gradients(
    plain: Callable[..., Tensor], grad: Tensor, needed: tuple[bool, ...], arguments: list[Any]
) -> list[Tensor | None]:
    # Through fresh views, an argument that was computed from another is not counted twice.
    views = [x.view_as(x) if need else x for x, need in zip(arguments, needed, strict=True)]
    inputs = [x for x, need in zip(views, needed, strict=True) if need]
    found = iter(torch.autograd.grad(plain(*views), inputs, grad, create_graph=True))
    return [next(found) if need else None for need in needed]
