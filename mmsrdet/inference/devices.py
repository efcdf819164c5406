"""Where a model is to run, found out without loading torch on a machine that has no accelerator."""

import os
import shutil

from ..optimize.cores import usable_cores

_DRIVER_FILES = "/dev/nvidiactl", "/dev/kfd", "/dev/dxg"  # NVIDIA's, AMD's, and either under WSL
_DRIVER_TOOLS = "nvidia-smi", "npu-smi", "cnmon", "mthreads-gmi"  # for the kinds of device that mmengine knows


def device_for_torch() -> str:
    """`engine.device.default_device()`."""
    if not any(map(os.path.exists, _DRIVER_FILES)) and not any(map(shutil.which, _DRIVER_TOOLS)):
        return "cpu"

    from ..engine.device import default_device

    return default_device()


def cpu_threads() -> int:
    """OMP_NUM_THREADS, or else one for each core that this process may use."""
    stated = os.environ.get("OMP_NUM_THREADS", "")
    return int(stated) if stated.isdecimal() and int(stated) else usable_cores()
