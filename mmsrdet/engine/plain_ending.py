"""Ending a run on images as they really are."""

from collections.abc import Iterator
from typing import Any

from mmcv.transforms import RandomFlip
from mmdet.registry import HOOKS
from mmengine.dataset import Compose
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..datasets.mosaic import CropMosaic
from ..errors import InputError


def _pipelines(dataset: Any) -> Iterator[Compose]:
    """With those of the data sets that it wraps or joins."""
    if hasattr(dataset, "pipeline"):
        yield dataset.pipeline
    for inner in getattr(dataset, "datasets", None) or ([dataset.dataset] if hasattr(dataset, "dataset") else []):
        yield from _pipelines(inner)


@HOOKS.register_module()
class PlainEndingHook(Hook):
    """Trains the last `share` of the epochs with no `RandomFlip`, and with each `CropMosaic` made plain.

    Labels have habits that are counted in the files' own pixels, such as a spare pixel at the right. Flips and zoom
    hide those from the network, and a fraction of a pixel matters to a small box.
    """

    def __init__(self, share: float = 0.2) -> None:
        if not 0 <= share <= 1:
            raise InputError(f"PlainEndingHook: share is {share}; it must be from 0 to 1")
        self.share, self.begun = share, False

    def before_train_epoch(self, runner: Runner) -> None:
        if self.begun or runner.epoch < round((1 - self.share) * runner.max_epochs):
            return
        self.begun = True
        for pipeline in _pipelines(runner.train_dataloader.dataset):
            steps = (step for step in pipeline.transforms if not isinstance(step, RandomFlip))
            pipeline.transforms = [step.plain() if isinstance(step, CropMosaic) else step for step in steps]
        runner.train_dataloader._iterator = None  # persistent workers hold the old pipeline, and so start again
