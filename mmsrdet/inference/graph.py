"""A detector as one function of tensors, from pixels to boxes. PyTorch runs it, and ONNX export traces it.

It calls the detector's own layers, and `models/selection.py` for what lies between them.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models import BBoxHead, DetDataPreprocessor, RPNHead, SingleRoIExtractor, StandardRoIHead
from mmdet.models.detectors import SingleStageDetector, TwoStageDetector
from mmdet.models.task_modules import AnchorGenerator, DeltaXYWHBBoxCoder
from torch import Tensor, nn

from ..models import ShuffleDetHead, SparseRPNHead, SRFasterRCNN, SRRoIHead, VotingRoIHead
from ..models.pooling import pool_levels
from ..models.selection import propose, second_stage

_NO_EFFECT = ("LoadImageFromFile", "LoadAnnotations", "PackDetInputs")


def steps_of(pipeline: Sequence[dict]) -> list[dict]:
    """The steps of a test pipeline that change the pixels."""
    return [step for step in pipeline if step["type"] not in _NO_EFFECT]


def _two_stage_faults(detector: Any) -> dict[str, bool]:
    rpn, roi_head = getattr(detector, "rpn_head", None), detector.roi_head
    if type(rpn) not in (RPNHead, SparseRPNHead) or type(roi_head) not in (StandardRoIHead, SRRoIHead, VotingRoIHead):
        return {f"its heads are {type(rpn).__name__} and {type(roi_head).__name__}": True}
    assert rpn is not None
    head, settings = roi_head.bbox_head, detector.test_cfg
    return {
        "its RPN has other anchors or scores than the usual": type(rpn.prior_generator) is not AnchorGenerator
        or not rpn.use_sigmoid_cls,
        "it codes boxes in another way": any(type(one.bbox_coder) is not DeltaXYWHBBoxCoder for one in (rpn, head)),
        "it pools RoIs in another way": not isinstance(roi_head.bbox_roi_extractor, SingleRoIExtractor),
        "its box head predicts in another way": type(head)._predict_by_feat_single
        is not BBoxHead._predict_by_feat_single
        or head.custom_cls_channels
        or not head.with_reg,
        "it uses another kind of NMS": any(
            settings[part]["nms"].get("type", "nms") != "nms" for part in ("rpn", "rcnn")
        ),
    }


def why_no_graph(detector: Any, pipeline: Sequence[dict]) -> str | None:
    """What `DetectionGraph` cannot express of this detector and its test pipeline, if anything."""
    if type(detector).predict in (TwoStageDetector.predict, SRFasterRCNN.predict):
        faults = _two_stage_faults(detector)
    else:
        usual = type(detector).predict is SingleStageDetector.predict
        faults = {f"it is a {type(detector).__name__}": not (usual and type(detector.bbox_head) is ShuffleDetHead)}
    steps = steps_of(pipeline)
    faults["its test pipeline does more than one bilinear Resize"] = len(steps) > 1 or any(
        step["type"] != "Resize" or step.get("interpolation", "bilinear") != "bilinear" for step in steps
    )
    faults["it has another data preprocessor"] = type(detector.data_preprocessor) is not DetDataPreprocessor
    return next((fault for fault, holds in faults.items() if holds), None)


def resized_shape(shape: Tensor, resize: dict) -> Tensor:
    """The (height, width) that mmcv's `Resize` with these settings makes of `shape`."""
    sides = shape.double()
    wanted = resize.get("scale") or resize.get("scale_factor", 1.0)
    target = sides.new_tensor([wanted] * 2 if isinstance(wanted, int | float) else wanted[::-1])
    if not resize.get("scale"):
        target = (sides * target + 0.5).floor()
    if resize.get("keep_ratio"):
        target = (sides * torch.minimum(target.max() / sides.max(), target.min() / sides.min()) + 0.5).floor()
    return target.long().clamp(min=1)


class DetectionGraph(nn.Module):
    """`why_no_graph` must find nothing. Images are 8-bit BGR, and boxes are in their pixels."""

    stop_at_proposals = False  # to give a two-stage detector's proposals, as class 0

    def __init__(self, detector: Any, pipeline: Sequence[dict]) -> None:
        super().__init__()
        self.detector = detector
        steps = steps_of(pipeline)
        self.resize = steps[0] if steps and (steps[0].get("scale") or steps[0]["scale_factor"] != 1) else None

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        """Boxes, scores and labels for one (H, W, 3) image."""
        return self.batch(image[None], 1)[0]

    def batch(self, images: Tensor, count: int) -> list[tuple[Tensor, ...]]:
        original = torch._shape_as_tensor(images)[1:3]
        shape = resized_shape(original, self.resize) if self.resize else original
        maps, dense = self.dense(self._prepare(images, shape))
        results: list[tuple[Tensor, ...]] = []
        for image in range(count):
            own = [[one if count == 1 else one[image : image + 1] for one in part] for part in (maps, *dense)]
            boxes, scores, labels = self._detect(*own, shape=shape)
            results.append(
                (boxes * (original / shape)[[1, 0, 1, 0]].to(boxes) if self.resize else boxes, scores, labels)
            )
        return results

    def _prepare(self, images: Tensor, shape: Tensor) -> Tensor:
        settings = self.detector.data_preprocessor
        pixels = images.permute(0, 3, 1, 2)
        pixels = (pixels[:, [2, 1, 0]] if settings._channel_conversion else pixels).float()
        if self.resize:
            pixels = F.interpolate(pixels, (shape[0], shape[1]), mode="bilinear").add(0.5).floor()  # type: ignore[arg-type]
        if settings._enable_normalize:
            pixels = (pixels - settings.mean) / settings.std
        divisor = settings.pad_size_divisor
        extra = (divisor - shape % divisor) % divisor
        return F.pad(pixels, (0, extra[1], 0, extra[0]), value=settings.pad_value)  # type: ignore[arg-type]

    def dense(self, pixels: Tensor) -> tuple[list[Tensor], Sequence[list[Tensor]]]:
        """The maps that RoIs are pooled from, and the outputs of the head that reads every cell."""
        detector = self.detector
        if isinstance(detector, SRFasterRCNN):
            maps, sub = detector.extract_with_sub(pixels)
        else:
            maps, sub = list(detector.extract_feat(pixels)), []
        return maps + sub, (detector.rpn_head if hasattr(detector, "roi_head") else detector.bbox_head)(maps)

    def _detect(self, maps: list[Tensor], *dense: list[Tensor], shape: Tensor) -> tuple[Tensor, ...]:
        detector, settings = self.detector, self.detector.test_cfg
        if not hasattr(detector, "roi_head"):
            return detector.bbox_head.detect(*dense, shape=shape, cfg=settings)
        logits, deltas = ([level[0] for level in part] for part in dense)
        proposals = propose(detector.rpn_head, logits, deltas, shape, settings["rpn"])
        if self.stop_at_proposals:
            return *proposals, torch.zeros_like(proposals[1], dtype=torch.long)
        voting = getattr(detector.roi_head, "voting", {})
        return second_stage(detector.roi_head, maps, *proposals, shape, settings["rcnn"], **voting)


class PyramidPool(SingleRoIExtractor):
    """A `SingleRoIExtractor` with the same layers, which does no work on a level that has no RoIs."""

    def __init__(self, stock: SingleRoIExtractor) -> None:
        super().__init__(
            dict(type="RoIAlign", output_size=1), stock.out_channels, stock.featmap_strides, stock.finest_scale
        )
        self.roi_layers = stock.roi_layers

    def forward(self, maps: Sequence[Tensor], rois: Tensor) -> Tensor:
        return pool_levels(self, maps, rois)
