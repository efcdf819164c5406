"""The weights that a model starts from: pretrained parts, and stored detectors."""

from dataclasses import dataclass

from mmengine.model import BaseModule
from torch import Tensor, nn

from ..datasets.decoding import Decoding
from ..files import PathLike
from ..state_dicts import load_weights, with_prefix
from .checkpoints import classes_of, decoding_of, read_checkpoint, safe_loading, weights_of
from .folder import weights_file


@dataclass(frozen=True)
class StoredWeights:
    """A checkpoint's weights, where they came from, and what it records of the data that they were trained on."""

    source: str
    state: dict[str, Tensor]
    classes: tuple[str, ...] | None
    decoding: Decoding | None = None
    cap_area: int | None = None

    @classmethod
    def read(cls, run_or_checkpoint: PathLike) -> StoredWeights:
        source = weights_file(run_or_checkpoint)
        checkpoint = read_checkpoint(source)
        cap_area = checkpoint.get("meta", {}).get("cap_area")
        return cls(source, weights_of(checkpoint), classes_of(checkpoint), decoding_of(checkpoint), cap_area)


def added_layers(module: nn.Module) -> tuple[str, ...]:
    """Key prefixes of the layers that mmdet adds to a classifier's blocks, for which ImageNet weights cannot exist.

    They are the plugins, such as GCNet's context blocks, and the offsets of deformable convolutions.
    """
    prefixes = []
    for path, block in module.named_modules():
        plugins = [name for place in (1, 2, 3) for name in getattr(block, f"after_conv{place}_plugin_names", ())]
        prefixes += [f"{path}.{name}." for name in (*plugins, "conv_offset") if hasattr(block, name)]
    return tuple(prefixes)


def _is_pretrained(init: object) -> bool:
    return isinstance(init, dict) and init.get("type") == "Pretrained"


def _without_pretrained(init_cfg: dict | list[dict] | None) -> list[dict] | None:
    inits = init_cfg if isinstance(init_cfg, list) else [init_cfg]
    return [init for init in inits if init and not _is_pretrained(init)] or None


@safe_loading()
def initialise(model: nn.Module, *, pretrained: bool = True, replaced: nn.Module | None = None) -> None:
    """`model.init_weights()`, with each `Pretrained` init checked strictly.

    Args:
        pretrained: if false, no `Pretrained` init reads or downloads anything, as other weights will follow.
        replaced: a part of `model` for which that holds in any case.
    """
    skipped = set(replaced.modules()) if replaced is not None else set()
    pending: list[tuple[nn.Module, dict]] = []
    for module in model.modules():
        init = getattr(module, "init_cfg", None)
        # A module with its own `init_weights` may convert the file's keys there, so it does its own loading.
        loads_itself = getattr(type(module), "init_weights", None) is not BaseModule.init_weights
        if not pretrained or module in skipped:
            if _is_pretrained(init) or isinstance(init, list):
                vars(module)["init_cfg"] = _without_pretrained(init)
        elif init and _is_pretrained(init) and not loads_itself:
            pending.append((module, init))
            vars(module)["init_cfg"] = None
    model.init_weights()  # type: ignore[operator]
    for module, init in pending:
        prefix = init["prefix"].rstrip(".") + "." if init.get("prefix") else ""
        state = with_prefix(weights_of(read_checkpoint(init["checkpoint"])), prefix)
        load_weights(module, state, init["checkpoint"], spare=("",), optional=added_layers(module))
