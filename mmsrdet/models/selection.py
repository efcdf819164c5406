"""From one image's scores and deltas to its boxes, as MMDetection chooses them, in steps that ONNX can hold.

No step branches on a tensor's size or values. Boxes are (x1, y1, x2, y2), and `shape` is the tensor (height, width).
"""

from collections.abc import Sequence
from typing import Any

import torch
import torchvision
from mmdet.models.task_modules.coders.delta_xywh_bbox_coder import delta2bbox
from mmengine.structures import InstanceData
from torch import Tensor


def where(mask: Tensor) -> Tensor:
    return mask.nonzero()[:, 0]


def best(scores: Tensor, count: int, above: float = -1.0) -> Tensor:
    """The places of the `count` highest scores over `above`, highest first. A `count` under 1 is no limit."""
    places = where(scores > above) if above >= 0 else torch.arange(scores.shape[0], device=scores.device)
    available = torch._shape_as_tensor(places)[0]
    return places[scores[places].topk(available.clamp(max=count) if count > 0 else available)[1]]  # type: ignore[arg-type]


def decode(coder: Any, priors: Tensor, deltas: Tensor, shape: Tensor) -> Tensor:
    """`DeltaXYWHBBoxCoder.decode`, whose own path for ONNX is broken."""
    # The spare row keeps mmdet's reshapes defined when there are no boxes.
    priors, deltas = (torch.cat([one, one.new_zeros(1, 4)]) for one in (priors, deltas))
    options = dict(add_ctr_clamp=coder.add_ctr_clamp, ctr_clamp=coder.ctr_clamp)
    boxes = delta2bbox(priors, deltas, coder.means, coder.stds, **options)[:-1]
    return torch.minimum(boxes.clamp(min=0), shape[[1, 0, 1, 0]].to(boxes)) if coder.clip_border else boxes


def _nms(boxes: Tensor, scores: Tensor, cfg: dict) -> Tensor:
    kept = torchvision.ops.nms(boxes.float(), scores.float(), cfg["nms"]["iou_threshold"])
    return kept[: cfg["max_per_img"]] if cfg["max_per_img"] > 0 else kept


def _large_enough(boxes: Tensor, cfg: dict) -> Tensor:
    sides, least = boxes[:, 2:] - boxes[:, :2], cfg.get("min_bbox_size", -1)
    return (sides[:, 0] > least) & (sides[:, 1] > least)


def suppress(boxes: Tensor, scores: Tensor, labels: Tensor, cfg: dict) -> Tensor:
    """The places that survive `min_bbox_size`, `nms` within each class and `max_per_img`, best first."""
    places = where(_large_enough(boxes, cfg))
    apart = boxes[places].float()
    if not cfg["nms"].get("class_agnostic"):
        apart = apart + labels[places, None] * (torch.cat([apart.flatten(), apart.new_zeros(1)]).max() + 1)
    return places[_nms(apart, scores[places], cfg)]


def _anchors_at(generator: Any, level: int, places: Tensor, width: int) -> Tensor:
    """Some of a level's anchors. mmdet's `sparse_priors` indexes a CPU tensor, which fails on a GPU."""
    shapes = generator.base_anchors[level].to(places.device)
    cells = places // len(shapes)
    x, y = cells % width * generator.strides[level][0], cells // width * generator.strides[level][1]
    return torch.stack([x, y, x, y], dim=1) + shapes[places % len(shapes)]


def propose(
    head: Any, logits: Sequence[Tensor], deltas: Sequence[Tensor], shape: Tensor, cfg: dict
) -> tuple[Tensor, Tensor]:
    """An RPN's boxes and scores, from its (K, H, W) logits and (4K, H, W) deltas on each level."""
    levels = []
    for level, (logit, delta) in enumerate(zip(logits, deltas, strict=True)):
        scores = logit.permute(1, 2, 0).flatten().sigmoid()
        places = best(scores, cfg.get("nms_pre", -1), cfg.get("score_thr", -1.0))
        anchors = _anchors_at(head.prior_generator, level, places, logit.shape[2])
        levels.append((anchors, delta.permute(1, 2, 0).reshape(-1, 4)[places], scores[places], places * 0 + level))
    anchors, delta, scores, groups = (torch.cat(part) for part in zip(*levels, strict=True))
    boxes = decode(head.bbox_coder, anchors, delta, shape)
    # NMS is quadratic, so each level has its own call.
    usable = _large_enough(boxes, cfg)
    each = [where(usable & (groups == level)) for level in range(len(levels))]
    kept = torch.cat([own[_nms(boxes[own], scores[own], cfg)] for own in each])
    kept = kept[best(scores[kept], cfg["max_per_img"])]
    return boxes[kept], scores[kept]


def vote(boxes: Tensor, scores: Tensor, labels: Tensor, kept: Tensor, least_iou: float) -> Tensor:
    """Each kept box as the mean of itself and those of its class that overlap it, weighted by score²."""
    near = (torchvision.ops.box_iou(boxes[kept], boxes) > least_iou) & (labels[kept, None] == labels)
    weights = (near | (kept[:, None] == torch.arange(scores.shape[0], device=kept.device))) * scores**2
    with torch.autocast(boxes.device.type, enabled=False):
        return weights @ boxes / weights.sum(1, keepdim=True)


def second_stage(
    roi_head: Any,
    maps: Sequence[Tensor],
    proposals: Tensor,
    proposal_scores: Tensor,
    shape: Tensor,
    cfg: dict,
    *,
    proposal_weight: float = 0.0,
    vote_iou: float | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """A RoI head's boxes, scores and labels. The options are `VotingRoIHead`'s."""
    head, out = roi_head.bbox_head, roi_head._bbox_forward(maps, torch.cat([proposals[:, :1] * 0, proposals], dim=1))
    scores = out["cls_score"].softmax(1)[:, :-1]
    if proposal_weight:
        scores = scores ** (1 - proposal_weight) * proposal_scores[:, None] ** proposal_weight
    places = where(scores.flatten() > cfg["score_thr"])
    rows, labels, scores = places // head.num_classes, places % head.num_classes, scores.flatten()[places]
    deltas = out["bbox_pred"][rows] if head.reg_class_agnostic else out["bbox_pred"].reshape(-1, 4)[places]
    boxes = decode(head.bbox_coder, proposals[rows], deltas, shape)
    kept = suppress(boxes, scores, labels, cfg)
    return boxes[kept] if vote_iou is None else vote(boxes, scores, labels, kept, vote_iou), scores[kept], labels[kept]


def as_instances(found: tuple[Tensor, Tensor, Tensor], scale_factor: Sequence[float] | None) -> InstanceData:
    """mmdet's form, with the boxes divided by `scale_factor` (x, y) if it is given."""
    boxes, scores, labels = found
    return InstanceData(bboxes=boxes / boxes.new_tensor(scale_factor or (1, 1)).repeat(2), scores=scores, labels=labels)
