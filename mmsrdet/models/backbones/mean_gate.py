"""Squeeze-and-excitation blocks that do not depend on the rest of the image at test time.

Such a block weighs each channel by a gate that it computes from the mean of the whole map. A mosaic is a blend of four
scenes, so its gates hardly vary, and those of one whole image or tile then fall outside what the network has learned.
"""

from typing import Any

import torch
from torch import Tensor, nn

from ..layers import replace_modules
from ..modes import recording

_BLOCKS = "SqueezeExcite", "SEModule"  # timm's
_MOMENTUM = 0.1


class MeanGate(nn.Module):
    """Trains as `block` does, and keeps a running mean of its gates to use in eval mode, as batch norm would."""

    mean: Tensor

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.block = block
        *_, last = (layer for layer in block.modules() if isinstance(layer, nn.Conv2d))
        self.register_buffer("mean", torch.full((1, last.out_channels, 1, 1), 0.5))

    def forward(self, maps: Tensor) -> Tensor:
        if not self.training:
            return maps * self.mean.to(maps.dtype)
        with recording(self.block.gate) as gates:
            gated = self.block(maps)
        self.mean.lerp_(gates[0].detach().to(self.mean.dtype).mean(0, keepdim=True), _MOMENTUM)
        return gated


def use_mean_gates(network: nn.Module) -> None:
    replace_modules(network, lambda module: MeanGate(module) if type(module).__name__ in _BLOCKS else None)
