"""Sizing sr-fast for a data set: its mosaics, its levels, its limits and its length."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..datasets.cells import count_samples, is_cut
from ..datasets.sizing import FAST_INPUTS, Sizing
from .recipe_types import Request, Settings, TrainingData, detection_limit, resize_by, tiled_loops, whole_pipeline


class Size(NamedTuple):
    steps: int  # for a data set of `_FULL_OBJECTS`
    channels: list[int]  # of the backbone's maps at strides 8, 16 and 32


SIZES = {
    "n": Size(4000, [64, 96, 128]),
    "s": Size(6000, [40, 112, 160]),
    "m": Size(20_000, [128, 256, 512]),
}
DEFAULT_SIZE = "s"

_MOSAIC_SIDES = 256, 512
_ROOM = 1.2  # a network that sees large objects only against the mosaic's border fails on them in a whole image
_PYRAMID_SIDE = 352  # with mosaics of this side or more, objects are too large for one level
_CELL_SIDES = 512, 2048  # in the files' pixels
_STEP_PIXELS = 3 * 256**2
_FULL_OBJECTS = 2000
_LEAST_PASSES = 2  # over a large data set
_EPOCHS = 10
_LEAST_EPOCH = 40  # steps


def mosaic_side(sizing: Sizing) -> int:
    """The side of a mosaic that holds nearly any object whole."""
    return int(np.clip(math.ceil(_ROOM * np.percentile(sizing.sides.max(1), 99) / 32) * 32, *_MOSAIC_SIDES))


def _with_backbone(name: str, strides: list[int]) -> dict[str, Any]:
    from ..models import TimmBackbone  # loads torch

    backbone = TimmBackbone(name=name, out_strides=strides)
    return dict(
        data_preprocessor=backbone.normalisation,
        backbone=dict(name=name, out_strides=strides, init_cfg=dict(checkpoint=backbone.hub_weights)),
        neck=dict(in_channels=backbone.channels),
    )


def _model(sizing: Sizing, classes: int, size: Size, backbone: str | None) -> dict[str, Any]:
    most = detection_limit(sizing)
    model: dict[str, Any] = dict(
        rpn_head=dict(num_classes=classes),
        roi_head=dict(bbox_head=dict(num_classes=classes)),
        test_cfg=dict(rpn=dict(nms_pre=6 * most, max_per_img=2 * most), rcnn=dict(max_per_img=most)),
    )
    strides = [8, 16]
    if mosaic_side(sizing) >= _PYRAMID_SIDE:
        strides = [8, 16, 32]
        model.update(backbone=dict(out_strides=strides), neck=dict(in_channels=size.channels))
        model["rpn_head"]["strides"] = strides
        model["roi_head"]["bbox_roi_extractor"] = dict(featmap_strides=strides, finest_scale=64)
    return model | (_with_backbone(backbone, strides) if backbone else {})


def fast_settings(request: Request, data: TrainingData) -> Settings:
    name = request.size or DEFAULT_SIZE
    size = SIZES[name]
    sizing = data.sizing.at_scale(data.sizing.scale_for(FAST_INPUTS[name]))
    side = mosaic_side(sizing)
    batch = max(round(_STEP_PIXELS / side**2), 2)

    # A large image is served in cells, which are read without decoding all of it.
    cell = round(max(2 * side / sizing.scale, np.clip(_ROOM * sizing.sides.max() / sizing.scale, *_CELL_SIDES)))
    mosaic = dict(type="CropMosaic", size=side, scale_factor=sizing.scale)
    dataset: dict[str, Any] = dict(pipeline=whole_pipeline(mosaic, flip=data.flip))
    if any(is_cut(record, cell) for record in data.labels.records):
        dataset["cell"] = cell

    # The work is counted in pixels, so that larger mosaics do not make the run longer.
    steps = size.steps * _STEP_PIXELS / (batch * side**2) * np.clip((len(sizing.boxes) / _FULL_OBJECTS) ** 0.5, 0.25, 1)
    steps = request.length * max(steps, _LEAST_PASSES * count_samples(data.labels, dataset.get("cell")) / batch)
    epochs = int(np.clip(steps // _LEAST_EPOCH, 1, _EPOCHS))
    return Settings(
        parent=f"sr/sr_fast_{name}.py",
        scale=sizing.scale,
        train_loader=dict(batch_size=batch, sampler=dict(length=math.ceil(steps / epochs) * batch), dataset=dataset),
        test_pipeline=whole_pipeline(resize_by(sizing.scale)),
        model=_model(sizing, data.classes, size, request.backbone),
        others=dict(train_cfg=dict(max_epochs=epochs)) | tiled_loops(sizing),
    )
