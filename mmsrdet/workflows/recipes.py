"""The recipes of `new_config`: a model, its pipelines and its schedule, sized for a data set."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ..datasets.sizing import Sizing


class TrainingData(NamedTuple):
    """What a recipe is told about the training split."""

    sizing: Sizing
    classes: int
    images: int
    flip: bool  # whether a mirrored object keeps its class


class Settings(NamedTuple):
    """What a recipe writes into a config."""

    parent: str  # the shipped config that it inherits
    scale: float  # by which the pipelines resize an image
    train_pipeline: list[dict[str, Any]]
    test_pipeline: list[dict[str, Any]]
    model: dict[str, Any]
    others: dict[str, Any]  # further top-level settings, such as the schedule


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


def settings_for(name: str, data: TrainingData) -> Settings:
    """The recipe of this name, sized for `data`."""
    recipe, sizing = RECIPES[name], data.sizing
    crop = sizing.small_crop if recipe.small_crops else sizing.crop
    load, pack = dict(type="LoadImageFromFile"), dict(type="PackDetInputs")
    resize = dict(type="Resize", scale_factor=sizing.scale, keep_ratio=True)
    train_pipeline: list[dict[str, Any]] = [load, dict(type="LoadAnnotations", with_bbox=True), resize]
    if crop:
        train_pipeline.append(dict(type="ObjectCrop", size=(crop, crop)))
    if data.flip:
        train_pipeline.append(dict(type="RandomFlip", prob=0.5))
    return Settings(
        parent=recipe.parent,
        scale=sizing.scale,
        train_pipeline=[*train_pipeline, pack],
        test_pipeline=[load, resize, pack],
        model=recipe.model(sizing, data.classes),
        others=_schedule(name, data.images) | _tiles(sizing),
    )
