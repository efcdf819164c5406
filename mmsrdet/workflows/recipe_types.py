"""What passes between `new_config` and a recipe."""

import math
import os
from pathlib import Path
from typing import Any, NamedTuple

from ..datasets.records import Labels
from ..datasets.sizing import Sizing
from ..files import PathLike

Pipeline = list[dict[str, Any]]
SHIPPED_CONFIGS = Path(__file__).parents[1] / ".mim" / "configs"
RECIPE_NAMES = ("base", "fpn", "sr", "sr-fast", "light", "imitation")


class Request(NamedTuple):
    """What the user asked for."""

    recipe: str | None  # by default that of `from_run`
    size: str | None = None  # of sr-fast
    backbone: str | None = None  # timm's name of one, for sr-fast
    length: float = 1.0  # of the schedule, as a multiple of the recipe's own
    teacher: str | None = None  # a run or a checkpoint
    unlabelled: str | None = None  # a folder of images
    from_run: str | None = None  # the run or the checkpoint to fine-tune

    def with_paths(self, **paths: PathLike | None) -> Request:
        """With these fields set, as absolute paths."""
        whole: dict[str, Any] = {
            name: os.path.abspath(os.path.expanduser(path)) for name, path in paths.items() if path
        }
        return self._replace(**whole)


class TrainingData(NamedTuple):
    """What a recipe is told about the training split."""

    labels: Labels
    sizing: Sizing
    flip: bool  # whether a mirrored object keeps its class

    @property
    def classes(self) -> int:
        return len(self.labels.classes)


class Settings(NamedTuple):
    """What a recipe writes into a config."""

    parent: str  # the shipped config that it inherits
    scale: float  # by which the pipelines resize an image
    train_loader: dict[str, Any]  # with the data set's pipeline, but not where its data is
    test_pipeline: Pipeline
    model: dict[str, Any]
    others: dict[str, Any]  # further top-level settings, such as the schedule


def detection_limit(sizing: Sizing) -> int:
    """Detections to keep in an image: half as many again as the most crowded one has objects."""
    return max(100, math.ceil(sizing.per_image.max() * 1.5 / 50) * 50)


def whole_pipeline(*steps: dict[str, Any], flip: bool = False) -> Pipeline:
    """`steps`, between loading and packing."""
    flips = [dict(type="RandomFlip", prob=0.5)] if flip else []
    return [dict(type="LoadImageFromFile"), *steps, *flips, dict(type="PackDetInputs")]


def resize_by(scale: float) -> dict[str, Any]:
    return dict(type="Resize", scale_factor=scale, keep_ratio=True)


def tiled_loops(sizing: Sizing) -> dict[str, Any]:
    """Validation in tiles, if any image is too large to see whole."""
    if sizing.tile is None:
        return {}
    return dict(
        val_cfg=dict(type="TiledValLoop", tile=sizing.tile), test_cfg=dict(type="TiledTestLoop", tile=sizing.tile)
    )
