"""Speed-ups that lie in the process rather than in a model."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_KERNEL_CACHES = ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY")
_borrowed = ContextVar("borrowed", default=False)


def _keep_compiled_kernels() -> list[str]:
    """oneDNN compiles a kernel for each layer and input size. Its 1024 places do not last an epoch of mixed sizes.

    The variables are read at the process's first convolution. Returns those that the user had not set.
    """
    unset = [name for name in _KERNEL_CACHES if name not in os.environ]
    os.environ.update(dict.fromkeys(unset, "12288"))
    return unset


def tune_process() -> None:
    """For a process that is ours, such as a training command. It cannot be undone, so `borrowed_process` skips it.

    It also stops glibc from returning each freed feature map to the system, to be faulted in again next step.
    """
    if _borrowed.get():
        return
    _keep_compiled_kernels()
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 1 << 28)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)


@contextmanager
def warming_up() -> Iterator[None]:
    """For a model's first run in someone else's process: most of the gain of `tune_process`, with no setting left."""
    # Once it has freed a block of up to 32 MB, glibc by itself keeps blocks of that size for reuse.
    np.empty(31 << 20, np.uint8)
    added = _keep_compiled_kernels()
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


@contextmanager
def borrowed_process() -> Iterator[None]:
    """For a command's work in someone else's process: `warming_up` takes the place of `tune_process`."""
    token = _borrowed.set(True)
    try:
        with warming_up():
            yield
    finally:
        _borrowed.reset(token)
