"""What this machine has to compute with. Only one with an accelerator's driver loads torch to find out."""

import os
import shutil
from functools import cache
from typing import NamedTuple

from ..optimize.cores import usable_cores

_DRIVER_FILES = "/dev/nvidiactl", "/dev/kfd", "/dev/dxg"  # NVIDIA's, AMD's, and either under WSL
_DRIVER_TOOLS = "nvidia-smi", "npu-smi", "cnmon", "mthreads-gmi"  # for the kinds of device that mmengine knows
_SHARED_MEMORY = "/dev/shm"


class Gpu(NamedTuple):
    name: str
    memory: int  # in bytes
    capability: tuple[int, int]


class Machine(NamedTuple):
    cores: int
    logical_cores: int
    gpu: Gpu | None = None  # the first that torch can use
    shared_memory: int | None = None  # the bytes through which loader workers pass batches, where there is a limit


def device_for_torch() -> str:
    """`device.default_device()`."""
    if not any(map(os.path.exists, _DRIVER_FILES)) and not any(map(shutil.which, _DRIVER_TOOLS)):
        return "cpu"

    from .device import default_device

    return default_device()


def _first_gpu() -> Gpu:
    import torch

    found = torch.cuda.get_device_properties(0)
    return Gpu(found.name, found.total_memory, (found.major, found.minor))


@cache
def this_machine() -> Machine:
    return Machine(
        cores=usable_cores(),
        logical_cores=usable_cores(logical=True),
        gpu=_first_gpu() if device_for_torch() == "cuda" else None,
        shared_memory=shutil.disk_usage(_SHARED_MEMORY).free if os.path.isdir(_SHARED_MEMORY) else None,
    )
