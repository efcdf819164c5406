"""Working in someone else's process, such as a notebook's: all that a Runner changes there is put back."""

import multiprocessing
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import cv2
import torch
from mmengine.logging import MessageHub, MMLogger
from mmengine.registry import DefaultScope
from mmengine.utils import ManagerMixin
from mmengine.visualization import Visualizer

from ..datasets.source import forget_labels
from ..errors import hide_libraries_warnings
from ..optimize.process import borrowed_process
from .random_state import random_state_kept


@contextmanager
def _current_instance_kept(kind: type[ManagerMixin]) -> Iterator[None]:
    """mmengine keeps each instance for ever, and the latest is the one that everybody gets."""
    before = kind._instance_dict.copy()
    try:
        yield
    finally:
        kind._instance_dict.clear()
        kind._instance_dict.update(before)


def _undo_settings(undo: ExitStack) -> None:
    undo.callback(cv2.setNumThreads, cv2.getNumThreads())
    undo.callback(multiprocessing.set_start_method, multiprocessing.get_start_method(allow_none=True), force=True)
    undo.callback(
        torch.use_deterministic_algorithms,
        torch.are_deterministic_algorithms_enabled(),
        warn_only=torch.is_deterministic_algorithms_warn_only_enabled(),
    )
    for flag in ("benchmark", "deterministic"):
        undo.callback(setattr, torch.backends.cudnn, flag, getattr(torch.backends.cudnn, flag))
    if sys.platform != "win32":
        import resource

        undo.callback(resource.setrlimit, resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE))


@contextmanager
def process_restored() -> Iterator[None]:
    """Data is read afresh in the block, as files may have changed since an earlier one."""
    with ExitStack() as undo:
        _undo_settings(undo)
        for context in (borrowed_process(), random_state_kept(), warnings.catch_warnings(), torch.enable_grad()):
            undo.enter_context(context)
        for kind in (MMLogger, MessageHub, Visualizer, DefaultScope):
            undo.enter_context(_current_instance_kept(kind))
        hide_libraries_warnings()
        forget_labels()
        undo.callback(forget_labels)
        yield
