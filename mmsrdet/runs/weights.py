"""Putting weights into models strictly, where mmengine would only warn."""

from mmengine.model import BaseModule
from torch import nn

from ..state_dicts import load_weights, with_prefix
from .checkpoints import read_checkpoint, weights_of


def initialise(model: nn.Module, *, pretrained: bool = True) -> None:
    """`model.init_weights()`, with each `Pretrained` init checked, or skipped if not `pretrained`."""
    pending = []
    for module in model.modules():
        init = getattr(module, "init_cfg", None)
        # A module with its own `init_weights` may convert the file's keys there, so it is left alone.
        usual = getattr(type(module), "init_weights", None) is BaseModule.init_weights
        if usual and isinstance(init, dict) and init.get("type") == "Pretrained":
            pending.append((module, init))
            vars(module)["init_cfg"] = None
    model.init_weights()  # type: ignore[operator]
    for module, init in pending if pretrained else ():
        prefix = init["prefix"].rstrip(".") + "." if init.get("prefix") else ""
        state = with_prefix(weights_of(read_checkpoint(init["checkpoint"])), prefix)
        load_weights(module, state, init["checkpoint"], spare=("",))
