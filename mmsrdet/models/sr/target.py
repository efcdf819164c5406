"""The SR target extractor of Noh et al.: the backbone's own weights with twice the receptive field."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Literal, get_args

import torch
import torch.nn.functional as F
from mmdet.models import BaseRoIExtractor, SingleRoIExtractor
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn.modules.utils import _pair
from torch.overrides import TorchFunctionMode

from ...errors import InputError
from ..modes import evaluating
from ..pooling import pool_levels

_Sides = int | tuple[int, int]  # one for both directions, or (height, width)
Form = Literal["stem", "maxpool", "exact", "naive"]


def halve(images: Tensor) -> Tensor:
    """The half-size copy: each pixel is the mean of 2×2."""
    return F.avg_pool2d(images, 2, ceil_mode=True)


def halve_rois(rois: Tensor) -> Tensor:
    return torch.cat([rois[:, :1], rois[:, 1:] / 2], dim=1)


def _twice(value: _Sides) -> tuple[int, ...]:
    return tuple(2 * side for side in _pair(value))


class _Dilated(TorchFunctionMode):
    """Rewrites convolutions and max pools as they are called, so no module is copied or changed."""

    def __init__(self, form: Form) -> None:
        super().__init__()
        self.form = form
        self.pools_after_conv = form != "exact"

    def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.conv2d:
            func = self.conv
        elif func is F.max_pool2d:
            func = self.max_pool
        return func(*args, **(kwargs or {}))

    def conv(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        stride: _Sides,
        padding: _Sides,
        dilation: _Sides,
        groups: int,
    ) -> Tensor:
        pools, self.pools_after_conv = self.pools_after_conv, self.form == "maxpool"
        if not pools or _pair(stride) == (1, 1) or weight.shape[2:] == (1, 1):
            return F.conv2d(x, weight, bias, stride, _twice(padding), _twice(dilation), groups)
        dense = F.conv2d(x, weight, bias, 1, _twice(padding), _twice(dilation), groups)
        return F.max_pool2d(dense, stride, ceil_mode=True)

    def max_pool(
        self, x: Tensor, kernel_size: _Sides, stride: _Sides, padding: _Sides, dilation: _Sides, **options: Any
    ) -> Tensor:
        window = tuple(2 * side - 1 for side in _pair(kernel_size))
        # An even window grows by an odd amount, so the far side is padded by one more to keep the size.
        (top, bottom), (left, right) = (
            (pad + (side - 1) // 2, pad + side // 2)
            for side, pad in zip(_pair(kernel_size), _pair(padding), strict=True)
        )
        x = F.pad(x, (left, right, top, bottom), value=-torch.inf)
        if self.form == "exact":
            return F.max_pool2d(x, kernel_size, stride, 0, _twice(dilation), **options)
        return F.max_pool2d(x, window, stride, 0, dilation, **options)


@MODELS.register_module()
class SRTargetNeck(nn.Module):
    """Makes the maps that T¹ is pooled from. It holds no weights and is given the backbone on each call.

    Forms, all at the backbone's stride:
        stem: our reading of the paper's. Dilation 2; the first convolution runs densely and is max-pooled.
        maxpool: the same with every strided convolution, which leaves it hardly closer to the half-size map than naive.
        exact: every second cell equals the backbone's map of the half-size image.
        naive: the backbone as it is, with half the relative receptive field of the generator's input.
    """

    def __init__(self, form: Form = "stem") -> None:
        super().__init__()
        if form not in get_args(Form):
            raise InputError(f"SRTargetNeck: form is {form!r}; choose 'stem', 'maxpool', 'exact' or 'naive'")
        self.form = form

    def extract(self, backbone: nn.Module, images: Tensor) -> tuple[Tensor, ...]:
        """As `forward`, but differentiable."""
        with evaluating(backbone):
            if self.form == "naive":
                return tuple(backbone(images))
            if self.form == "exact":
                images = F.avg_pool2d(F.pad(images, (0, 1, 0, 1), mode="replicate"), 2, stride=1)
            with _Dilated(self.form):
                return tuple(backbone(images))

    @torch.no_grad()
    def forward(self, backbone: nn.Module, images: Tensor) -> tuple[Tensor, ...]:
        """Maps of the shapes that `backbone` gives for these (N, 3, H, W) images, with no gradient."""
        return self.extract(backbone, images)


@contextmanager
def _aligned_with_half_size(extractor: nn.Module) -> Iterator[None]:
    """Within it, a RoI extractor pools the target's maps at the places where it pools the half-size image's.

    A cell is centred on its first pixel, but RoIPool and an aligned RoIAlign take it for centred on its middle. So they
    read half a cell too early, which on the half-size image is twice as far. This adds the other half cell.
    """

    def moved(layer: Any, inputs: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        level, rois = inputs
        return level, torch.cat([rois[:, :1], rois[:, 1:] - 0.5 / layer.spatial_scale], dim=1)

    with ExitStack() as hooks:
        for layer in extractor.modules():
            if hasattr(layer, "spatial_scale") and getattr(layer, "aligned", True):
                hooks.enter_context(layer.register_forward_pre_hook(moved))
        yield


def pool_target(extractor: BaseRoIExtractor, pyramid: Sequence[Tensor], rois: Tensor) -> Tensor:
    """T¹ for (R, 5) RoIs. Where a RoI is pooled from one level, that is the level which the halved RoI uses."""
    with _aligned_with_half_size(extractor):
        if isinstance(extractor, SingleRoIExtractor):
            return pool_levels(extractor, pyramid, rois, halve_rois(rois))
        return extractor(pyramid[: extractor.num_inputs], rois)


@torch.no_grad()
def check_target(neck: nn.Module, backbone: nn.Module) -> None:
    """Raise unless the target's cells line up with the backbone's, which fails for a layer that pads by itself."""
    image = torch.zeros(1, 3, 64, 64)
    with evaluating(backbone):
        shapes = [level.shape for level in backbone(image)]
    try:
        lines_up = [level.shape for level in neck(backbone, image)] == shapes
    except RuntimeError:
        lines_up = False
    if not lines_up:
        raise InputError(
            "SRTargetNeck cannot dilate this backbone, whose maps then change size; use form='naive', or a backbone "
            "whose convolutions are padded in the usual way"
        )
