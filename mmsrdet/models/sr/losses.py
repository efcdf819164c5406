"""Equations 9 to 14 of Noh et al.'s supplement.

`area` is a RoI's area on the full-size image, so `area / 4` is its area on the half-size one.
Thresholds are areas in pixels. Each loss is a mean over its eligible RoIs, and zero if there are none.
"""

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.func import functional_call

from ...errors import InputError


def _mean(values: Tensor) -> Tensor:
    return values.sum() / max(values.numel(), 1)


@MODELS.register_module()
class SRContentLoss(nn.Module):
    """Squared error between S½ and T¹. `lower` and `upper` are l_cont and u_cont."""

    def __init__(self, *, lower: float, upper: float, loss_weight: float = 5.0) -> None:
        super().__init__()
        if lower >= 4 * upper:
            raise InputError(f"SRContentLoss: no RoI has an area above lower={lower} and within 4 × upper={upper}")
        self.lower, self.upper, self.loss_weight = lower, upper, loss_weight

    def eligible(self, area: Tensor) -> Tensor:
        return (area > self.lower) & (area / 4 <= self.upper)  # (9)

    def forward(self, resolved: Tensor, target: Tensor) -> Tensor:
        """Both are (eligible RoIs, C, H, W)."""
        return self.loss_weight * _mean((resolved.float() - target.float()).square())  # (10)


@MODELS.register_module()
class SRAdversarialLoss(nn.Module):
    """The generator's and the discriminator's losses, for one backward pass. `threshold` is t_adv.

    Each reaches only its own network. The discriminator's is returned on every `interval`-th call.
    """

    calls: Tensor

    def __init__(self, *, threshold: float, loss_weight: float = 1.0, interval: int = 2) -> None:
        super().__init__()
        if interval < 1:
            raise InputError(f"SRAdversarialLoss: interval is {interval}; it must be 1 or more")
        self.threshold, self.loss_weight, self.interval = threshold, loss_weight, interval
        self.register_buffer("calls", torch.tensor(0))

    def real(self, area: Tensor) -> Tensor:
        return area > self.threshold  # (11)

    def fake(self, area: Tensor) -> Tensor:
        return area / 4 <= self.threshold  # (12)

    def forward(self, discriminator: nn.Module, resolved: Tensor, target: Tensor) -> dict[str, Tensor]:
        """`resolved` is S½ of the `fake` RoIs and `target` is T¹ of the `real` ones."""
        held = {name: weight.detach() for name, weight in discriminator.named_parameters()}
        logits = functional_call(discriminator, held, resolved).float()
        losses = {"loss_gen": -self.loss_weight * _mean(F.logsigmoid(logits))}  # (13)
        self.calls += 1
        if self.calls % self.interval == 0:
            logits = discriminator(torch.cat([target, resolved]).detach()).float()
            real, fake = logits.split([len(target), len(resolved)])
            losses["loss_dis"] = -_mean(F.logsigmoid(real)) - _mean(F.logsigmoid(-fake))  # (14)
        return losses
