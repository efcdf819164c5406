"""Choosing the RoIs to train on."""

from typing import Any

import torch
from mmdet.models.task_modules import AssignResult, RandomSampler, SamplingResult
from mmdet.registry import TASK_UTILS
from mmdet.structures.bbox import bbox_overlaps, get_box_tensor
from mmengine.structures import InstanceData
from torch import Tensor


def jittered(boxes: Tensor, spread: float) -> Tensor:
    """With each side moved by a normal draw, whose deviation is `spread` of the box's width or height."""
    return boxes + torch.randn_like(boxes) * spread * (boxes[..., 2:] - boxes[..., :2]).tile(2)


@TASK_UTILS.register_module()
class JitterSampler(RandomSampler):
    """Adds `copies` of each object to the proposals, with every side moved by about `spread` of the box's size.

    A small object has few proposals, and these give the box head more to learn from in each step. A copy whose
    IoU with its object is under `min_iou` is dropped.
    """

    def __init__(self, *, copies: int = 8, spread: float = 0.12, min_iou: float = 0.5, **sampler: Any) -> None:
        super().__init__(**sampler)
        self.copies, self.spread, self.min_iou = copies, spread, min_iou

    def sample(
        self, assign_result: AssignResult, pred_instances: InstanceData, gt_instances: InstanceData, **kwargs: Any
    ) -> SamplingResult:
        boxes = get_box_tensor(gt_instances.bboxes)
        owners = torch.arange(len(boxes), device=boxes.device).repeat(self.copies)
        boxes = boxes[owners]
        moved = jittered(boxes, self.spread)
        overlaps = bbox_overlaps(moved, boxes, is_aligned=True)
        kept = overlaps >= self.min_iou
        joined = AssignResult(
            assign_result.num_gts,
            torch.cat([assign_result.gt_inds, owners[kept] + 1]),
            torch.cat([assign_result.max_overlaps, overlaps[kept]]),
            torch.cat([assign_result.labels, gt_instances.labels[owners[kept]]]),
        )
        priors = InstanceData(priors=torch.cat([pred_instances.priors, moved[kept]]))
        return super().sample(joined, priors, gt_instances, **kwargs)
