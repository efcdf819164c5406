"""Assigning anchors and proposals to objects."""

from typing import Any

from mmdet.models.task_modules import AssignResult, MaxIoUAssigner
from mmdet.registry import TASK_UTILS
from mmdet.structures.bbox import bbox_overlaps, get_box_tensor
from mmengine.structures import InstanceData
from torch import Tensor


def in_regions(boxes: Tensor, regions: InstanceData | None, share: float = 0.5) -> Tensor:
    """Which boxes have more than `share` of their area inside one of the ignored regions."""
    if regions is None or not len(regions):
        return boxes.new_zeros(len(boxes)).bool()
    return bbox_overlaps(boxes, get_box_tensor(regions.bboxes), mode="iof").amax(1) > share


@TASK_UTILS.register_module()
class RegionAwareAssigner(MaxIoUAssigner):
    """`MaxIoUAssigner` for which crowd, difficult and DontCare regions are never background.

    mmdet's own `ignore_iof_thr` has no effect on an image whose only labels are such regions, and it
    also takes away the positives of a labelled object inside one.
    """

    def assign(
        self,
        pred_instances: InstanceData,
        gt_instances: InstanceData,
        gt_instances_ignore: InstanceData | None = None,
        **kwargs: Any,
    ) -> AssignResult:
        result = super().assign(pred_instances, gt_instances)
        inside = in_regions(get_box_tensor(pred_instances.priors), gt_instances_ignore)
        result.gt_inds[inside & (result.gt_inds == 0)] = -1
        return result
