"""A box head whose scores say how well a box fits, which is most of what ranks small objects."""

from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models.roi_heads import Shared2FCBBoxHead
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox_overlaps
from torch import Tensor


@MODELS.register_module()
class QualityBBoxHead(Shared2FCBBoxHead):
    """Trains an object's score towards IoU^`power` of its refined box; the rest goes to the background.

    It predicts just as its parent does. `loss_bbox` is given decoded boxes, and is a mean over the objects' RoIs.
    """

    def __init__(self, *, power: float = 1.0, **head: Any) -> None:
        super().__init__(**head | dict(reg_class_agnostic=True, reg_decoded_bbox=True))
        self.power = power

    def loss(
        self,
        scores: Tensor,
        deltas: Tensor,
        rois: Tensor,
        labels: Tensor,
        weights: Tensor,
        truth: Tensor,
        *_: Any,
        **__: Any,
    ) -> dict[str, Tensor]:
        objects = (labels < self.num_classes).nonzero()[:, 0]
        boxes, truth = self.bbox_coder.decode(rois[objects, 1:], deltas[objects]), truth[objects]
        quality = torch.zeros_like(weights)
        quality[objects] = bbox_overlaps(boxes.detach(), truth, is_aligned=True) ** self.power
        logs = F.log_softmax(scores, dim=1)
        likelihood = quality * logs.gather(1, labels[:, None])[:, 0] + (1 - quality) * logs[:, -1]
        return {
            "loss_cls": -self.loss_cls.loss_weight * (weights * likelihood).sum() / max(len(rois), 1),
            "loss_bbox": self.loss_bbox(boxes, truth) if len(objects) else deltas.sum() * 0,
        }
