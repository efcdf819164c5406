"""Fine-grained feature imitation (Wang et al., CVPR 2019)."""

from collections.abc import Sequence
from itertools import starmap
from typing import Literal, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from mmdet.models.detectors import BaseDetector
from mmdet.registry import MODELS
from torch import Tensor, nn

from ...errors import InputError
from .adapter import Adapter
from .distillation import DistillationInputs, WeightedLoss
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

    def forward(self, cells: Tensor, marked: Tensor) -> Tensor:
        """Of the (cells, C) values, those count whose place in `marked` is 1 rather than 0."""
        count = marked.sum()
        self.seen += count.long()
        with torch.autocast(cells.device.type, enabled=False):
            sums = torch.stack([marked @ cells, marked @ cells.square()])
        self.moments += (sums - count * self.moments) / self.seen.clamp(min=1)
        mean, square = self.moments
        variance = (square - mean**2).clamp(min=0)
        # The floor keeps a channel that is nearly always zero from being blown up.
        spread = (variance + 0.01 * variance.mean()).sqrt().clamp(min=1e-12)
        return torch.addcmul(-mean / spread, cells, 1 / spread)


class _Cells(NamedTuple):
    """One level's cells as rows."""

    student: Tensor  # (cells, C), adapted
    teacher: Tensor  # (cells, C)
    marked: Tensor  # (cells,) 1 under the mask, and 0 elsewhere


def _cells_of(adapter: Adapter, student: Tensor, teacher: Tensor, mask: Tensor) -> _Cells:
    """A CPU leaves out the unmarked cells if they are most. A GPU would lose more by waiting for their count."""
    if mask.is_cpu and 4 * np.count_nonzero(mask.numpy()) <= mask.numel():
        ours, theirs = adapter.at(student, mask), teacher.permute(0, 2, 3, 1)[mask]
        return _Cells(ours.float(), theirs.float(), torch.ones(len(ours)))
    ours, theirs = (one.permute(0, 2, 3, 1).flatten(0, 2) for one in (adapter(student), teacher))
    return _Cells(ours.float(), theirs.float(), mask.flatten().float())


@MODELS.register_module()
class FeatureImitationLoss(WeightedLoss):
    """Squared error between the adapted student and the teacher, on the marked cells of all levels.

    Args:
        mask: "fine_grained" (with `psi` and `per_level`), "box" (ground-truth boxes) or "whole".
        normalize: standardise the teacher's channels and average over them, so that the loss starts near
            `loss_weight` for any teacher. False is the paper's form: the sum over channels, halved.
        loss_weight: a fixed weight. Without one the loss is balanced: at each step its gradient at the student's
            maps is made `balance` (0.3) times as large as that of the student's own losses.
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
        loss_weight: float | None = None,
        balance: float | None = None,
        start_step: int = 0,
    ) -> None:
        super().__init__(loss_weight, balance)
        if mask not in ("fine_grained", "box", "whole"):
            raise InputError(f"FeatureImitationLoss: mask is {mask!r}; choose 'fine_grained', 'box' or 'whole'")
        if not 0 <= psi < 1:
            raise InputError(f"FeatureImitationLoss: psi is {psi}; it must be at least 0 and below 1")
        if mask != "fine_grained" and (psi != 0.5 or per_level):
            raise InputError(f"FeatureImitationLoss: psi and per_level shape the 'fine_grained' mask, not {mask!r}")
        self.mask, self.psi, self.per_level, self.normalize = mask, psi, per_level, normalize
        self.start_step = start_step
        self.register_buffer("steps", torch.tensor(0))

    def prepare(self, student: BaseDetector, teacher: BaseDetector, pairs: Sequence[Pair]) -> Sequence[nn.Module]:
        self.scalers = nn.ModuleList(_Standardiser(pair.teacher_channels) for pair in pairs if self.normalize)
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
        sums, counts = [], []
        levels = zip(inputs.adapters, inputs.student_maps, inputs.teacher_maps, masks, strict=True)
        for level, (student, teacher, marked) in enumerate(starmap(_cells_of, levels)):
            target = self.scalers[level](teacher, marked) if self.normalize else teacher
            errors = F.mse_loss(student, target, reduction="none").sum(1)
            sums.append((errors * marked).sum() / (teacher.shape[1] if self.normalize or self.balance else 2))
            counts.append(marked.sum())
        total, count = torch.stack(sums).sum(), torch.stack(counts).sum()
        self.steps += 1
        weight = self.loss_weight * (self.steps > self.start_step)
        coverage = count / sum(mask.numel() for mask in masks)
        return {"loss_imitation": weight * total / count.clamp(min=1), "mask_coverage": coverage}
