"""Writing a short config for a user's data, on top of one of ours."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ..datasets.readers import open_data
from ..datasets.sizing import Sizing
from ..datasets.source import Source, labels_of
from ..errors import InputError, raise_all
from ..files import PathLike, write_text
from ..runs.config_files import assignment
from ..runs.folder import RunFolder
from .recipes import TrainingData, settings_for


def _dataset(source: Source, root: str) -> dict[str, Any]:
    """The fields that differ from the defaults. `split` is always given, as the parent sets one."""
    default = asdict(Source(root))
    return {key: value for key, value in asdict(source).items() if value != default[key] or key == "split"}


def new_config(train: Source, val: Source, recipe: str, out: PathLike, *, teacher: PathLike | None = None) -> None:
    """Check the data and write the config. `out` must not exist."""
    labels = labels_of(train)
    classes = tuple(labels.classes)
    raise_all(
        "The data cannot be used", list(dict.fromkeys(labels.errors + labels_of(val).with_classes(classes).errors))
    )
    if not labels.has_objects:
        raise InputError(f"{labels.source}: has no objects to train on")
    sizing = Sizing.of(labels)
    flip = open_data(Path(train.data_root, train.ann_file)).format != "tt100k"  # a mirrored sign is another sign
    settings = settings_for(recipe, TrainingData(sizing, len(classes), len(labels.records), flip))
    if teacher is not None:
        settings.model["teacher"] = dict(run=os.path.abspath(teacher))
    training = _dataset(train, train.data_root) | dict(pipeline=settings.train_pipeline)
    validation = _dataset(val, train.data_root) | dict(pipeline=settings.test_pipeline)
    sizes = ", ".join(f"{size:.0f}" for size in np.percentile(sizing.sizes, [10, 50, 90]))
    lines = [
        f"# {len(labels.records)} training images with {len(sizing.boxes)} objects.",
        f"# At a scale of {sizing.scale:g}, the 10th, 50th and 90th percentiles of object size are {sizes} px.",
        assignment("_base_", f"mmsrdet::{settings.parent}"),
        "",
        assignment("data_root", train.data_root),
        assignment("classes", classes),
        assignment("train_dataloader", dict(dataset=training)),
        assignment("val_dataloader", dict(dataset=validation)),
        "test_dataloader = val_dataloader",
        "",
        assignment("model", settings.model),
        "",
        *(assignment(*item) for item in settings.others.items()),
    ]
    write_text(out, "\n".join(lines) + "\n")


def check_request(recipe: str, out: PathLike, teacher: PathLike | None) -> None:
    """What can be refused before the data is read."""
    if Path(out).exists():
        raise InputError(f"{out}: already exists; remove it or choose another name")
    if Path(out).suffix != ".py":
        raise InputError(f"{out}: a config's name must end in .py")
    if (recipe == "imitation") != (teacher is not None):
        raise InputError("--teacher RUN goes with --recipe imitation, which needs it")
    if teacher is not None:
        RunFolder.open(teacher)
