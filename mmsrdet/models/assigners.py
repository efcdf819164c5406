"""Assigning anchors and proposals to objects."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from mmdet.models.task_modules import AssignResult, BaseAssigner, MaxIoUAssigner
from mmdet.registry import TASK_UTILS
from mmdet.structures.bbox import bbox_overlaps, get_box_tensor
from mmengine.structures import InstanceData
from torch import Tensor

from ..errors import InputError

_PAIRS_AT_ONCE = 1 << 20


def in_chunks(boxes: Tensor, others: int) -> tuple[Tensor, ...]:
    """`boxes`, a few at a time, to compare each with so many others. All pairs at once take about 40 bytes each."""
    return boxes.split(max(_PAIRS_AT_ONCE // max(others, 1), 1))


def _overlaps_in_chunks(overlaps: Callable[..., Tensor], boxes: Tensor, anchors: Tensor, **options: Any) -> Tensor:
    boxes, anchors = get_box_tensor(boxes), get_box_tensor(anchors)
    result = boxes.new_empty(len(boxes), len(anchors))
    for chunk, rows in zip(in_chunks(boxes, len(anchors)), in_chunks(result, len(anchors)), strict=True):
        rows.copy_(overlaps(chunk, anchors, **options))
    return result


def in_regions(boxes: Tensor, regions: InstanceData | None, share: float = 0.5) -> Tensor:
    """Which boxes have more than `share` of their area inside one of the ignored regions."""
    if regions is None or not len(regions):
        return boxes.new_zeros(len(boxes)).bool()
    return _overlaps_in_chunks(bbox_overlaps, boxes, regions.bboxes, mode="iof").amax(1) > share


@TASK_UTILS.register_module()
class RegionAwareAssigner(MaxIoUAssigner):
    """`MaxIoUAssigner` for which crowd, difficult and DontCare regions are never background.

    mmdet's own `ignore_iof_thr` has no effect on an image whose only labels are such regions, and it
    also takes away the positives of a labelled object inside one. Here it is the share of a box that must lie in a
    region, and 0.5 if it is not above 0.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not self.ignore_wrt_candidates:
            raise InputError("RegionAwareAssigner: ignore_wrt_candidates must be True; or use MaxIoUAssigner")
        self.iou_calculator: Callable[..., Tensor] = partial(_overlaps_in_chunks, self.iou_calculator)

    def assign(
        self,
        pred_instances: InstanceData,
        gt_instances: InstanceData,
        gt_instances_ignore: InstanceData | None = None,
        **kwargs: Any,
    ) -> AssignResult:
        result = super().assign(pred_instances, gt_instances)
        share = self.ignore_iof_thr if self.ignore_iof_thr > 0 else 0.5
        inside = in_regions(get_box_tensor(pred_instances.priors), gt_instances_ignore, share)
        result.gt_inds[inside & (result.gt_inds == 0)] = -1
        return result


def gaussian_distance(first: Tensor, second: Tensor) -> Tensor:
    """(F, S) Wasserstein distances between boxes read as Gaussians, as in NWD (Wang et al. 2021)."""

    def point(boxes: Tensor) -> Tensor:
        return torch.cat([boxes[:, :2] + boxes[:, 2:], boxes[:, 2:] - boxes[:, :2]], dim=1) / 2

    return torch.cdist(point(first), point(second), compute_mode="donot_use_mm_for_euclid_dist")


@TASK_UTILS.register_module()
class NearestAnchorAssigner(BaseAssigner):
    """Gives each object its `count` nearest anchors, so that a tiny one has as many as a large one.

    An anchor that two objects want goes to the one that ranks it higher, and then to the nearer.
    """

    def __init__(self, count: int = 4) -> None:
        if count < 1:
            raise InputError(f"NearestAnchorAssigner: count is {count}; it must be 1 or more")
        self.count = count

    def assign(
        self,
        pred_instances: InstanceData,
        gt_instances: InstanceData,
        gt_instances_ignore: InstanceData | None = None,
        **kwargs: Any,
    ) -> AssignResult:
        anchors, boxes = get_box_tensor(pred_instances.priors), get_box_tensor(gt_instances.bboxes)
        owners = -in_regions(anchors, gt_instances_ignore).long()
        labels = torch.full_like(owners, -1)
        if len(boxes) and len(anchors):
            count = min(self.count, len(anchors))
            nearest = [
                gaussian_distance(chunk, anchors).topk(count, largest=False) for chunk in in_chunks(boxes, len(anchors))
            ]
            distance, wanted = (torch.cat(part) for part in zip(*nearest, strict=True))  # (objects, count)
            # A claim is the anchor's rank for the object, with the distance as a fraction to break ties.
            claim = torch.arange(count, device=wanted.device) + distance / (distance.max() + 1)
            order = claim.flatten().argsort(stable=True)
            taken, slot = wanted.flatten()[order].unique(return_inverse=True)
            places = torch.arange(len(order), device=order.device)
            first = torch.zeros_like(taken).scatter_reduce(0, slot, places, "amin", include_self=False)
            winners = order[first] // count
            owners[taken], labels[taken] = winners + 1, gt_instances.labels[winners]
        return AssignResult(len(boxes), owners, None, labels)
