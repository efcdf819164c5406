"""Muon (Jordan et al. 2024) for convolutional networks. torch's own takes only matrices."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from mmdet.registry import OPTIMIZERS
from torch import Tensor
from torch.optim.adam import adam

from .weight_groups import merged_groups

_LEAST_SIDE = 16
_NEWTON_SCHULZ = 3.4445, -4.775, 2.0315  # the published coefficients
_ITERATIONS = 4
_ADAM_RMS = 0.2  # the usual size of Adam's update (Liu et al. 2025), so that one learning rate serves both


def _polynomial(gram: Tensor) -> Tensor:
    a, b, c = _NEWTON_SCHULZ
    factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
    factor.diagonal(dim1=1, dim2=2).add_(a)
    return factor


def orthogonalise(matrices: Tensor) -> Tensor:
    """(B, rows, columns) matrices with their singular vectors kept and their singular values brought near 1.

    Each iteration multiplies X by a polynomial in X Xᵀ. These are gathered in one square factor, so that only two
    products have the long side.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    x = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-7)
    factor = _polynomial(gram := x @ x.mT)
    product = factor
    for _ in range(_ITERATIONS - 1):
        factor = _polynomial(gram := factor @ gram @ factor)
        product = factor @ product
    return product @ x


def _mixes_channels(weight: Tensor) -> bool:
    return weight.dim() > 1 and min(weight.shape[:2]) >= _LEAST_SIDE


@OPTIMIZERS.register_module()
class ConvMuon(torch.optim.Optimizer):
    """Orthogonalised momentum for weights with at least 16 inputs and 16 outputs, and Adam for the rest.

    The rest are norms, biases, depthwise kernels, the stem and narrow output layers. Weight decay is decoupled, and
    spares norms and biases.
    """

    def __init__(self, params: Iterable[Any], lr: float, momentum: float = 0.9, weight_decay: float = 0.0) -> None:
        super().__init__(merged_groups(params), dict(lr=lr, momentum=momentum, weight_decay=weight_decay))

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> float | None:  # type: ignore[override]
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if weight.grad is not None]
            if decayed := [weight for weight in weights if weight.dim() > 1]:
                torch._foreach_mul_(decayed, 1 - group["lr"] * group["weight_decay"])
            self._adam([weight for weight in weights if not _mixes_channels(weight)], group)
            self._muon([weight for weight in weights if _mixes_channels(weight)], group)
        return loss

    def _kept(self, weights: list[Tensor], name: str) -> list[Tensor]:
        for weight in weights:
            if name not in self.state[weight]:
                self.state[weight][name] = torch.zeros(()) if name == "step" else torch.zeros_like(weight)
        return [self.state[weight][name] for weight in weights]

    def _adam(self, weights: list[Any], group: dict[str, Any]) -> None:
        if not weights:
            return
        means, squares, steps = (self._kept(weights, name) for name in ("exp_avg", "exp_avg_sq", "step"))
        settings = dict(beta1=group["momentum"], beta2=0.999, lr=group["lr"], weight_decay=0.0, eps=1e-8)
        gradients = [weight.grad for weight in weights]
        adam(weights, gradients, means, squares, [], steps, foreach=True, amsgrad=False, maximize=False, **settings)

    def _muon(self, weights: list[Any], group: dict[str, Any]) -> None:
        if not weights:
            return
        means, gradients = self._kept(weights, "exp_avg"), [weight.grad for weight in weights]
        torch._foreach_lerp_(means, gradients, 1 - group["momentum"])
        alike: defaultdict[torch.Size, list[tuple[Tensor, Tensor]]] = defaultdict(list)
        for weight, nesterov in zip(weights, torch._foreach_lerp(gradients, means, group["momentum"]), strict=True):
            # With the input channels last, a channels-last kernel is a matrix as it lies in memory.
            alike[weight.shape].append((weight.movedim(1, -1), nesterov.movedim(1, -1).flatten(1)))
        for pairs in alike.values():
            kernels, directions = zip(*pairs, strict=True)
            updates = orthogonalise(torch.stack(directions))
            size = group["lr"] * _ADAM_RMS * max(updates.shape[1:]) ** 0.5
            # CUDA updates a list in one call only if both sides lie alike in memory.
            updates = updates.contiguous() if updates.is_cuda else updates
            torch._foreach_sub_(kernels, updates.reshape(-1, *kernels[0].shape).unbind(), alpha=size)
