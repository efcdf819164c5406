"""MobileNet v1 (Howard et al. 2017), split as Faster R-CNN uses it: conv0 to conv11, then conv12 and conv13."""

import re
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, Self

from mmcv.cnn import ConvModule
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn

from ...errors import InputError

# Output channels of conv0 to conv13, and the layers with stride 2.
_CHANNELS = (32, 64, 128, 128, 256, 256, 512, 512, 512, 512, 512, 512, 1024, 1024)
_STRIDED = (0, 2, 4, 6, 12)
_TIMM_STAGE_STARTS = (1, 2, 4, 6, 12)
_TIMM_PARTS = {"conv_dw": "dw.conv", "bn1": "dw.bn", "conv_pw": "pw.conv", "bn2": "pw.bn"}


def _layer(index: int) -> nn.Module:
    style: dict[str, Any] = dict(norm_cfg=dict(type="BN"), act_cfg=dict(type="ReLU6"))
    stride = 2 if index in _STRIDED else 1
    if index == 0:
        return ConvModule(3, _CHANNELS[0], 3, stride, 1, **style)
    channels = _CHANNELS[index - 1]
    depthwise = ConvModule(channels, channels, 3, stride, 1, groups=channels, **style)
    return nn.Sequential(OrderedDict(dw=depthwise, pw=ConvModule(channels, _CHANNELS[index], 1, **style)))


def _from_timm(key: str) -> str:
    if match := re.fullmatch(r"blocks\.(\d)\.(\d)\.(\w+)\.(\w+)", key):
        stage, block, part, name = match.groups()
        return f"conv{_TIMM_STAGE_STARTS[int(stage)] + int(block)}.{_TIMM_PARTS[part]}.{name}"
    return re.sub(r"^bn1\.", "conv0.bn.", key.replace("conv_stem.", "conv0.conv."))


class _Layers(BaseModule):
    """A run of MobileNet's layers, which also loads from timm's key names."""

    def __init__(self, indices: range, norm_eval: bool, init_cfg: dict | None) -> None:
        super().__init__(init_cfg)
        self.norm_eval = norm_eval
        for index in indices:
            self.add_module(f"conv{index}", _layer(index))

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *args: Any) -> None:
        for key in [key for key in state if key.startswith(prefix)]:
            state[prefix + _from_timm(key.removeprefix(prefix))] = state.pop(key)
        super()._load_from_state_dict(state, prefix, *args)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d) and (self.norm_eval or not module.weight.requires_grad):
                module.eval()
        return self


@MODELS.register_module()
class MobileNetV1(_Layers):
    """Returns the maps of `out_layers`; conv11 has stride 16. The first `frozen_layers` do not train."""

    def __init__(
        self,
        *,
        out_layers: Sequence[int] = (11,),
        frozen_layers: int = 0,
        norm_eval: bool = True,
        init_cfg: dict | None = None,
    ) -> None:
        if not out_layers or list(out_layers) != sorted(set(out_layers) & set(range(len(_CHANNELS)))):
            raise InputError(f"MobileNetV1: out_layers is {out_layers}; list layers from 0 to 13, in rising order")
        super().__init__(range(max(out_layers) + 1), norm_eval, init_cfg)
        self.out_layers = tuple(out_layers)
        for layer in list(self.children())[:frozen_layers]:
            layer.requires_grad_(False)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        maps = []
        for index, layer in enumerate(self.children()):
            x = layer(x)
            if index in self.out_layers:
                maps.append(x)
        return tuple(maps)


@MODELS.register_module()
class MobileNetV1Head(_Layers):
    """conv12 and conv13 on each RoI, as a RoI head's `shared_head`: (R, 512, P, P) to (R, 1024, P/2, P/2)."""

    def __init__(self, *, norm_eval: bool = True, init_cfg: dict | None = None) -> None:
        super().__init__(range(12, 14), norm_eval, init_cfg)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv13(self.conv12(x))
