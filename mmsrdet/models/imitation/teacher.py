"""A frozen detector that looks at a student's batch in its own way."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmengine.model import revert_sync_batchnorm
from torch import Tensor, nn

from ...errors import InputError
from ...runs.checkpoints import classes_of, read_checkpoint, weights_of
from ...runs.config_files import read_config
from ...runs.folder import RunFolder
from ...runs.weights import load_weights
from ..frozen_cache import stack_padded
from .levels import Level, measure_levels


def renormalise(pixels: Tensor, source: Any, target: Any) -> Tensor:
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


class Teacher:
    """Loaded strictly from a run folder, or from a config and a checkpoint.

    It sees each image enlarged by `scale`. It is not a module, so its holder cannot initialise, train or save it.
    """

    def __init__(
        self, *, run: str | None = None, config: str | None = None, checkpoint: str | None = None, scale: int = 1
    ) -> None:
        if not isinstance(scale, int) or scale < 1:
            raise InputError(f"model.teacher.scale is {scale!r}; it must be a whole number, such as 2")
        self.scale = scale
        if run and not (config or checkpoint):
            folder = RunFolder.open(run)
            cfg, checkpoint = folder.config(), str(folder.weights)
        elif config and checkpoint and not run:
            cfg = read_config(config)
        else:
            raise InputError("model.teacher needs either `run`, a run folder, or both `config` and `checkpoint`")
        self.source = checkpoint
        saved = read_checkpoint(checkpoint)
        self.classes = classes_of(saved)
        with torch.random.fork_rng(devices=[]):  # the student starts the same with any teacher
            self.detector: Any = revert_sync_batchnorm(MODELS.build(cfg.model))
        load_weights(self.detector, weights_of(saved), checkpoint)
        self.detector.requires_grad_(False).eval()

    def levels(self) -> list[Level]:
        """With strides in the student's pixels."""
        return [Level(stride / self.scale, channels) for stride, channels in measure_levels(self.detector)]

    def skip_all_but(self, levels: Sequence[int]) -> None:
        """Take out every convolution of the backbone and neck that these levels do not depend on."""
        parts = [self.detector.backbone, *([self.detector.neck] if self.detector.with_neck else [])]
        places = [
            (parent, name, child)
            for part in parts
            for parent in part.modules()
            for name, child in parent.named_children()
            if type(child).forward is nn.Conv2d.forward or type(child).__module__ == "mmcv.cnn.bricks.wrappers"
            if isinstance(child, nn.Conv2d)
        ]
        with torch.enable_grad():
            weights = [conv.weight.requires_grad_() for *_, conv in places]
            maps = self.detector.extract_feat(torch.zeros(1, 3, 128, 128))
            total = [maps[level].sum() for level in levels]
            gradients = torch.autograd.grad(total, weights, allow_unused=True)
        self.detector.requires_grad_(False)
        for (parent, name, conv), gradient in zip(places, gradients, strict=True):
            if gradient is None:
                setattr(parent, name, _Skipped(conv))

    @torch.no_grad()
    def look(self, images: Tensor, samples: SampleList, preprocessor: nn.Module) -> tuple[Tensor, ...]:
        """The teacher's maps of `images`, which `preprocessor` made for the student."""
        own = self.detector.data_preprocessor
        views = []
        for image, sample in zip(images, samples, strict=True):
            height, width = sample.img_shape
            pixels = renormalise(image[None, :, :height, :width], preprocessor, own)
            if self.scale > 1:
                pixels = F.interpolate(pixels, scale_factor=self.scale, mode="bilinear")
            bottom, right = (side * self.scale + -side * self.scale % own.pad_size_divisor for side in image.shape[1:])
            views.append(F.pad(pixels, (0, right - pixels.shape[3], 0, bottom - pixels.shape[2]), value=own.pad_value))
        return tuple(self.detector.extract_feat(stack_padded(views)))
