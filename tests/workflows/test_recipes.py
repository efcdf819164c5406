import numpy as np
import pytest

from mmsrdet.datasets.records import Box, Labels, Record
from mmsrdet.datasets.sizing import Sizing
from mmsrdet.workflows.recipes import RECIPES


def sizing_of(side, sizes, per_image=1):
    boxes = [[Box("a", (5, 5, 5 + size, 5 + 2 * size))] * per_image for size in np.array(sizes) / 2**0.5]
    return Sizing.of(Labels("", {"a": 1}, [Record(n, "", side, side, boxes=own) for n, own in enumerate(boxes)]))


def test_images_shrink_only_as_far_as_the_objects_allow():
    assert [(s.scale, s.crop) for s in (sizing_of(500, [99]), sizing_of(4000, [400]))] == [(1, None), (0.2, None)]
    assert [(s.scale, s.crop) for s in (sizing_of(4000, [64]), sizing_of(2048, [10]))] == [(0.5, 640), (1, 640)]


def test_only_very_large_inputs_are_validated_in_tiles():
    assert [sizing_of(*data).tile for data in [(2048, [10]), (4000, [64]), (4000, [10]), (8000, [64])]] == [
        None,
        None,
        768,
        1536,
    ]


def test_anchors_thresholds_and_limits_follow_the_objects():
    sizing = sizing_of(700, np.geomspace(40, 160, 50), per_image=300)
    assert (sizing.ratios, sizing.small_side) == ([2], 80)
    assert sizing.best_overlaps(16, sizing.anchor_sizes()).min() > 0.45
    assert all(h == pytest.approx(2 * w, abs=1) for w, h in sizing.anchor_shapes())
    limits = RECIPES["base"].model(sizing, 1)["test_cfg"]
    assert 300 < limits["rcnn"]["max_per_img"] < limits["rpn"]["max_per_img"]
