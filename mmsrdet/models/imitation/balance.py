"""Weighing a distillation loss by the size of its gradient, within the one backward pass.

The student's maps are forked: its heads read one copy, and each balanced loss reads another. The gradients of all the
copies meet at the fork, where each loss's is scaled to its share of the heads' before it goes on into the backbone.
The factor is a ratio of two gradients of one step. So nothing is kept between steps or shared between ranks, and
neither loss scaling nor gradient accumulation changes it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

_TINY = 1e-30


def joint_norm(gradients: Sequence[Tensor | None], like: Tensor) -> Tensor:
    """The Euclidean norm of all of them together, in float32. None stands for zeros."""
    norms = [torch.linalg.vector_norm(one.float()) for one in gradients if one is not None]
    return torch.linalg.vector_norm(torch.stack(norms)) if norms else like.new_zeros((), dtype=torch.float32)


class _Fork(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, shares: Sequence[float], factors: Tensor, *maps: Tensor) -> tuple[Tensor, ...]:
        ctx.set_materialize_grads(False)
        ctx.shares, ctx.factors = shares, factors
        return tuple(one.detach() for _ in range(1 + len(shares)) for one in maps)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        own, *others = _in_copies(gradients, 1 + len(ctx.shares))
        own_norm, totals = joint_norm(own, ctx.factors), list(own)
        for number, (share, other) in enumerate(zip(ctx.shares, others, strict=True)):
            norm = joint_norm(other, ctx.factors)
            factor = torch.where(norm > _TINY, share * own_norm / norm, 0)
            ctx.factors[number] = factor
            for level, (total, gradient) in enumerate(zip(totals, other, strict=True)):
                if gradient is not None:
                    scaled = gradient.float() * factor  # the factor itself may be past float16's range
                    totals[level] = scaled if total is None else scaled.add_(total)
        return None, None, *totals


def _in_copies(flat: Sequence[Any], copies: int) -> list[tuple]:
    levels = len(flat) // copies
    return [tuple(flat[start : start + levels]) for start in range(0, len(flat), levels)]


class Forked(NamedTuple):
    """Copies of the same maps, which share their memory."""

    own: tuple[Tensor, ...]  # for the student's heads
    balanced: list[tuple[Tensor, ...]]  # one for each share


def fork(maps: Sequence[Tensor], shares: Sequence[float], factors: Tensor) -> Forked:
    """The gradient of `balanced[k]`, over all levels, reaches `maps` at `shares[k]` times the norm of `own`'s.

    The backward pass writes the factors that this took into `factors`, which has one place for each share.
    """
    own, *balanced = _in_copies(_Fork.apply(shares, factors, *maps), 1 + len(shares))
    return Forked(own, balanced)
