"""VGG, split as Faster R-CNN uses it. The key names are timm's, so its weights load as they are."""

from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn
from torchvision.models import vgg

from ...errors import InputError

_LAYOUTS = {11: "A", 13: "B", 16: "D", 19: "E"}


@MODELS.register_module()
class VGGBackbone(BaseModule):
    """conv1 to conv5, at stride 16. The first `frozen_stages` do not train."""

    def __init__(self, *, depth: int, frozen_stages: int = 2, init_cfg: dict | None = None) -> None:
        super().__init__(init_cfg)
        if depth not in _LAYOUTS:
            raise InputError(f"VGGBackbone: depth is {depth}; choose from {list(_LAYOUTS)}")
        self.features = vgg.make_layers(vgg.cfgs[_LAYOUTS[depth]][:-1])
        stage = 1
        for layer in self.features:
            layer.requires_grad_(stage > frozen_stages)
            if isinstance(layer, nn.MaxPool2d):
                stage += 1

    def forward(self, x: Tensor) -> tuple[Tensor]:
        return (self.features(x),)


@MODELS.register_module()
class VGGHead(BaseModule):
    """fc6 and fc7 on each 7×7 RoI, as a RoI head's `shared_head`. Returns (R, `channels`, 1, 1)."""

    def __init__(self, *, channels: int = 4096, init_cfg: dict | None = None) -> None:
        super().__init__(init_cfg)
        self.pre_logits = nn.ModuleDict(dict(fc1=nn.Conv2d(512, channels, 7), fc2=nn.Conv2d(channels, channels, 1)))
        self.dropout = nn.Dropout()

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.pre_logits.values():
            x = self.dropout(layer(x).relu_())
        return x
