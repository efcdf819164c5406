"""Checkpoints as plain data: read without running code, written whole or not at all."""

import pickle
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from mmengine.logging import HistoryBuffer
from torch import Tensor

from ..errors import InputError
from ..files import PathLike, replacing

CHECKPOINT_FORMAT = 1

# Stock configs name torchvision's ImageNet weights. timm publishes the same ones on Hugging Face.
_MIRRORS = {f"torchvision://resnet{d}": f"hf://timm/resnet{d}.tv_in1k" for d in (18, 34, 50, 101, 152)}


def _history_method(owner: object, name: str) -> object:
    """Stands in for `getattr`, with which a pickled HistoryBuffer fetches its four statistics."""
    if owner is not HistoryBuffer or name not in ("min", "max", "mean", "current"):
        raise pickle.UnpicklingError(f"getattr(..., {name!r}) is not plain data")
    return getattr(HistoryBuffer, name)


def _stock_globals() -> list[Any]:
    """What a checkpoint from mmengine's own Runner holds besides tensors, under NumPy 1 or 2."""
    builders = {"_reconstruct": np.empty(0).__reduce__()[0], "scalar": np.float64().__reduce__()[0]}
    return [
        HistoryBuffer,
        (_history_method, "builtins.getattr"),
        np.ndarray,
        np.dtype,
        *{type(np.dtype(code)) for code in "?bBhHiIlLqQefd"},
        *((f, f"numpy.{core}.multiarray.{name}") for name, f in builders.items() for core in ("core", "_core")),
    ]


def _download(source: str) -> str:
    from huggingface_hub import hf_hub_download

    parts = source.removeprefix("hf://").split("/", 2)
    try:
        return hf_hub_download("/".join(parts[:2]), parts[2] if len(parts) > 2 else "model.safetensors")
    except Exception as error:
        raise InputError(f"{source}: could not be downloaded; a local file will do instead ({error})") from None


def read_checkpoint(source: PathLike) -> dict[str, Any]:
    """Read a local `.pth` or `.safetensors` file, `hf://OWNER/MODEL[/FILE]` or a URL onto the CPU."""
    source = _MIRRORS.get(str(source), str(source))
    if source.startswith("hf://"):
        source = _download(source)
    if "://" in source:
        from mmengine.runner import CheckpointLoader

        return CheckpointLoader.load_checkpoint(source, map_location="cpu")
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError(f"{path}: no such checkpoint file")
    try:
        if path.suffix == ".safetensors":
            return dict(safetensors.torch.load_file(path))
        with torch.serialization.safe_globals(_stock_globals()):
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(f"{path}: not a checkpoint, or it holds code as well as weights") from None
    except Exception as error:
        raise InputError(f"{path}: the checkpoint is cut short or damaged ({error})") from None
    if not isinstance(checkpoint, dict):
        raise InputError(f"{path}: holds a {type(checkpoint).__name__}, not a checkpoint")
    if checkpoint.get("meta", {}).get("mmsrdet_format", 0) > CHECKPOINT_FORMAT:
        raise InputError(f"{path}: written by a newer mmsrdet; upgrade to read it")
    return checkpoint


def weights_of(checkpoint: Mapping[str, Any]) -> dict[str, Tensor]:
    state = checkpoint.get("state_dict", checkpoint)
    return {key.removeprefix("module."): value for key, value in state.items()}


def classes_of(checkpoint: Mapping[str, Any]) -> tuple[str, ...] | None:
    """The class names that a checkpoint records, in mmdet 3's way or mmdet 2's."""
    meta = checkpoint.get("meta", {})
    names = {key.lower(): value for key, value in meta.get("dataset_meta", meta).items()}.get("classes")
    return tuple(names) if names else None


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Tensor):
        return value.detach().cpu()
    if isinstance(value, Mapping):
        plain = OrderedDict((key, _plain(item)) for key, item in value.items())
        if hasattr(value, "_metadata"):  # a state dict's module versions
            vars(plain)["_metadata"] = value._metadata
        return plain
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    return value


def write_checkpoint(path: PathLike, checkpoint: Mapping[str, Any]) -> None:
    """Write a file that `torch.load` reads with its safe default."""
    plain = _plain(checkpoint)
    plain["meta"]["mmsrdet_format"] = CHECKPOINT_FORMAT
    with replacing(path) as partial:
        try:
            torch.save(plain, partial)
        except RuntimeError as error:
            raise OSError(f"{path}: could not be written; is the disk full? ({error})") from None
