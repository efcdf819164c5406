"""The device that our commands work on."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import torch
from mmengine.device import get_device, utils

from ..errors import InputError

_NAMES_OF_CARDS = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]


def has_kernels(capability: tuple[int, int], architectures: Sequence[str]) -> bool:
    """Whether a torch that was built for `architectures`, such as "sm_80" or "compute_90", runs on such a card."""
    for kind, major, minor in re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(architectures)):
        # Machine code runs on the later cards of its own generation, and PTX on all later ones.
        if (int(major), int(minor)) <= capability and (kind == "compute" or int(major) == capability[0]):
            return True
    return False


def _why_no_kernels() -> str | None:
    architectures = torch.cuda.get_arch_list()
    if not (architectures and torch.version.cuda):
        return None
    card = torch.cuda.get_device_properties(0)
    if has_kernels((card.major, card.minor), architectures):
        return None
    return f"the {card.name} (sm_{card.major}{card.minor}), as it was built for {', '.join(architectures)}"


def _why_not_seen() -> str | None:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    try:
        listed = subprocess.run(_NAMES_OF_CARDS, capture_output=True, text=True, timeout=10, check=True).stdout
    except OSError, subprocess.SubprocessError:
        return None
    if not listed.strip():
        return None
    name, _, driver = listed.splitlines()[0].rpartition(", ")
    if torch.version.cuda is None:
        return f"the {name}, as it was built without CUDA"
    return f"the {name}: the driver, {driver}, may be too old for CUDA {torch.version.cuda}"


def why_gpu_is_unusable() -> str | None:
    """None if torch can use the machine's NVIDIA card, or if there is none, or if the user has hidden it."""
    reason = _why_no_kernels() if torch.cuda.is_available() else _why_not_seen()
    return reason and f"torch {torch.__version__} cannot use {reason}"


@cache
def _has_unusable_gpu() -> bool:
    """It says so, once."""
    if reason := why_gpu_is_unusable():
        advice = "https://pytorch.org/get-started/locally has builds of torch for other cards and drivers"
        print(f"warning: this runs on the CPU. {reason}. {advice}.", file=sys.stderr)
    return reason is not None


def default_device() -> str:
    """mmengine's choice, but the CPU for a GPU that torch cannot use, and on Apple silicon.

    mmengine's `InstanceData` cannot be indexed on `mps`.
    """
    device = get_device()
    return "cpu" if device == "mps" or (device in ("cpu", "cuda") and _has_unusable_gpu()) else device


def check_gpu_for_each_rank() -> None:
    ranks, gpus = int(os.environ.get("LOCAL_WORLD_SIZE", 1)), torch.cuda.device_count()
    if get_device() == "cuda" and ranks > gpus:
        raise InputError(f"{ranks} processes were started on this machine, which has {gpus} GPU{'s' * (gpus != 1)}")


@contextmanager
def on_default_device() -> Iterator[None]:
    """Within the block, mmengine's Runner takes `default_device()` too. It has no setting for that."""
    before = utils.DEVICE
    utils.DEVICE = default_device()
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise InputError(
            "the GPU ran out of memory; lower train_dataloader.batch_size, or use smaller images. "
            + ". ".join(str(error).split(". ")[1:3])
        ) from error
    finally:
        utils.DEVICE = before
