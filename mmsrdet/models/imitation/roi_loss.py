"""Distilling a second stage: the teacher looks at the student's own RoIs, on its own view of the image.

Shapes: R RoIs. Pooled features are (R, C, P, P), and boxes (R, 4) in the student's pixels.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from mmdet.models.detectors import BaseDetector
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox_overlaps
from torch import Tensor, nn

from ...errors import InputError
from .distillation import DistillationInputs, DistillationLoss
from .levels import Pair
from .logit_loss import soft_target_loss
from .map_losses import pkd_loss


class _Predicted(NamedTuple):
    features: Tensor
    scores: Tensor  # (R, classes + 1) logits, with the background last
    boxes: Tensor


def _predicted(head: Any, routing: Any, scale: float = 1.0) -> _Predicted:
    """`routing` is of an image that was enlarged by `scale`."""
    places, features, scores, deltas = routing.joined("places", "features", "scores", "deltas")
    boxes = head.bbox_head.bbox_coder.decode(routing.rois[places, 1:], deltas.float())
    return _Predicted(features.float(), scores.float(), boxes / scale)


def box_loss(student: Tensor, teacher: Tensor, weights: Tensor) -> Tensor:
    """1 − GIoU, as a mean with (R,) `weights`."""
    errors = 1 - bbox_overlaps(student, teacher, mode="giou", is_aligned=True)
    return (errors * weights).sum() / weights.sum().clamp(min=1)


def has_routing(detector: BaseDetector) -> bool:
    """Whether it has an `SRRoIHead`, with one box for all classes and a softmax over them."""
    head: Any = getattr(detector, "roi_head", None)
    return hasattr(head, "route") and head.bbox_head.reg_class_agnostic and not head.bbox_head.loss_cls.use_sigmoid


@MODELS.register_module()
class RoIDistillationLoss(DistillationLoss):
    """Three losses on the RoIs that the student trains on, each with its weight. Both detectors have an `SRRoIHead`.

    Args:
        features: Pearson's loss between what the two box heads read. That is the generator's output for a small RoI.
        scores: the KL divergence of the class scores.
        boxes: the GIoU loss to the teacher's refined box, where the teacher sees an object.
    """

    reads_heads = True

    def __init__(self, *, features: float = 0.0, scores: float = 1.0, boxes: float = 2.0) -> None:
        super().__init__()
        self.weights = dict(features=features, scores=scores, boxes=boxes)
        if min(self.weights.values()) < 0 or not any(self.weights.values()):
            raise InputError("RoIDistillationLoss: features, scores and boxes must be 0 or more, and not all 0")

    def prepare(self, student: BaseDetector, teacher: BaseDetector, pairs: Sequence[Pair]) -> Sequence[nn.Module]:
        for role, detector in dict(student=student, teacher=teacher).items():
            if not has_routing(detector):
                raise InputError(
                    f"RoIDistillationLoss: the {role} needs an SRRoIHead, with softmax scores and one box for all "
                    "classes; use a loss on feature maps"
                )
        ours, theirs = student.roi_head, teacher.roi_head
        if ours.bbox_head.num_classes != theirs.bbox_head.num_classes:
            raise InputError(
                f"RoIDistillationLoss: the student has {ours.bbox_head.num_classes} classes, "
                f"but the teacher has {theirs.bbox_head.num_classes}"
            )
        if self.weights["features"]:
            self.adapter = nn.Conv2d(ours.bbox_roi_extractor.out_channels, theirs.bbox_roi_extractor.out_channels, 1)
        return [ours.training_tap]

    def _feature_loss(self, student: Tensor, teacher: Tensor) -> Tensor:
        adapted = self.adapter(student).float()
        if not len(adapted):
            return adapted.sum()
        return pkd_loss(adapted, F.interpolate(teacher, adapted.shape[2:], mode="bilinear"))

    def forward(self, inputs: DistillationInputs) -> dict[str, Tensor]:
        view, student, teacher = inputs.teacher_view, inputs.student.roi_head, inputs.teacher.roi_head
        assert view is not None
        routing = inputs.calls[student.training_tap].output
        ours = _predicted(student, routing)
        with torch.no_grad():
            rois = routing.rois[routing.joined("places")[0]]
            rois[:, 1:] *= view.scale
            theirs = _predicted(teacher, teacher.route(view.features, rois), view.scale)
        losses = dict(
            scores=soft_target_loss(ours.scores, theirs.scores, 1.0).sum() / max(len(rois), 1),
            boxes=box_loss(ours.boxes, theirs.boxes, 1 - theirs.scores.softmax(1)[:, -1]),
        )
        if self.weights["features"]:
            losses["features"] = self._feature_loss(ours.features, theirs.features)
        return {f"loss_roi_{name}": self.weights[name] * loss for name, loss in losses.items() if self.weights[name]}
