"""Checkpoints as plain data: read without running code, written whole or not at all."""

import io
import pickle
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from mmengine.logging import HistoryBuffer
from mmengine.runner.checkpoint import CheckpointLoader, _process_mmcls_checkpoint
from torch import Tensor

from ..datasets.decoding import Decoding
from ..errors import InputError
from ..files import PathLike, replacing
from .downloads import SCHEMES, address_of, cached_copy, local_file

CHECKPOINT_FORMAT = 1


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


def _read_file(path: Path, name: str, map_location: Any, content: bytes | None = None) -> dict[str, Any]:
    if content is None and not path.is_file():
        raise InputError(f"{name}: no such checkpoint file")
    try:
        if path.suffix == ".safetensors":
            device = map_location if isinstance(map_location, str | torch.device) else "cpu"
            return {key: value.to(device) for key, value in safetensors.torch.load(path.read_bytes()).items()}
        with torch.serialization.safe_globals(_stock_globals()):
            checkpoint = torch.load(
                path if content is None else io.BytesIO(content), map_location=map_location, weights_only=True
            )
    except pickle.UnpicklingError:
        raise InputError(f"{name}: not a checkpoint, or it holds code as well as weights") from None
    except Exception as error:
        raise InputError(f"{name}: the checkpoint is cut short or damaged ({error})") from None
    if not isinstance(checkpoint, dict):
        raise InputError(f"{name}: holds a {type(checkpoint).__name__}, not a checkpoint")
    if checkpoint.get("meta", {}).get("mmsrdet_format", 0) > CHECKPOINT_FORMAT:
        raise InputError(f"{name}: written by a newer mmsrdet; upgrade to read it")
    return checkpoint


def read_checkpoint(source: PathLike, map_location: Any = "cpu") -> dict[str, Any]:
    """Read a `.pth` or `.safetensors` file without running any code that it holds.

    Args:
        source: a path, a URL, `hf://OWNER/MODEL[/FILE]`, or a name in one of mmengine's catalogues.
        map_location: as for `torch.load`.
    """
    source = str(source)
    loader = CheckpointLoader._get_checkpoint_loader(source)
    if not source.startswith(SCHEMES) and loader is not CheckpointLoader._schemes[""]:
        return loader(source, map_location)  # an object store, or a scheme that the user has registered
    address = address_of(source)
    path = local_file(address)
    try:
        checkpoint = _read_file(path, source, map_location)
    except InputError:
        if path == cached_copy(address):
            path.unlink(missing_ok=True)  # so that a broken download is made again
        raise
    return _process_mmcls_checkpoint(checkpoint) if source.startswith("mmcls://") else checkpoint


def checkpoint_in(content: bytes, path: Path) -> dict[str, Any]:
    """`read_checkpoint` for what was read from the `.pth` file `path`, which may since have been replaced."""
    return _read_file(path, str(path), "cpu", content)


def load_from_safe(source: str, map_location: Any = None) -> dict[str, Any]:
    """`read_checkpoint` as a loader for mmengine, which logs the end of its name."""
    return read_checkpoint(source, map_location)


@contextmanager
def safe_loading() -> Iterator[None]:
    """Within the block, mmengine reads every file and URL with `read_checkpoint`.

    Its own loaders fail on a stock Runner's checkpoints under today's torch, and run the code in a downloaded one.
    """
    before = CheckpointLoader._schemes.copy()
    replaced = ["", *SCHEMES]
    CheckpointLoader.register_scheme(replaced, load_from_safe, force=True)
    try:
        yield
    finally:
        for scheme in replaced:
            if scheme in before:
                CheckpointLoader._schemes[scheme] = before[scheme]
            else:
                del CheckpointLoader._schemes[scheme]


def weights_of(checkpoint: Mapping[str, Any]) -> dict[str, Tensor]:
    state = checkpoint.get("state_dict", checkpoint)
    return {key.removeprefix("module."): value for key, value in state.items()}


def classes_of(checkpoint: Mapping[str, Any]) -> tuple[str, ...] | None:
    """The class names that a checkpoint records, in mmdet 3's way or mmdet 2's."""
    meta = checkpoint.get("meta", {})
    names = {key.lower(): value for key, value in meta.get("dataset_meta", meta).items()}.get("classes")
    if isinstance(names, str):
        return (names,)
    return tuple(names) if names else None


def decoding_of(checkpoint: Mapping[str, Any]) -> Decoding | None:
    """How images were read for these weights, or None for a checkpoint that was trained without us."""
    meta = checkpoint.get("meta", {})
    recorded = meta.get("dataset_meta", {}).get("decoding")
    return Decoding.from_data(recorded) if recorded or "mmsrdet_format" in meta else None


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
        items = [_plain(item) for item in value]
        return items if isinstance(value, list) else tuple(items)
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
