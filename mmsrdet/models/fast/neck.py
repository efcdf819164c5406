"""The pyramid of sr-fast."""

from collections.abc import Sequence

import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmdet.registry import MODELS
from torch import Tensor, nn


def conv_norm(inputs: int, outputs: int, kernel: int, *, relu: bool = True) -> ConvModule:
    """With torch's initial weights. They are smaller than mmcv's, which suits Muon's steps of a fixed size."""
    activation = dict(type="ReLU") if relu else None
    block = ConvModule(inputs, outputs, kernel, padding=kernel // 2, norm_cfg=dict(type="BN"), act_cfg=activation)
    block.conv.reset_parameters()
    return block


@MODELS.register_module()
class TopDownNeck(nn.Module):
    """A feature pyramid with batch norm, in which each level is convolved before it is passed down.

    Takes maps whose strides double from one to the next, and returns as many, each with `out_channels`.
    """

    def __init__(self, *, in_channels: Sequence[int], out_channels: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(conv_norm(width, out_channels, 1, relu=False) for width in in_channels)
        self.mixers = nn.ModuleList(conv_norm(out_channels, out_channels, 3) for _ in in_channels)

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor, ...]:
        pyramid: list[Tensor] = []
        for level in reversed(range(len(self.laterals))):
            merged = self.laterals[level](maps[level])
            if pyramid:
                merged = merged + F.interpolate(pyramid[0], scale_factor=2.0)
            pyramid.insert(0, self.mixers[level](merged))
        return tuple(pyramid)
