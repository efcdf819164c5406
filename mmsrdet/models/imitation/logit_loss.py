"""Distilling class scores (Hinton et al. 2015), on a two-stage student's RoIs or a one-stage student's anchors."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models import StandardRoIHead
from mmdet.models.detectors import BaseDetector
from mmdet.registry import MODELS
from torch import Tensor, nn

from ...errors import InputError
from ..layers import inherits
from .distillation import DistillationInputs, DistillationLoss, checked_temperature
from .levels import Pair
from .shuffledet_head import ShuffleDetHead


def soft_target_loss(student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
    """T² · KL(teacher ‖ student) over the last axis of the logits."""
    ours, theirs = (F.log_softmax(logits.float() / temperature, dim=-1) for logits in (student, teacher))
    return temperature**2 * F.kl_div(ours, theirs, log_target=True, reduction="none").sum(-1)


def _binary(logits: Tensor) -> Tensor:
    """Sigmoid logits as those of a two-way softmax."""
    return torch.stack([logits, torch.zeros_like(logits)], dim=-1)


def _head(detector: BaseDetector) -> Any:
    return detector.roi_head.bbox_head if hasattr(detector, "roi_head") else detector.bbox_head


def _layout(detector: BaseDetector) -> str:
    """What the logits mean. A teacher's and a student's can be compared if these are equal."""
    head = _head(detector)
    if hasattr(detector, "roi_head"):
        plain = isinstance(detector.roi_head, StandardRoIHead) and getattr(detector.roi_head, "generator", None) is None
        if plain and not head.loss_cls.use_sigmoid:
            return f"a softmax over {head.num_classes} classes for each RoI"
    elif hasattr(head, "prior_generator"):
        anchors = [level.tolist() for level in getattr(head.prior_generator, "base_anchors", ())] or "points"
        if isinstance(head, ShuffleDetHead):
            return f"a confidence and a softmax over {head.num_classes} classes at {anchors}"
        if getattr(head, "use_sigmoid_cls", False):
            return f"a sigmoid for {head.num_classes} classes at {anchors}"
    raise InputError(f"LogitDistillationLoss cannot read the scores of this {type(detector).__name__}")


@MODELS.register_module()
class LogitDistillationLoss(DistillationLoss):
    """A mean over RoIs, or a sum over anchors divided by the teacher's total score."""

    reads_heads = needs_same_image = True

    def __init__(self, *, temperature: float = 1.0, loss_weight: float = 1.0) -> None:
        super().__init__()
        self.temperature, self.loss_weight = checked_temperature(self, temperature), loss_weight

    def prepare(self, student: BaseDetector, teacher: BaseDetector, pairs: Sequence[Pair]) -> Sequence[nn.Module]:
        # The RoIs are read off the student's extractor, so the box head must get just those, in their order.
        if hasattr(student, "roi_head") and not inherits(student.roi_head, StandardRoIHead, "_bbox_forward"):
            raise InputError(
                f"LogitDistillationLoss cannot read the scores of a student's {type(student.roi_head).__name__}; "
                "use RoIDistillationLoss, or a loss on feature maps"
            )
        ours, theirs = _layout(student), _layout(teacher)
        if ours != theirs:
            raise InputError(f"LogitDistillationLoss: the student gives {ours}, but the teacher gives {theirs}")
        if hasattr(student, "roi_head"):
            return [_head(student), student.roi_head.bbox_roi_extractor]
        return [_head(student)]

    def _on_rois(self, inputs: DistillationInputs) -> Tensor:
        rois = inputs.calls[inputs.student.roi_head.bbox_roi_extractor].args[1]
        with torch.no_grad():
            theirs = inputs.teacher.roi_head._bbox_forward([one.float() for one in inputs.all_teacher_maps], rois)
        ours = inputs.calls[_head(inputs.student)].output[0]
        return soft_target_loss(ours, theirs["cls_score"], self.temperature).sum() / max(len(rois), 1)

    def _on_anchors(self, inputs: DistillationInputs) -> Tensor:
        head = _head(inputs.student)
        with torch.no_grad():
            taught = _head(inputs.teacher)(inputs.all_teacher_maps)

        def logits(output: int) -> list[Tensor]:
            """The student's and the teacher's, flat, by cell and then by channel."""
            ours = inputs.cut([inputs.calls[head].output[output][pair.student] for pair in inputs.pairs])
            theirs = inputs.cut([taught[output][pair.teacher] for pair in inputs.pairs])
            return [torch.cat([one.permute(0, 2, 3, 1).flatten() for one in side]).float() for side in (ours, theirs)]

        ours, theirs = logits(2 if isinstance(head, ShuffleDetHead) else 0)
        total = soft_target_loss(_binary(ours), _binary(theirs), self.temperature).sum()
        if isinstance(head, ShuffleDetHead):  # its classes mean something only where it is confident
            student, teacher = (side.view(-1, head.num_classes) for side in logits(0))
            total = total + (soft_target_loss(student, teacher, self.temperature) * theirs.sigmoid()).sum()
        return total / theirs.sigmoid().sum().clamp(min=1)

    def forward(self, inputs: DistillationInputs) -> dict[str, Tensor]:
        loss = self._on_rois(inputs) if hasattr(inputs.student, "roi_head") else self._on_anchors(inputs)
        return {"loss_logits": self.loss_weight * loss}
