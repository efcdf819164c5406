import json

import cv2
import numpy as np
import pytest

from mmsrdet.datasets.dataset import DetectionDataset
from mmsrdet.datasets.mosaic import CropMosaic, View, class_weights, shift_tone, warp
from mmsrdet.datasets.sampler import FixedLengthSampler
from mmsrdet.errors import InputError

COLOURS = [(255, 0, 0), (0, 0, 255)]


def mosaics(folder, objects, count, **options):
    """Of black 300×200 images with one coloured box each. `objects` are (label, x, y, width, height), or None."""
    images, boxes = [], []
    for number, own in enumerate(objects):
        pixels = np.zeros((200, 300, 3), np.uint8)
        if own:
            label, x, y, width, height = own
            pixels[y : y + height, x : x + width] = COLOURS[label]
            boxes.append(dict(image_id=number, category_id=label, bbox=own[1:]))
        cv2.imwrite(str(folder / f"{number}.png"), pixels)
        images.append(dict(id=number, file_name=f"{number}.png"))
    categories = [dict(id=0, name="blue"), dict(id=1, name="red")]
    (folder / "all.json").write_text(json.dumps(dict(images=images, annotations=boxes, categories=categories)))
    step = dict(type="CropMosaic", size=128, tone=0) | options
    dataset = DetectionDataset(data_root=str(folder), ann_file="all.json", pipeline=[step])
    np.random.seed(0)
    return [dataset[number % len(objects)] for number in range(count)]


def test_boxes_lie_on_their_objects_and_no_object_goes_unlabelled(tmp_path):
    objects = [(0, 0, 0, 20, 12), (1, 140, 90, 9, 30), (0, 250, 150, 50, 50), None]
    for one in mosaics(tmp_path, objects, 80, scale_factor=1.25):
        assert one["img"].shape == (128, 128, 3)
        coloured = np.ptp(one["img"], axis=2) > 127
        for box, label in zip(one["gt_bboxes"].numpy(), one["gt_bboxes_labels"], strict=True):
            x1, y1, x2, y2 = box.round().astype(int)
            assert (one["img"][y1 + 1 : y2 - 1, x1 + 1 : x2 - 1, 2 * label] > 200).all()
            coloured[max(y1 - 1, 0) : y2 + 1, max(x1 - 1, 0) : x2 + 1] = False
        # Only a sliver of under a tenth of an object may be left.
        assert coloured.sum() < 0.1 * (50 * 1.25 * 1.25) ** 2


def test_an_object_larger_than_the_mosaic_is_shrunk_and_shown_whole(tmp_path):
    for one in mosaics(tmp_path, [(0, 20, 10, 260, 130)], 10, focus=1, stretch=0):
        sides = one["gt_bboxes"].widths, one["gt_bboxes"].heights
        assert (sides[0][0], sides[1][0]) == pytest.approx((128, 64), abs=0.01) and not one["gt_ignore_flags"][0]


def test_a_large_object_is_shown_with_its_surroundings():
    mosaic = CropMosaic(size=256)
    view = View(0, None, np.array([999, 999]), np.ones(2), focus=np.array([0, 0, 100, 120]))
    for _ in range(10):
        first, _ = mosaic._windows(view.needed)
        assert (first[2:] - first[:2]).tolist() == [200, 256]


def test_rare_classes_and_empty_ground_are_seen(tmp_path):
    assert class_weights([[0] * 15, [0, 1], []], 3).tolist() == [1, 4, 4]
    made = mosaics(tmp_path, [(0, 50, 50, 8, 8)] * 16 + [(1, 50, 50, 8, 8)] + [None] * 3, 400, focus=1)
    labels = np.concatenate([one["gt_bboxes_labels"] for one in made])
    # A mosaic's own image is one of 20. Each other is the rare one with odds of √4 against 16.
    assert len(labels) == 400 * (3 + 17 / 20)
    assert labels.sum() == pytest.approx(400 * (1 / 20 + 3 * 2 / 18), rel=0.2)


def test_a_crop_has_the_pixels_that_resizing_gives_in_testing():
    image = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
    crop = warp(image, np.array([1.5, 2.0]), np.array([7.0, 9.0]), np.array([50, 30]))
    assert np.abs(crop.astype(int) - cv2.resize(image, (90, 80))[9:39, 7:57]).max() <= 6


def test_a_grey_image_changes_its_tone_and_stays_grey():
    np.random.seed(0)
    image = np.arange(50, 150, dtype=np.uint8).reshape(10, 10, 1).repeat(3, axis=2)
    shifted = shift_tone(image, 1.0)
    assert np.ptp(shifted, axis=2).max() <= 1 and (shifted != image).mean() > 0.5  # OpenCV rounds each channel


def test_it_says_which_data_set_it_needs():
    with pytest.raises(InputError, match="DetectionDataset"):
        CropMosaic(size=128)({})


def epochs_of(images, length, count):
    sampler = FixedLengthSampler(range(images), length, seed=1)
    return [sampler.set_epoch(epoch) or list(sampler) for epoch in range(count)]


@pytest.mark.parametrize("length", [3, 7, 16])
def test_epochs_of_any_length_join_into_whole_passes(length):
    epochs = epochs_of(7, length, 14)
    assert {len(epoch) for epoch in epochs} == {length}
    passes = np.reshape(epochs, (-1, 7))
    assert (np.sort(passes) == np.arange(7)).all() and len(np.unique(passes, axis=0)) > 1


def test_ranks_share_an_epoch(monkeypatch):
    whole, parts = epochs_of(50, 12, 2)[1], []
    for rank in range(2):
        monkeypatch.setattr("mmsrdet.datasets.sampler.get_dist_info", lambda rank=rank: (rank, 2))
        parts.append(epochs_of(50, 12, 2)[1])
    assert parts == [whole[0::2], whole[1::2]]
