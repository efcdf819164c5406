"""The backbone of Wang et al.'s lightweight detector (their Table S1), at stride 16."""

import math
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from ...errors import InputError

_GROUPS = 3
_STAGES = ((240, 4), (480, 6), (960, 4))  # channels at width 1, and units
_OUT_CHANNELS = 768
_VECTOR = 16  # channels. Runtimes copy a map of any other multiple to a slow layout and back at each layer.


def _norm(channels: int) -> nn.BatchNorm2d:
    """At torch's momentum of 0.1 the final statistics would be those of a few small batches."""
    return nn.BatchNorm2d(channels, momentum=0.02)


class _Pointwise(nn.Conv2d):
    """A grouped 1×1 convolution, followed by the channel shuffle if `shuffle`."""

    def __init__(self, inputs: int, outputs: int, groups: int, *, shuffle: bool = False) -> None:
        super().__init__(inputs, outputs, 1, groups=groups, bias=False)
        order = torch.arange(outputs)
        self.order: Tensor
        self.register_buffer("order", order.view(_GROUPS, -1).T.flatten() if shuffle else order, persistent=False)

    def dense_weight(self) -> Tensor:
        """Groups this narrow run several times slower than one product with zeros between them, which also shuffles."""
        return torch.block_diag(*self.weight.flatten(1).chunk(self.groups))[self.order][..., None, None]

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(x, self.dense_weight())


class _Places(NamedTuple):
    """Where a map's `real` channels lie among `width`, the rest of which are zero."""

    real: Tensor
    width: int

    @classmethod
    def padded(cls, conv: Any) -> _Places:
        """Those of a convolution's output."""
        channels = conv.out_channels
        return cls(torch.arange(channels), math.ceil(channels / _VECTOR) * _VECTOR)


def _folded(conv: Any, norm: Any, inputs: _Places | None, outputs: _Places) -> nn.Conv2d:
    """One convolution that does the work of the two layers on padded maps. A depthwise one has no `inputs`."""
    weight = conv.dense_weight() if isinstance(conv, _Pointwise) else conv.weight
    statistics = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
    weight, bias = fuse_conv_bn_weights(weight, None, *statistics)
    width, groups = (inputs.width, 1) if inputs else (outputs.width, outputs.width)
    folded = nn.Conv2d(width, outputs.width, conv.kernel_size, conv.stride, conv.padding, groups=groups)
    assert folded.bias is not None
    folded.weight.zero_()[outputs.real[:, None], inputs.real if inputs else 0] = weight
    folded.bias.zero_()[outputs.real] = bias
    return folded


class _Unit(nn.Module):
    """At stride 2 the pooled input is concatenated; at stride 1 it is added if it is as wide as the output."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1, *, first: bool = False) -> None:
        super().__init__()
        self.stride, self.residual = stride, stride == 1 and inputs == outputs
        narrow, made = outputs // 4, outputs - inputs if stride == 2 else outputs
        self.branch = nn.Sequential(
            _Pointwise(inputs, narrow, 1 if first else _GROUPS, shuffle=True),
            _norm(narrow),
            nn.ReLU(True),
            nn.Conv2d(narrow, narrow, 3, stride, 1, groups=narrow, bias=False),
            _norm(narrow),
            _Pointwise(narrow, made, 1 if made % _GROUPS else _GROUPS),
            _norm(made),
        )

    def forward(self, x: Tensor) -> Tensor:
        out = self.branch(x)
        if self.stride == 2:
            out = torch.cat([F.avg_pool2d(x, 3, 2, 1), out], dim=1)
        return (out + x if self.residual else out).relu_()

    def streamline(self, inputs: _Places) -> _Places:
        """Returns the places of its output's channels."""
        squeeze, squeeze_norm, relu, depthwise, depthwise_norm, expand, expand_norm = self.branch
        narrow = _Places.padded(squeeze)
        made = inputs if self.residual else _Places.padded(expand)
        self.branch = nn.Sequential(
            _folded(squeeze, squeeze_norm, inputs, narrow),
            relu,
            _folded(depthwise, depthwise_norm, None, narrow),
            _folded(expand, expand_norm, narrow, made),
        )
        if self.stride == 1:
            return made
        return _Places(torch.cat([inputs.real, inputs.width + made.real]), inputs.width + made.width)


@MODELS.register_module()
class ShuffleDetBackbone(BaseModule):
    """Returns one map of 768 · `width` channels. The paper's widths are 1, 0.5 and 0.25."""

    def __init__(self, *, width: float = 1.0, init_cfg: dict | None = None) -> None:
        super().__init__(init_cfg)
        if width <= 0 or width * 4 % 1:
            raise InputError(f"ShuffleDetBackbone: width is {width}; it must be a multiple of 0.25")
        channels = 16 if width == 1 else 24
        # ReLU and the max pool commute, and after the pool there are a quarter as many values.
        self.stem = nn.Sequential(
            nn.Conv2d(3, channels, 3, padding=1, bias=False), _norm(channels), nn.MaxPool2d(3, 2, 1), nn.ReLU()
        )
        for number, (full, units) in enumerate(_STAGES, 2):
            inputs, channels = channels, round(full * width)
            rest = (_Unit(channels, channels) for _ in range(units - 1))
            self.add_module(f"stage{number}", nn.Sequential(_Unit(inputs, channels, 2, first=number == 2), *rest))
        self.add = nn.Sequential(_Unit(channels, channels), _Unit(channels, round(_OUT_CHANNELS * width)))

    def forward(self, x: Tensor) -> tuple[Tensor]:
        for part in self.children():
            x = part(x)
        return (x,)

    @torch.no_grad()
    def streamline(self) -> None:
        """For inference: the same result from plain convolutions, with every map padded to whole vectors."""
        stem, norm, pool, relu = self.stem
        places = _Places.padded(stem)
        self.stem = nn.Sequential(_folded(stem, norm, _Places(torch.arange(3), 3), places), relu, pool)
        for unit in self.modules():
            if isinstance(unit, _Unit):
                places = unit.streamline(places)
