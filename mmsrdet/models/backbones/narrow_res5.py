"""ResNet's last stage at another width, which mmdet's `ResLayer` head cannot be."""

from mmdet.models.backbones.resnet import Bottleneck
from mmdet.models.layers import ResLayer
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor


@MODELS.register_module()
class NarrowRes5(BaseModule):
    """res5 on each RoI, for a bottleneck ResNet with `base_channels` (64 at full width)."""

    def __init__(self, *, base_channels: int, init_cfg: dict | None = None) -> None:
        super().__init__(init_cfg)
        self.layer4 = ResLayer(
            Bottleneck, inplanes=16 * base_channels, planes=8 * base_channels, num_blocks=3, stride=2
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.layer4(x)
