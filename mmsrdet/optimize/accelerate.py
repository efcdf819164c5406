"""Speed-ups that change neither a model's weights nor, beyond rounding, its results, and nothing outside the model."""

import torch
from mmcv.ops import RoIAlign
from mmdet.models import SingleRoIExtractor
from mmdet.models.detectors import BaseDetector
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import nn

from ..models.layers import inherits, replace_modules
from ..models.pooling import PyramidPool
from .depthwise import DepthwiseConv2d, has_slow_backward
from .folding import fold_batch_norm
from .preprocessor import avoid_waits
from .roi_align import GatherRoIAlign

_PROBE = 128, 128


def _gathering(layer: RoIAlign) -> nn.Module | None:
    if type(layer) is RoIAlign and layer.aligned and layer.pool_mode == "avg":
        return GatherRoIAlign(layer.output_size, layer.spatial_scale, layer.sampling_ratio)
    return None


def _fails_in_channels_last(layer: nn.Module) -> bool:
    """On the CPU, torch's backward pass of a narrow, strided 1×1 convolution in that layout corrupts memory."""
    if not isinstance(layer, nn.Conv2d):
        return False
    return layer.kernel_size == (1, 1) and layer.stride != (1, 1) and layer.in_channels < 16


def accelerate(model: nn.Module) -> None:
    """Switch `model` to channels-last convolutions, the gathering RoIAlign and quicker depthwise gradients.

    On a GPU, its data preprocessor no longer makes the host wait.
    """
    if not (model.training and any(map(_fails_in_channels_last, model.modules()))):
        model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    replace_modules(model, _gathering)
    for layer in filter(has_slow_backward, model.modules()):
        layer.__class__ = DepthwiseConv2d  # in place, so that its weights, hooks and flags stay
    avoid_waits(getattr(model, "data_preprocessor", None))


def streamline(detector: BaseDetector) -> None:
    """Fold the batch norm of a detector on the CPU, and skip pyramid levels with no RoIs. For inference alone."""
    replace_modules(detector, lambda part: PyramidPool(part) if inherits(part, SingleRoIExtractor, "forward") else None)
    image = torch.zeros(1, 3, *_PROBE)
    shapes = dict(img_shape=_PROBE, ori_shape=_PROBE, batch_input_shape=_PROBE, scale_factor=(1, 1))
    sample = DetDataSample(metainfo=shapes)
    # One small and one large RoI, so that every layer runs.
    sample.proposals = InstanceData(bboxes=torch.tensor([[8.0, 8, 12, 12], [0, 0, 128, 128]]))
    fold_batch_norm(detector, lambda: detector.predict(image, [sample]))
    if rpn := getattr(detector, "rpn_head", None):  # it was passed over, as the proposals were given
        fold_batch_norm(rpn, lambda: rpn(detector.extract_feat(image)))
