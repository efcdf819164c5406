"""The backbone of Wang et al.'s lightweight detector (their Table S1), at stride 16."""

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn

from ...errors import InputError

_GROUPS = 3
_STAGES = ((240, 4), (480, 6), (960, 4))  # channels at width 1, and units
_OUT_CHANNELS = 768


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
