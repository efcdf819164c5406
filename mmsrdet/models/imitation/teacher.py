"""The frozen detector that a student learns from."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from mmdet.models import DetDataPreprocessor
from mmdet.models.detectors import BaseDetector
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from torch import Tensor, nn

from ...errors import InputError
from ..detections import Features
from ..frozen_cache import round_up, stack_padded
from ..layers import is_plain_conv, replace_modules
from .levels import Level, measure_levels

_MOST_SCALE = 8
_ROUNDING = 1e-9  # keeps a whole number of cells from being rounded down


def renormalise(pixels: Tensor, source: DetDataPreprocessor, target: DetDataPreprocessor) -> Tensor:
    """Pixels as one `DetDataPreprocessor` made them, to how another would have."""
    if source._enable_normalize:
        pixels = pixels * source.std + source.mean
    if source._channel_conversion != target._channel_conversion:
        pixels = pixels.flip(-3)
    return (pixels - target.mean) / target.std if target._enable_normalize else pixels


class _Skipped(nn.Module):
    """Stands where a convolution was, and gives zeros of its shape."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.shape = conv.weight.shape
        self.geometry: Any = conv.stride, conv.padding, conv.dilation, conv.groups

    def forward(self, x: Tensor) -> Tensor:
        weight = torch.empty(self.shape, device="meta", dtype=x.dtype)
        return x.new_zeros(F.conv2d(x.to("meta"), weight, None, *self.geometry).shape)


class TeacherView(NamedTuple):
    """What the teacher's heads read."""

    features: Features  # of its own input
    scale: float  # its input's pixels for each of the student's


class Teacher:
    """Sees each image enlarged by `scale`. `stored` are the options of `StoredDetector`, which loads it.

    With `resample`, its maps are brought back to the size that they would have without `scale`.
    It is not a module, so its holder cannot initialise, train or save it.
    """

    def __init__(self, *, scale: float = 1, resample: bool = False, **stored: str) -> None:
        if not isinstance(scale, int | float) or not 1 / _MOST_SCALE <= scale <= _MOST_SCALE:
            raise InputError(f"model.teacher.scale is {scale!r}; it must be from 1/{_MOST_SCALE} to {_MOST_SCALE}")
        if not resample and scale != int(scale):
            raise InputError(f"model.teacher.scale is {scale}; it must be a whole number, or set resample=True")
        loaded = MODELS.build(dict(type="StoredDetector", **stored))
        self.scale, self.resample = scale, resample
        self.detector: BaseDetector = loaded.detector.requires_grad_(False).eval()
        self.classes: Sequence[str] | None = loaded.classes
        self.source: str = loaded.source

    def levels(self) -> list[Level]:
        """With strides in the student's pixels."""
        enlarged = 1 if self.resample else self.scale
        return [Level(stride / enlarged, channels) for stride, channels in measure_levels(self.detector)]

    def skip_all_but(self, levels: Sequence[int]) -> None:
        """Take out every convolution of the backbone and neck that these levels do not depend on."""
        parts = [self.detector.backbone, *([self.detector.neck] if self.detector.with_neck else [])]
        convs = [module for part in parts for module in part.modules() if is_plain_conv(module)]
        with torch.enable_grad():
            weights = [conv.weight.requires_grad_() for conv in convs]
            maps = self.detector.extract_feat(torch.zeros(1, 3, 128, 128))
            total = [maps[level].sum() for level in levels]
            gradients = torch.autograd.grad(total, weights, allow_unused=True)
        self.detector.requires_grad_(False)
        unread = {conv for conv, gradient in zip(convs, gradients, strict=True) if gradient is None}
        replace_modules(self.detector, lambda module: _Skipped(module) if module in unread else None)

    def _inputs(self, images: Tensor, samples: SampleList, preprocessor: DetDataPreprocessor) -> Tensor:
        own = self.detector.data_preprocessor
        bottom, right = (round_up(math.ceil(side * self.scale), own.pad_size_divisor) for side in images.shape[2:])
        views = []
        for image, sample in zip(images, samples, strict=True):
            height, width = sample.img_shape
            pixels = renormalise(image[None, :, :height, :width], preprocessor, own)
            if self.scale != 1:
                pixels = F.interpolate(pixels, scale_factor=float(self.scale), mode="bilinear")
            views.append(F.pad(pixels, (0, right - pixels.shape[3], 0, bottom - pixels.shape[2]), value=own.pad_value))
        return stack_padded(views)

    @torch.no_grad()
    def extract_features(self, images: Tensor, samples: SampleList, preprocessor: DetDataPreprocessor) -> Features:
        """The teacher's maps of `images`, which `preprocessor` made for the student."""
        inputs = self._inputs(images, samples, preprocessor)
        if hasattr(self.detector, "extract_features"):
            return self.detector.extract_features(inputs)
        return Features(tuple(self.detector.extract_feat(inputs)))

    def on_students_grid(self, level: Tensor) -> Tensor:
        """One of its (N, C, H, W) maps, with the cells that `levels` states."""
        if not self.resample or self.scale == 1:
            return level
        return F.interpolate(level, scale_factor=(1 + _ROUNDING) / self.scale, mode="bilinear")
