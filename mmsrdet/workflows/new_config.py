"""Writing a short config for a user's data, on top of one of ours."""

import math
import os
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..datasets.readers import open_data
from ..datasets.sizing import Sizing
from ..datasets.source import Source, labels_of
from ..errors import InputError, raise_all
from ..files import PathLike, write_text
from ..runs.config_files import assignment
from ..runs.folder import RunFolder


def _limits(sizing: Sizing) -> int:
    """Detections to keep in an image: half as many again as the most crowded one has objects."""
    return max(100, math.ceil(sizing.per_image.max() * 1.5 / 50) * 50)


def _two_stage(sizing: Sizing, classes: int, scales: list[float]) -> dict[str, Any]:
    most = _limits(sizing)
    proposals = most if most == 100 and sizing.crop is None else max(2 * most, 300)
    rois = min(max(64, 2 ** math.ceil(math.log2(4 * sizing.per_image.mean()))), 512)
    return dict(
        rpn_head=dict(anchor_generator=dict(scales=scales, ratios=sizing.ratios)),
        roi_head=dict(bbox_head=dict(num_classes=classes)),
        train_cfg=dict(
            rpn_proposal=dict(nms_pre=6 * proposals, max_per_img=2 * proposals), rcnn=dict(sampler=dict(num=rois))
        ),
        test_cfg=dict(rpn=dict(nms_pre=6 * proposals, max_per_img=proposals), rcnn=dict(max_per_img=most)),
    )


def _base(sizing: Sizing, classes: int) -> dict[str, Any]:
    return _two_stage(sizing, classes, [size / 16 for size in sizing.anchor_sizes()])


def _fpn(sizing: Sizing, classes: int) -> dict[str, Any]:
    return _two_stage(sizing, classes, sizing.pyramid_scales())


def _sr(sizing: Sizing, classes: int) -> dict[str, Any]:
    model, area = _base(sizing, classes), sizing.small_side**2
    model["roi_head"].update(small_area=area, loss_content=dict(upper=area), loss_adversarial=dict(threshold=area))
    return model


def _sr_fast(sizing: Sizing, classes: int) -> dict[str, Any]:
    """Anchors go to the nearest object, so one square of about the right size does for each cell."""
    model = _two_stage(sizing, classes, [max(sizing.pyramid_scales()[0], 3)])
    model["rpn_head"]["anchor_generator"]["ratios"] = [1.0]
    model["roi_head"]["small_area"] = (sizing.small_side * 3 // 2) ** 2
    proposals = max(100, math.ceil(sizing.per_image.mean() / 5) * 50)
    model["train_cfg"]["rpn_proposal"] = dict(nms_pre=proposals, max_per_img=proposals)
    sampler = model["train_cfg"]["rcnn"]["sampler"]
    sampler["num"] += sampler["num"] // 2  # room for the jittered copies
    return model


def _light(sizing: Sizing, classes: int) -> dict[str, Any]:
    return dict(
        bbox_head=dict(num_classes=classes, anchor_generator=dict(base_sizes=[sizing.anchor_shapes()])),
        test_cfg=dict(nms_pre=3 * _limits(sizing), max_per_img=_limits(sizing)),
    )


class Recipe(NamedTuple):
    parent: str
    model: Callable[[Sizing, int], dict[str, Any]]
    steps: int = 3000  # what the schedule aims at
    batch: int = 2  # the parent's
    small_crops: bool = False


RECIPES = {
    "base": Recipe("baselines/base_r18.py", _base),
    "fpn": Recipe("baselines/fpn_r18.py", _fpn),
    "sr": Recipe("sr/sr_r18.py", _sr),
    "sr-fast": Recipe("sr/sr_fast_r18.py", _sr_fast),
    "light": Recipe("imitation/light.py", _light, 9000, 4, True),
    "imitation": Recipe("imitation/light_imitation.py", lambda *data: dict(student=_light(*data)), 9000, 4, True),
}


def _dataset(source: Source, root: str) -> dict[str, Any]:
    """The fields that differ from the defaults. `split` is always given, as the parent sets one."""
    default = asdict(Source(root))
    return {key: value for key, value in asdict(source).items() if value != default[key] or key == "split"}


def _loaders(train: Source, val: Source, scale: float, crop: int | None) -> dict[str, Any]:
    training, validation = _dataset(train, train.data_root), _dataset(val, train.data_root)
    mirror = open_data(Path(train.data_root, train.ann_file)).format != "tt100k"  # a mirrored sign is another sign
    if scale != 1 or crop or not mirror:
        load, pack = dict(type="LoadImageFromFile"), dict(type="PackDetInputs")
        resize = dict(type="Resize", scale_factor=scale, keep_ratio=True)
        cut = [dict(type="ObjectCrop", size=(crop, crop))] if crop else []
        flip = [dict(type="RandomFlip", prob=0.5)] if mirror else []
        training["pipeline"] = [load, dict(type="LoadAnnotations", with_bbox=True), resize, *cut, *flip, pack]
        validation["pipeline"] = [load, resize, pack]
    return dict(train_dataloader=dict(dataset=training), val_dataloader=dict(dataset=validation))


def _schedule(recipe: str, images: int) -> dict[str, Any]:
    steps = math.ceil(images / RECIPES[recipe].batch)
    epochs = min(max(round(RECIPES[recipe].steps / steps), 6), 200)
    settings: dict[str, Any] = dict(train_cfg=dict(max_epochs=epochs))
    if recipe == "sr":
        lengths = dict(sr=round(epochs * 2 / 3), finetune=round(epochs / 6))
        settings["stages"] = {name: dict(train_cfg=dict(max_epochs=length)) for name, length in lengths.items()}
    if steps < 100:
        settings["default_hooks"] = dict(checkpoint=dict(interval=math.ceil(100 / steps)))
    return settings


def _tiles(sizing: Sizing) -> dict[str, Any]:
    if sizing.tile is None:
        return {}
    return dict(
        val_cfg=dict(type="TiledValLoop", tile=sizing.tile), test_cfg=dict(type="TiledTestLoop", tile=sizing.tile)
    )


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
    model = RECIPES[recipe].model(sizing, len(classes))
    if teacher is not None:
        model["teacher"] = dict(run=os.path.abspath(teacher))
    loaders = _loaders(train, val, sizing.scale, sizing.small_crop if RECIPES[recipe].small_crops else sizing.crop)
    sizes = ", ".join(f"{size:.0f}" for size in np.percentile(sizing.sizes, [10, 50, 90]))
    lines = [
        f"# {len(labels.records)} training images with {len(sizing.boxes)} objects.",
        f"# At a scale of {sizing.scale:g}, the 10th, 50th and 90th percentiles of object size are {sizes} px.",
        assignment("_base_", f"mmsrdet::{RECIPES[recipe].parent}"),
        "",
        assignment("data_root", train.data_root),
        assignment("classes", classes),
        *(assignment(*item) for item in loaders.items()),
        "test_dataloader = val_dataloader",
        "",
        assignment("model", model),
        "",
        *(assignment(*item) for item in (_schedule(recipe, len(labels.records)) | _tiles(sizing)).items()),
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
