"""The recipes of `new_config`: a model, its pipelines and its schedule, sized for a data set."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ..datasets.cells import count_samples
from ..datasets.sizing import Sizing
from .fast_recipe import fast_settings
from .recipe_types import Request, Settings, TrainingData, detection_limit, resize_by, tiled_loops, whole_pipeline


def _two_stage(sizing: Sizing, classes: int, scales: list[float]) -> dict[str, Any]:
    most = detection_limit(sizing)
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


def _light(sizing: Sizing, classes: int) -> dict[str, Any]:
    return dict(
        bbox_head=dict(num_classes=classes, anchor_generator=dict(base_sizes=[sizing.anchor_shapes()])),
        test_cfg=dict(nms_pre=3 * detection_limit(sizing), max_per_img=detection_limit(sizing)),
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
    "light": Recipe("imitation/light.py", _light, 9000, 4, True),
    "imitation": Recipe("imitation/light_imitation.py", lambda *data: dict(student=_light(*data)), 9000, 4, True),
}


def _schedule(recipe: str, images: int, length: float) -> dict[str, Any]:
    steps = math.ceil(images / RECIPES[recipe].batch)
    epochs = max(round(length * min(max(round(RECIPES[recipe].steps / steps), 6), 200)), 1)
    settings: dict[str, Any] = dict(train_cfg=dict(max_epochs=epochs))
    if recipe == "sr":
        lengths = dict(sr=round(epochs * 2 / 3), finetune=max(round(epochs / 6), 1))
        settings["stages"] = {name: dict(train_cfg=dict(max_epochs=own)) for name, own in lengths.items()}
    if steps < 100:
        settings["default_hooks"] = dict(checkpoint=dict(interval=math.ceil(100 / steps)))
    return settings


def settings_for(request: Request, data: TrainingData) -> Settings:
    """The recipe that was asked for, sized for `data`."""
    if request.recipe == "sr-fast":
        return fast_settings(request, data)
    assert request.recipe is not None
    recipe, sizing = RECIPES[request.recipe], data.sizing
    crop = sizing.small_crop if recipe.small_crops else sizing.crop
    steps = [dict(type="LoadAnnotations", with_bbox=True), resize_by(sizing.scale)]
    if crop:
        steps.append(dict(type="ObjectCrop", size=(crop, crop)))
    dataset: dict[str, Any] = dict(pipeline=whole_pipeline(*steps, flip=data.flip))
    if sizing.crop:
        dataset["cell"] = round(sizing.crop / sizing.scale)
    images = count_samples(data.labels, dataset.get("cell"))
    return Settings(
        parent=recipe.parent,
        scale=sizing.scale,
        train_loader=dict(dataset=dataset),
        test_pipeline=whole_pipeline(resize_by(sizing.scale)),
        model=recipe.model(sizing, data.classes),
        others=_schedule(request.recipe, images, request.length) | tiled_loops(sizing),
    )
