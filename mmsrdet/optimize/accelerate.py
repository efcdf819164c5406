"""Speed-ups that change neither a model's weights nor, beyond rounding, its results."""

import ctypes
import os
import platform
from typing import Any

import torch
from mmcv.ops import RoIAlign
from torch import nn

from .roi_align import GatherRoIAlign

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def reuse_freed_memory() -> None:
    """Stop glibc from returning each freed feature map to the system, to be faulted in again next step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 1 << 28)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)


def keep_compiled_kernels() -> None:
    """oneDNN compiles a kernel for each layer and input size. Its 1024 places do not last an epoch of mixed sizes.

    The variables are read at the process's first convolution.
    """
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "12288")


def accelerate(model: nn.Module) -> None:
    """Switch `model` to channels-last convolutions and the gathering RoIAlign."""
    reuse_freed_memory()
    model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    layer: Any
    for parent in list(model.modules()):
        for name, layer in parent.named_children():
            if type(layer) is RoIAlign and layer.aligned and (layer.sampling_ratio, layer.pool_mode) == (0, "avg"):
                setattr(parent, name, GatherRoIAlign(layer.output_size, layer.spatial_scale))
