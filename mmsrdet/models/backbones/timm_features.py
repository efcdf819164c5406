"""Any of timm's convolutional networks as a backbone."""

import logging
from collections.abc import Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from mmengine.runner import CheckpointLoader
from torch import Tensor, nn

from ...errors import InputError
from ...state_dicts import load_weights
from ..modes import evaluating
from .mean_gate import use_mean_gates

_PROBE = 64, 96  # pixels; not square, so that a network for one fixed size fails


def _feature_network(name: str, strides: Sequence[int], state: dict[str, Tensor] | None = None) -> Any:
    """timm's network with one output for each stride, and no layer that those do not need."""
    import timm  # slow to import, and only these models need it

    if not timm.is_model(name):
        raise InputError(f"timm has no network {name!r}; timm.list_models(pretrained=True) lists them")
    try:
        whole: Any = timm.create_model(name, features_only=True)
    except RuntimeError as error:
        raise InputError(f"timm's {name!r} cannot be a backbone: {error}") from None
    available = whole.feature_info.reduction()
    if not set(strides) <= set(available):
        raise InputError(f"timm's {name!r} has maps at strides {available}, and {list(strides)} are needed")
    weights: dict[str, Any] = dict(pretrained=True, pretrained_cfg_overlay=dict(state_dict=state)) if state else {}
    indices = [available.index(stride) for stride in strides]
    network: Any = timm.create_model(name, features_only=True, out_indices=indices, **weights)
    last_stage = network.feature_info.get_dicts()[-1].get("stage")
    if last_stage and isinstance(getattr(network, "blocks", None), nn.Sequential):  # MobileNets and EfficientNets
        del network.blocks[last_stage:]
        if type(network.blocks[-1][0]).__name__ == "ConvBnAct":  # widens the map for the classifier
            network.blocks[-1] = nn.Identity()
    return network


@MODELS.register_module()
class TimmBackbone(BaseModule):
    """Returns one (N, C, H / stride, W / stride) map for each of `out_strides`. `channels` has their widths.

    Args:
        name: timm's, such as "resnet18" or "resnet18.tv_in1k".
        early_stride: the map at this stride passes through the module `early`, which can so be a `sub_layer`.
        mean_gates: outside training, squeeze-and-excitation blocks use the mean of their gates in training.
        init_cfg: `dict(type="Pretrained")` starts from timm's weights for `name`, or from its `checkpoint` if it has
            one. They are fetched only when training starts.
    """

    def __init__(
        self,
        *,
        name: str,
        out_strides: Sequence[int] = (8, 16, 32),
        early_stride: int = 4,
        mean_gates: bool = False,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.name, self.out_strides, self.early_stride = name, tuple(out_strides), early_stride
        self.strides = sorted({early_stride, *out_strides})
        self.mean_gates = mean_gates
        self.network = self._network()
        self.early = nn.Identity()
        self.channels = self._measure_channels()

    def _network(self, state: dict[str, Tensor] | None = None) -> Any:
        network = _feature_network(self.name, self.strides, state)
        if self.mean_gates:
            use_mean_gates(network)
        return network

    @torch.no_grad()
    def _measure_channels(self) -> list[int]:
        refusal = f"timm's {self.name!r} cannot be a backbone, as it is not a convolutional network for any image size"
        try:
            with evaluating(self):
                maps = self(torch.zeros(1, 3, *_PROBE))
        except AssertionError, RuntimeError:
            raise InputError(refusal) from None
        for one, stride in zip(maps, self.out_strides, strict=True):
            if one.shape[2:] != (_PROBE[0] // stride, _PROBE[1] // stride):
                raise InputError(f"{refusal} whose maps are a whole fraction of the input")
        return [one.shape[1] for one in maps]

    @property
    def normalisation(self) -> dict[str, list[float]]:
        """The `mean` and `std` of RGB values from 0 to 255 that the pretrained weights expect."""
        return {key: [round(255 * value, 3) for value in self.network.pretrained_cfg[key]] for key in ("mean", "std")}

    @property
    def hub_weights(self) -> str:
        if not (repository := self.network.pretrained_cfg.get("hf_hub_id")):
            raise InputError(f"timm has no pretrained weights for {self.name!r} on Hugging Face")
        return f"hf://{repository}"

    def init_weights(self) -> None:
        init: Any = self.init_cfg
        if not (isinstance(init, dict) and init.get("type") == "Pretrained"):
            return super().init_weights()
        import timm

        source = init.get("checkpoint") or self.hub_weights
        checkpoint = CheckpointLoader.load_checkpoint(source, map_location="cpu")
        state = checkpoint.get("state_dict", checkpoint)
        # timm renames keys for a feature network, and there loads whatever fits. The whole classifier is the check.
        load_weights(timm.create_model(self.name, num_classes=0), state, source, spare=("",))
        logging.getLogger("timm.models._builder").addFilter(_is_error)  # it would list the classifier's keys
        try:
            self.network.load_state_dict(self._network(state).state_dict())
        finally:
            logging.getLogger("timm.models._builder").removeFilter(_is_error)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        maps = dict(zip(self.strides, self.network(images), strict=True))
        self.early(maps[self.early_stride])
        return tuple(maps[stride] for stride in self.out_strides)


def _is_error(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.ERROR
