"""`detect`, as `detections.py` describes it, for MMDetection's own heads, and the rule for finding any head's."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from mmdet.models import BBoxHead, GFLHead, RPNHead, StandardRoIHead
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.models.task_modules import AnchorGenerator, DeltaXYWHBBoxCoder, DistancePointBBoxCoder, MlvlPointGenerator
from torch import Tensor, nn

from .detections import Features, ScoredBoxes, Settings
from .layers import inherits
from .selection import as_rois, best, clip, decode, refined_boxes, suppress, where

Detect = Callable[..., ScoredBoxes]

# The methods through which mmdet's heads predict. `detect` stands in for them, so it would miss an override.
_PREDICTING = ("predict", "predict_by_feat", "_predict_by_feat_single", "_bbox_post_process", "predict_bbox")


def _has_usual_anchors(head: BaseDenseHead) -> bool:
    return inherits(getattr(head, "prior_generator", None), AnchorGenerator, "grid_priors", "single_level_grid_priors")


def _codes_deltas(head: nn.Module) -> bool:
    return inherits(getattr(head, "bbox_coder", None), DeltaXYWHBBoxCoder, "decode")


def _priors_at(generator: AnchorGenerator | MlvlPointGenerator, level: int, places: Tensor, width: int) -> Tensor:
    """Some of a level's anchors (N, 4) or points (N, 2). mmdet's `sparse_priors` fails on a GPU."""
    cells = places // generator.num_base_priors[level]
    stride_x, stride_y = generator.strides[level]
    x, y = cells % width * stride_x, cells // width * stride_y
    if isinstance(generator, MlvlPointGenerator):
        return torch.stack([x + generator.offset * stride_x, y + generator.offset * stride_y], dim=1)
    shapes = generator.base_anchors[level].to(places.device)
    return torch.stack([x, y, x, y], dim=1) + shapes[places % len(shapes)]


def _rows(level: Tensor, width: int) -> Tensor:
    """A (1, K · `width`, H, W) output as one row for each prior."""
    return level.permute(0, 2, 3, 1).reshape(-1, width)


def why_no_rpn_detect(head: RPNHead) -> str | None:
    if not (_has_usual_anchors(head) and head.use_sigmoid_cls and _codes_deltas(head)):
        return "has other anchors, scores or box coding than AnchorGenerator, a sigmoid and DeltaXYWHBBoxCoder"
    return None


def rpn_detect(
    head: RPNHead,
    logits: Sequence[Tensor],
    deltas: Sequence[Tensor],
    *,
    shape: Tensor,
    cfg: Settings,
    score_thr: float = -1.0,
) -> ScoredBoxes:
    """An RPN's proposals, from its (1, K, H, W) logits and (1, 4K, H, W) deltas on each level."""
    levels = []
    for level, (logit, delta) in enumerate(zip(logits, deltas, strict=True)):
        scores = logit.permute(0, 2, 3, 1).flatten().sigmoid()
        places = best(scores, cfg.get("nms_pre", -1), score_thr)
        anchors = _priors_at(head.prior_generator, level, places, logit.shape[3])
        levels.append((anchors, _rows(delta, 4)[places], scores[places], places * 0 + level))
    anchors, delta, scores, level_of = (torch.cat(part) for part in zip(*levels, strict=True))
    candidates = ScoredBoxes(decode(head.bbox_coder, anchors, delta, shape), scores, level_of * 0)
    # NMS takes quadratic time, so each level has its own call.
    each_level = {**cfg, "nms": {**cfg["nms"], "class_agnostic": True}}
    kept = ScoredBoxes.joined(
        [suppress(candidates.take(where(level_of == level)), each_level) for level in range(len(levels))]
    )
    return kept.take(best(kept.scores, cfg["max_per_img"]))


def _why_no_dense_detect(head: BaseDenseHead) -> str | None:
    on_points = inherits(getattr(head, "prior_generator", None), MlvlPointGenerator, "single_level_grid_priors")
    codes_distances = inherits(getattr(head, "bbox_coder", None), DistancePointBBoxCoder, "decode")
    on_anchors = _has_usual_anchors(head) and (codes_distances if isinstance(head, GFLHead) else _codes_deltas(head))
    if not (on_anchors or (on_points and codes_distances)):
        return "has other priors or box coding than anchors with deltas, or points with distances"
    if not getattr(head, "use_sigmoid_cls", False) or getattr(head.loss_cls, "custom_cls_channels", False):
        return "does not score each class with a sigmoid"
    return None


def _dense_boxes(head: BaseDenseHead, level: int, regression: Tensor, places: Tensor, shape: Tensor) -> Tensor:
    priors = _priors_at(head.prior_generator, level, places, regression.shape[3])
    if isinstance(head, GFLHead):  # a distribution over each distance, in strides from the anchor's centre
        shares = _rows(regression, 4 * (head.reg_max + 1)).reshape(-1, 4, head.reg_max + 1)[places].softmax(2)
        offsets = (shares * head.integral.project).sum(2) * head.prior_generator.strides[level][0]
        priors = (priors[:, :2] + priors[:, 2:]) / 2
    else:
        offsets = _rows(regression, 4)[places]
    if isinstance(head.bbox_coder, DeltaXYWHBBoxCoder):
        return decode(head.bbox_coder, priors, offsets, shape)
    boxes = torch.cat([priors - offsets[:, :2], priors + offsets[:, 2:]], dim=1)
    return clip(boxes, shape) if head.bbox_coder.clip_border else boxes


def _dense_detect(
    head: BaseDenseHead,
    logits: Sequence[Tensor],
    regressions: Sequence[Tensor],
    centredness: Sequence[Tensor] = (),
    *,
    shape: Tensor,
    cfg: Settings,
) -> ScoredBoxes:
    """The detections of a one-stage head such as RetinaNet's, FCOS's, ATSS's, GFL's or RTMDet's."""
    levels = []
    for level, (logit, regression) in enumerate(zip(logits, regressions, strict=True)):
        scores = logit.permute(0, 2, 3, 1).flatten().sigmoid()
        chosen = best(scores, cfg.get("nms_pre", -1), cfg.get("score_thr", 0))
        places, labels, scores = chosen // head.cls_out_channels, chosen % head.cls_out_channels, scores[chosen]
        if centredness:
            scores = scores * centredness[level].permute(0, 2, 3, 1).flatten()[places].sigmoid()
        levels.append(ScoredBoxes(_dense_boxes(head, level, regression, places, shape), scores, labels))
    return suppress(ScoredBoxes.joined(levels), cfg)


def why_no_roi_detect(head: StandardRoIHead) -> str | None:
    box_head = head.bbox_head
    usual = inherits(box_head, BBoxHead, "predict_by_feat", "_predict_by_feat_single")
    if not usual or box_head.custom_cls_channels or not box_head.with_reg:
        return f"has a {type(box_head).__name__} that predicts in a way of its own"
    if not _codes_deltas(box_head):
        return "has another box coder than DeltaXYWHBBoxCoder"
    return None


def detect_from_box_head(
    head: BBoxHead, outputs: dict[str, Tensor], proposals: ScoredBoxes, shape: Tensor, cfg: Settings
) -> ScoredBoxes:
    """The detections, from what a RoI head's `_bbox_forward` made of the proposals."""
    scores = outputs["cls_score"].softmax(1)[:, :-1]
    return suppress(refined_boxes(head, proposals.boxes, scores, outputs["bbox_pred"], shape, cfg["score_thr"]), cfg)


def _roi_detect(
    head: StandardRoIHead, features: Features, proposals: ScoredBoxes, shape: Tensor, cfg: Settings
) -> ScoredBoxes:
    outputs = head._bbox_forward(features.pyramid, as_rois(proposals.boxes))
    return detect_from_box_head(head.bbox_head, outputs, proposals, shape, cfg)


class _Adapter(NamedTuple):
    detect: Detect
    why_not: Callable[..., str | None] | None


_ADAPTERS = {
    RPNHead: _Adapter(rpn_detect, why_no_rpn_detect),
    GFLHead: _Adapter(_dense_detect, _why_no_dense_detect),
    BaseDenseHead: _Adapter(_dense_detect, _why_no_dense_detect),
    StandardRoIHead: _Adapter(_roi_detect, why_no_roi_detect),
}


class CannotDetect(Exception):
    """A part predicts in a way that no `detect` expresses. The message says how."""


def detect_of(head: nn.Module) -> Detect:
    """The head's own `detect`, or else that of the nearest base class which has one or an adapter.

    A class that defines `detect` may define `why_no_detect()` beside it, to name settings that it does not cover.
    """
    name = type(head).__name__
    for kind in type(head).__mro__:
        own = vars(kind)
        adapter = _Adapter(own["detect"], own.get("why_no_detect")) if "detect" in own else _ADAPTERS.get(kind)
        if adapter is not None:
            if reason := adapter.why_not and adapter.why_not(head):
                raise CannotDetect(f"its {name} {reason}")
            return partial(adapter.detect, head)
        if overridden := [method for method in _PREDICTING if method in own]:
            raise CannotDetect(f"its {name} has its own `{overridden[0]}` and no `detect` to match")
    raise CannotDetect(f"its {name} has no `detect`")
