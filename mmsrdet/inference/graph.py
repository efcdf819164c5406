"""A detector as one function of tensors, from pixels to boxes. PyTorch runs it, and ONNX export traces it.

It calls the detector's own layers, and each head's `detect` (see `models/detections.py`) for what lies between them.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmdet.models import DetDataPreprocessor
from mmdet.models.detectors import BaseDetector, SingleStageDetector, TwoStageDetector
from torch import Tensor, nn

from ..models.caps import cap_area_of, cap_factor, with_grown_caps
from ..models.detections import Features, ScoredBoxes, Settings, outputs_of_image
from ..models.layers import inherits
from ..models.selection import is_plain_nms
from ..models.stock_heads import CannotDetect, detect_of

_NO_EFFECT = ("LoadImageFromFile", "LoadAnnotations", "PackDetInputs")


def steps_of(pipeline: Sequence[dict]) -> list[dict]:
    """The steps of a test pipeline that change the pixels."""
    return [step for step in pipeline if step["type"] not in _NO_EFFECT]


def _is_usual_resize(step: dict) -> bool:
    method = step.get("backend", "cv2"), step.get("interpolation", "bilinear")
    return step["type"] == "Resize" and method == ("cv2", "bilinear")


def _is_usual_pad(step: dict) -> bool:
    return step["type"] == "Pad" and step.get("padding_mode", "constant") == "constant"


def _heads(detector: BaseDetector) -> list[tuple[nn.Module, Settings]]:
    """The head that reads every cell and then any RoI head, each with its settings."""
    if not isinstance(detector, TwoStageDetector):
        return [(detector.bbox_head, detector.bbox_head.test_cfg)]
    return [(head, head.test_cfg) for head in (detector.rpn_head, detector.roi_head)]


def why_no_graph(detector: BaseDetector, pipeline: Sequence[dict]) -> str | None:
    """What `DetectionGraph` cannot express of this detector and its test pipeline, if anything."""
    predicting = next(kind for kind in type(detector).__mro__ if "predict" in vars(kind))
    if predicting not in (SingleStageDetector, TwoStageDetector) and "extract_features" not in vars(predicting):
        return f"{predicting.__name__} has its own `predict`"
    if isinstance(detector, TwoStageDetector) and not detector.with_rpn:
        return "it has no RPN"
    for head, cfg in _heads(detector):
        try:
            detect_of(head)
        except CannotDetect as reason:
            return str(reason)
        if "nms" in cfg and not is_plain_nms(cfg):
            return "it uses another kind of NMS than the plain one"
    steps = steps_of(pipeline)
    if steps and _is_usual_pad(steps[-1]):
        steps.pop()
    if len(steps) > 1 or not all(map(_is_usual_resize, steps)):
        return "its test pipeline does more than one bilinear Resize and then one constant Pad"
    if not inherits(detector.data_preprocessor, DetDataPreprocessor, "forward"):
        return "it has another data preprocessor"
    return None


def resized_shape(shape: Tensor, resize: dict) -> Tensor:
    """The (height, width) that mmcv's `Resize` with these settings makes of `shape`."""
    sides = shape.double()
    wanted = resize.get("scale") or resize.get("scale_factor", 1.0)
    width, height = (wanted, wanted) if isinstance(wanted, int | float) else wanted
    target = sides.new_tensor([height, width])
    if not resize.get("scale"):
        target = (sides * target + 0.5).floor()
    if resize.get("keep_ratio"):
        target = (sides * torch.minimum(target.max() / sides.max(), target.min() / sides.min()) + 0.5).floor()
    return target.long().clamp(min=1)


def _rounded_up(shape: Tensor, divisor: int) -> Tensor:
    return (shape + divisor - 1) // divisor * divisor


def padded_shape(shape: Tensor, pad: dict) -> Tensor:
    """The (height, width) that mmcv's `Pad` with these settings makes of `shape`."""
    if pad.get("size"):
        width, height = pad["size"]
        return torch.maximum(shape, shape.new_tensor([height, width]))
    if pad.get("pad_to_square"):
        shape = torch.maximum(shape, shape[[1, 0]])
    return _rounded_up(shape, pad.get("size_divisor") or 1)


def _padded(pixels: Tensor, extra: Tensor, value: float = 0) -> Tensor:
    """With `extra` (rows, columns) at the bottom and right."""
    return F.pad(pixels, (0, extra[1], 0, extra[0]), value=value)  # type: ignore[arg-type]


class DetectionGraph(nn.Module):
    """`why_no_graph` must find nothing. Images are 8-bit BGR, and boxes are in their pixels."""

    stop_at_proposals = False  # to give a two-stage detector's proposals

    def __init__(self, detector: BaseDetector, pipeline: Sequence[dict]) -> None:
        super().__init__()
        self.detector = detector
        self.cap_area = cap_area_of(detector)
        steps = {step["type"]: step for step in steps_of(pipeline)}
        resize, self.pad = steps.get("Resize", {}), steps.get("Pad")
        self.resize = resize if resize.get("scale") or resize.get("scale_factor", 1) != 1 else None

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        """Boxes, scores and labels for one (H, W, 3) image."""
        return tuple(self.batch(image[None], 1)[0])

    def batch(self, images: Tensor, count: int) -> list[ScoredBoxes]:
        """The detections in each of (`count`, H, W, 3) images."""
        original = torch._shape_as_tensor(images)[1:3]
        resized = resized_shape(original, self.resize) if self.resize else original
        shape = padded_shape(resized, self.pad) if self.pad else resized  # mmdet takes this padding as image
        features, outputs = self.dense(self._prepare(images, resized, shape))
        heads = _heads(self.detector)
        if self.cap_area is not None:
            factor = cap_factor(original, self.cap_area)
            heads = [(head, with_grown_caps(cfg, factor)) for head, cfg in heads]
        (dense_head, dense_cfg), *roi_heads = heads
        results = []
        for image in range(count):
            # A batch of one is not sliced, which keeps the slices out of the exported file.
            own_outputs = outputs if count == 1 else outputs_of_image(outputs, image)
            found = detect_of(dense_head)(*own_outputs, shape=shape, cfg=dense_cfg)
            for roi_head, roi_cfg in [] if self.stop_at_proposals else roi_heads:
                found = detect_of(roi_head)(features if count == 1 else features.of_image(image), found, shape, roi_cfg)
            results.append(found)
        if not self.resize:
            return results
        enlargement = (original / resized)[[1, 0, 1, 0]]
        return [found._replace(boxes=found.boxes * enlargement.to(found.boxes)) for found in results]

    def _normalised(self, pixels: Tensor) -> Tensor:
        settings = self.detector.data_preprocessor
        return (pixels - settings.mean) / settings.std if settings._enable_normalize else pixels

    def _prepare(self, images: Tensor, resized: Tensor, shape: Tensor) -> Tensor:
        """The network's input, as the test pipeline and the data preprocessor make it, to within a grey level."""
        settings = self.detector.data_preprocessor
        order = [2, 1, 0] if settings._channel_conversion else [0, 1, 2]
        pixels = images.permute(0, 3, 1, 2)
        pixels = (pixels[:, order] if settings._channel_conversion else pixels).float()
        pixels = self._normalised(pixels)  # it commutes with resizing, and most models enlarge
        if self.resize:
            # OpenCV would round to 8 bits. Runtimes break ties in that differently, and would then disagree on boxes.
            pixels = F.interpolate(pixels, (resized[0], resized[1]), mode="bilinear")  # type: ignore[arg-type]
        if self.pad:
            stated = self.pad.get("pad_val", 0)
            colour = pixels.new_tensor(stated.get("img", 0) if isinstance(stated, dict) else stated)
            colour = self._normalised(colour.expand(3)[order].view(3, 1, 1))
            pixels = _padded(pixels - colour, shape - resized) + colour
        return _padded(pixels, _rounded_up(shape, settings.pad_size_divisor) - shape, settings.pad_value)

    def dense(self, pixels: Tensor) -> tuple[Features, Sequence[Sequence[Tensor]]]:
        """The maps, and the outputs of the head that reads every cell."""
        if hasattr(self.detector, "extract_features"):
            features = self.detector.extract_features(pixels)
        else:
            features = Features(self.detector.extract_feat(pixels))
        return features, self.dense_head()(features.pyramid)

    def dense_head(self) -> nn.Module:
        head, _ = _heads(self.detector)[0]
        return head
