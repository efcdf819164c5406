"""Fine-grained feature imitation (Wang et al., CVPR 2019)."""

from collections.abc import Sequence
from typing import Literal

import torch
from mmdet.models.detectors import BaseDetector
from mmdet.registry import MODELS
from torch import Tensor, nn

from ...errors import InputError
from .distillation import DistillationInputs, DistillationLoss
from .levels import Pair
from .masks import box_mask, fine_grained_mask


class _Standardiser(nn.Module):
    """Brings each channel to mean 0 and variance 1, by the statistics of all the cells seen so far."""

    seen: Tensor
    moments: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("seen", torch.tensor(0))
        self.register_buffer("moments", torch.zeros(2, channels))

    def forward(self, cells: Tensor) -> Tensor:
        self.seen += len(cells)
        sums = torch.stack([cells.sum(0), cells.square().sum(0)])
        self.moments += (sums - len(cells) * self.moments) / self.seen.clamp(min=1)
        mean, square = self.moments
        variance = (square - mean**2).clamp(min=0)
        # The floor keeps a channel that is nearly always zero from being blown up.
        spread = (variance + 0.01 * variance.mean()).sqrt().clamp(min=1e-12)
        return (cells - mean) / spread


@MODELS.register_module()
class FeatureImitationLoss(DistillationLoss):
    """Squared error between the adapted student and the teacher, on the marked cells of all levels.

    Args:
        mask: "fine_grained" (with `psi` and `per_level`), "box" (ground-truth boxes) or "whole".
        normalize: standardise the teacher's channels and average over them, so that the loss starts near
            `loss_weight` for any teacher. False is the paper's form: the sum over channels, halved.
        start_step: the steps to train without this loss.
    """

    steps: Tensor

    def __init__(
        self,
        *,
        mask: Literal["fine_grained", "box", "whole"] = "fine_grained",
        psi: float = 0.5,
        per_level: bool = False,
        normalize: bool = True,
        loss_weight: float = 2.0,
        start_step: int = 0,
    ) -> None:
        super().__init__()
        if mask not in ("fine_grained", "box", "whole"):
            raise InputError(f"FeatureImitationLoss: mask is {mask!r}; choose 'fine_grained', 'box' or 'whole'")
        if not 0 <= psi < 1:
            raise InputError(f"FeatureImitationLoss: psi is {psi}; it must be at least 0 and below 1")
        if mask != "fine_grained" and (psi != 0.5 or per_level):
            raise InputError(f"FeatureImitationLoss: psi and per_level shape the 'fine_grained' mask, not {mask!r}")
        self.mask, self.psi, self.per_level, self.normalize = mask, psi, per_level, normalize
        self.loss_weight, self.start_step = loss_weight, start_step
        self.register_buffer("steps", torch.tensor(0))

    def prepare(self, student: BaseDetector, teacher: BaseDetector, pairs: Sequence[Pair]) -> Sequence[nn.Module]:
        self.scalers = nn.ModuleList(
            _Standardiser(p.teacher_channels) if self.normalize else nn.Identity() for p in pairs
        )
        return ()

    def masks(self, inputs: DistillationInputs) -> list[Tensor]:
        """(N, H, W) for each paired level."""
        if self.mask == "whole":
            return [torch.ones_like(one[:, 0], dtype=torch.bool) for one in inputs.teacher_maps]
        if self.mask == "box":
            levels = list(zip(inputs.sizes, inputs.pairs, strict=True))
            each = [[box_mask(size, pair.stride, boxes) for size, pair in levels] for boxes in inputs.boxes]
        else:
            each = [fine_grained_mask(inputs.anchors, b, self.psi, per_level=self.per_level) for b in inputs.boxes]
        return [torch.stack(level) for level in zip(*each, strict=True)]

    def forward(self, inputs: DistillationInputs) -> dict[str, Tensor]:
        masks = self.masks(inputs)
        errors = []
        for mask, adapter, scaler, student, teacher in zip(
            masks, inputs.adapters, self.scalers, inputs.student_maps, inputs.teacher_maps, strict=True
        ):
            error = (adapter.at(student, mask).float() - scaler(teacher.permute(0, 2, 3, 1)[mask].float())).square()
            errors.append(error.mean(1) if self.normalize else error.sum(1) / 2)
        cells = torch.cat(errors)
        self.steps += 1
        weight = self.loss_weight * (self.steps > self.start_step)
        coverage = cells.new_tensor(len(cells) / sum(mask.numel() for mask in masks))
        return {"loss_imitation": weight * cells.sum() / max(len(cells), 1), "mask_coverage": coverage}
