"""The backbone's early ("sub") layer, whose fine map the generator reads."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ...errors import InputError
from ..modes import evaluating, recording, run_up_to

_PROBE = 64  # pixels


@dataclass(frozen=True)
class EarlyLayer:
    name: str
    stride: int
    channels: int
    overwritten: bool  # whether a later layer, such as a ReLU, changes its output in place

    @classmethod
    @torch.no_grad()
    @torch.inference_mode(False)
    def measure(cls, backbone: nn.Module, name: str) -> EarlyLayer:
        if name not in dict(backbone.named_modules()):
            names = ", ".join(child for child, _ in backbone.named_children())
            raise InputError(f"SRFasterRCNN: the backbone has no sub_layer {name!r}; it has {names}")
        layer, image = backbone.get_submodule(name), torch.zeros(1, 3, _PROBE, _PROBE)
        with evaluating(backbone):
            with recording(layer) as outputs:
                backbone(image)
            if not outputs or not isinstance(outputs[0], Tensor) or outputs[0].dim() != 4:
                raise InputError(f"SRFasterRCNN: the sub_layer {name!r} does not give one (N, C, H, W) map")
            narrow, wide = outputs[0], run_up_to(backbone, layer, image.repeat(1, 1, 1, 2))
        # The stride is how many more pixels give one more cell, whatever the padding and rounding.
        stride = _PROBE // max(wide.shape[3] - narrow.shape[3], 1)
        return cls(name, stride, narrow.shape[1], overwritten=narrow._version != wide._version)

    def alone(self, backbone: nn.Module, images: Tensor) -> Tensor:
        """The map as a whole pass of the backbone leaves it, with as little as possible after it computed."""
        layer = backbone.get_submodule(self.name)
        if not self.overwritten:
            return run_up_to(backbone, layer, images)
        with recording(layer) as outputs:
            backbone(images)
        return outputs[0]
