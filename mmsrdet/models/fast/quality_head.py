"""A box head whose scores say how well a box fits."""

from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models import CrossEntropyLoss
from mmdet.models.roi_heads import Shared2FCBBoxHead
from mmdet.registry import MODELS
from torch import Tensor

from ...errors import InputError
from .overlaps import iou


@MODELS.register_module()
class QualityBBoxHead(Shared2FCBBoxHead):
    """Trains an object's score towards IoU^`power` of its refined box; the rest goes to the background.

    It predicts just as its parent does. `loss_bbox` is given decoded boxes, and is a mean over the objects' RoIs.
    `loss_cls` must be a softmax `CrossEntropyLoss`, and all classes share one box.
    """

    def __init__(self, *, power: float = 1.0, **head: Any) -> None:
        fixed = dict(reg_class_agnostic=True, reg_decoded_bbox=True, with_cls=True, with_reg=True)
        if wrong := [name for name in fixed if not head.get(name, True)]:
            raise InputError(f"QualityBBoxHead: {wrong[0]} must be True; set it so, or use Shared2FCBBoxHead")
        super().__init__(**head | fixed)
        loss = self.loss_cls
        if type(loss) is not CrossEntropyLoss or loss.use_sigmoid or loss.use_mask or loss.reduction != "mean":
            raise InputError(
                "QualityBBoxHead: loss_cls must be a CrossEntropyLoss with a softmax and a mean, as the head gives it "
                "soft targets; use Shared2FCBBoxHead for another loss"
            )
        if loss.class_weight is not None and len(loss.class_weight) != self.num_classes + 1:
            raise InputError("QualityBBoxHead: loss_cls.class_weight needs one for each class, then the background's")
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
        """For R RoIs: (R, classes + 1) logits, (R, 4) deltas, (R, 5) RoIs, then the targets of `get_targets`."""
        objects = (labels < self.num_classes).nonzero()[:, 0]
        boxes, truth = self.bbox_coder.decode(rois[objects, 1:], deltas[objects]), truth[objects]
        quality = torch.zeros_like(weights)
        quality[objects] = iou(boxes.detach(), truth) ** self.power
        logs = F.log_softmax(scores, dim=1)
        if self.loss_cls.class_weight is not None:
            logs = logs * logs.new_tensor(self.loss_cls.class_weight)
        likelihood = quality * logs.gather(1, labels[:, None])[:, 0] + (1 - quality) * logs[:, -1]
        return {
            "loss_cls": -self.loss_cls.loss_weight * (weights * likelihood).sum() / max(len(rois), 1),
            "loss_bbox": self.loss_bbox(boxes, truth) if len(objects) else deltas.sum() * 0,
        }
