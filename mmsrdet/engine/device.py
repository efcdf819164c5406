"""The device that our commands work on."""

from collections.abc import Iterator
from contextlib import contextmanager

from mmengine.device import get_device, utils


def default_device() -> str:
    """mmengine's choice, but the CPU on Apple silicon: mmengine's `InstanceData` cannot be indexed on `mps`."""
    return "cpu" if get_device() == "mps" else get_device()


@contextmanager
def on_default_device() -> Iterator[None]:
    """Within the block, mmengine's Runner takes `default_device()` too. It has no setting for that."""
    before = utils.DEVICE
    utils.DEVICE = default_device()
    try:
        yield
    finally:
        utils.DEVICE = before
