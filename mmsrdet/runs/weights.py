"""Putting weights into models strictly, where mmengine would only warn."""

from collections.abc import Mapping, Sequence

from mmengine.model import BaseModule
from torch import Tensor, nn

from ..errors import InputError
from ..files import PathLike
from .checkpoints import read_checkpoint, weights_of


def _some(keys: Sequence[str]) -> str:
    return ", ".join(keys[:3]) + (f" and {len(keys) - 3} more" if len(keys) > 3 else "")


def load_weights(
    module: nn.Module, state: Mapping[str, Tensor], source: PathLike, *, spare: tuple[str, ...] = ()
) -> None:
    """Fill every weight of `module`. Only keys that start with one of `spare` may be left over."""
    heading = f"{source} does not fit this {type(module).__name__}"
    try:
        missing, unexpected = module.load_state_dict(state, strict=False)
    except RuntimeError as error:
        mismatches = str(error).split("\n\t")[1:]
        raise InputError(f"{heading}: {mismatches[0]} ({len(mismatches)} such weights)") from None
    unexpected = [key for key in unexpected if not key.startswith(spare)]
    faults = [f"it {verb} {_some(keys)}" for verb, keys in [("lacks", missing), ("also has", unexpected)] if keys]
    if faults:
        raise InputError(f"{heading}: {'; '.join(faults)}")


def with_prefix(state: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}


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
