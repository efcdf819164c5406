"""From one image's scores and deltas to its boxes, as MMDetection chooses them, in steps that ONNX can hold.

No step branches on a tensor's size or values. Boxes are (x1, y1, x2, y2), and `shape` is the tensor (height, width).
R is the number of RoIs and C the number of classes.
"""

import torch
import torchvision
from mmcv.ops import batched_nms
from mmdet.models import BBoxHead
from mmdet.models.task_modules import DeltaXYWHBBoxCoder
from mmdet.models.task_modules.coders.delta_xywh_bbox_coder import delta2bbox
from torch import Tensor

from .detections import ScoredBoxes, Settings

_PLAIN_NMS_OPTIONS = {"type", "iou_threshold", "class_agnostic", "split_thr"}


def where(mask: Tensor) -> Tensor:
    """The places at which a one-dimensional mask is true."""
    return mask.nonzero()[:, 0]


def places_in(rows: Tensor) -> Tensor:
    """0, 1, 2 and so on, one for each row."""
    return torch.arange(rows.shape[0], device=rows.device)


def _capped(rows: Tensor, cap: int | Tensor) -> Tensor:
    """How many of `rows` a cap lets through. A number under 1 is no cap."""
    available = torch._shape_as_tensor(rows)[0]
    if isinstance(cap, Tensor):
        return torch.minimum(available, cap)
    return available.clamp(max=cap) if cap > 0 else available


def best(scores: Tensor, count: int | Tensor, above: float = -1.0) -> Tensor:
    """The places of the `count` highest scores over `above`, highest first. A `count` under 1 is no limit."""
    places = where(scores > above) if above >= 0 else places_in(scores)
    return places[scores[places].topk(_capped(places, count))[1]]  # type: ignore[arg-type]


def clip(boxes: Tensor, shape: Tensor) -> Tensor:
    return torch.minimum(boxes.clamp(min=0), shape[[1, 0, 1, 0]].to(boxes))


def decode(coder: DeltaXYWHBBoxCoder, priors: Tensor, deltas: Tensor, shape: Tensor) -> Tensor:
    """`coder.decode`, whose own path for ONNX is broken."""
    # The spare row keeps mmdet's reshapes defined when there are no boxes.
    priors, deltas = (torch.cat([one, one.new_zeros(1, 4)]) for one in (priors, deltas))
    options = dict(add_ctr_clamp=coder.add_ctr_clamp, ctr_clamp=coder.ctr_clamp)
    boxes = delta2bbox(priors, deltas, coder.means, coder.stds, **options)[:-1]
    return clip(boxes, shape) if coder.clip_border else boxes


def is_plain_nms(cfg: Settings) -> bool:
    """Whether the NMS in these settings is the kind that ONNX has."""
    nms = cfg.get("nms")
    return nms is not None and nms.get("type", "nms") == "nms" and set(nms) <= _PLAIN_NMS_OPTIONS


def class_offsets(boxes: Tensor, labels: Tensor) -> Tensor:
    """(N, 1) shifts that take each class's boxes clear of every other's."""
    extent = torch.cat([boxes.flatten(), boxes.new_zeros(1)]).max() + 1
    return labels[:, None] * extent


def suppress(candidates: ScoredBoxes, cfg: Settings) -> ScoredBoxes:
    """What survives `min_bbox_size`, `nms` within each class and `max_per_img`, best first."""
    if (least := cfg.get("min_bbox_size", -1)) >= 0:
        sides = candidates.boxes[:, 2:] - candidates.boxes[:, :2]
        candidates = candidates.take(where((sides[:, 0] > least) & (sides[:, 1] > least)))
    boxes, scores, labels = candidates.boxes.float(), candidates.scores.float(), candidates.labels
    cap = cfg.get("max_per_img", -1)
    if is_plain_nms(cfg):
        if not cfg["nms"].get("class_agnostic"):
            boxes = boxes + class_offsets(boxes, labels)
        kept = torchvision.ops.nms(boxes, scores, cfg["nms"]["iou_threshold"])
        return candidates.take(kept[: _capped(kept, cap)])
    if not len(boxes):
        return candidates
    rows, kept = batched_nms(boxes, scores, labels, cfg.get("nms"))  # soft-NMS lowers the scores
    return ScoredBoxes(rows[:, :4], rows[:, 4], labels[kept]).take(best(rows[:, 4], cap))


def as_rois(boxes: Tensor) -> Tensor:
    """One image's boxes as (R, 5) RoIs of image 0."""
    return torch.cat([boxes[:, :1] * 0, boxes], dim=1)


def refined_boxes(
    head: BBoxHead, proposals: Tensor, scores: Tensor, deltas: Tensor, shape: Tensor, score_thr: float
) -> ScoredBoxes:
    """A box for each of the (R, C) `scores` over `score_thr`. `deltas` are the box head's, (R, 4) or (R, 4C)."""
    scores = scores.flatten()
    places = where(scores > score_thr)
    rows, labels = places // head.num_classes, places % head.num_classes
    deltas = deltas[rows] if head.reg_class_agnostic else deltas.reshape(-1, 4)[places]
    return ScoredBoxes(decode(head.bbox_coder, proposals[rows], deltas, shape), scores[places], labels)
