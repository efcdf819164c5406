"""Feature generators: S = G(F, F_sub).

F and S are (R, `channels`, P, P). The early layer's map, with `sub_channels`, passes through
`encode_sub` and is then pooled to P×P. Each generator starts as the identity on F, so that the small
predictor, a copy of the large one, starts no worse than the base detector.
"""

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn


def _conv_bn(inputs: int, outputs: int, kernel: int, *, gain: float = 1.0) -> nn.Sequential:
    norm = nn.BatchNorm2d(outputs)
    nn.init.constant_(norm.weight, gain)
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False), norm)


class _Residual(nn.Sequential):
    """Two 3×3 convolutions with batch norm, added to the input."""

    def __init__(self, channels: int, *, gain: float = 0.0) -> None:
        super().__init__(_conv_bn(channels, channels, 3), nn.ReLU(True), _conv_bn(channels, channels, 3, gain=gain))

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def _sub_encoder(sub_channels: int, hidden: int, channels: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(sub_channels, hidden, 3, padding=1), nn.ReLU(True), nn.Conv2d(hidden, channels, 1))


@MODELS.register_module()
class SRGenerator(nn.Module):
    """The paper's (Figure 9b): residual blocks on F and F_sub side by side, of which the first half is kept."""

    def __init__(self, *, channels: int, sub_channels: int, hidden: int = 512, blocks: int = 3) -> None:
        super().__init__()
        self.encode_sub = _sub_encoder(sub_channels, hidden, channels)
        self.blocks = nn.Sequential(*(_Residual(2 * channels) for _ in range(blocks)))

    def forward(self, features: Tensor, sub: Tensor) -> Tensor:
        return self.blocks(torch.cat([features, sub], dim=1))[:, : features.shape[1]]


@MODELS.register_module()
class PerceptualGANGenerator(nn.Module):
    """Li et al.'s (Figure 9a): residual blocks on F_sub alone, with F added at the end."""

    def __init__(self, *, channels: int, sub_channels: int, hidden: int = 512, blocks: int = 6) -> None:
        super().__init__()
        self.encode_sub = _sub_encoder(sub_channels, hidden, channels)
        self.blocks = nn.Sequential(*(_Residual(channels) for _ in range(blocks)))
        self.gain = nn.Parameter(torch.zeros(channels, 1, 1))

    def forward(self, features: Tensor, sub: Tensor) -> Tensor:
        return features + self.gain * self.blocks(sub)


@MODELS.register_module()
class BottleneckGenerator(nn.Module):
    """For CPUs: the blocks run at `hidden` channels, and no convolution runs on the whole early map."""

    def __init__(self, *, channels: int, sub_channels: int, hidden: int = 64, blocks: int = 2) -> None:
        super().__init__()
        self.encode_sub = nn.Identity()
        self.narrow = _conv_bn(channels, hidden, 1)
        self.sub = _conv_bn(sub_channels, hidden, 3)
        self.blocks = nn.Sequential(*(_Residual(hidden, gain=1.0) for _ in range(blocks)))
        self.widen = nn.Conv2d(hidden, channels, 1)
        for weight in self.widen.parameters():
            nn.init.zeros_(weight)

    def forward(self, features: Tensor, sub: Tensor) -> Tensor:
        mixed = (self.narrow(features) + self.sub(sub)).relu()
        return features + self.widen(self.blocks(mixed).relu())
