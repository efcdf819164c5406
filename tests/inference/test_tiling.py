"""With a stand-in detector that boxes each patch of one colour, cut or not."""

import cv2
import numpy as np
import pytest

from mmsrdet.evaluation.boxes import overlaps
from mmsrdet.inference import Found, Predictor
from mmsrdet.inference.found import Model
from mmsrdet.datasets.windows import tiles_of


class Patches(Model):
    """Blue and green patches are class 0, so that one can lie within another. Red ones are class 1."""

    classes, scale, batch_pixels = {"a": 1, "b": 2}, 1.0, 4 * 256**2

    def __init__(self, brightest_only=False):
        self.batches, self.brightest_only = [], brightest_only

    def __call__(self, images):
        self.batches.append([image.shape[:2] for image in images])
        return [self.find(image) for image in images]

    def find(self, image):
        rows = []
        for channel, label in enumerate([0, 0, 1]):
            marked = image[..., channel] > (254 if self.brightest_only else 127)
            stats = cv2.connectedComponentsWithStats(marked.astype(np.uint8))[2][1:]
            rows += [(x, y, x + w, y + h, 0.9, label) for x, y, w, h, _ in stats]
        rows = np.array(rows, np.float32).reshape(-1, 6)
        return Found(rows[:, :4], rows[:, 4], rows[:, 5].astype(int))


def painted(size, *channels):
    image = np.zeros((*size[::-1], 3), np.uint8)
    for channel, boxes in enumerate(channels):
        for x1, y1, x2, y2 in boxes:
            image[y1:y2, x1:x2, channel] = 255
    return image


def assert_each_once(found, boxes, least=0.9):
    assert len(found) == len(boxes)
    assert (overlaps(np.array(boxes, float), found.boxes.astype(float)).max(1) > least).all()


@pytest.mark.parametrize("size", [(256, 100), (257, 700), (2048, 2048)])
def test_tiles_cover_the_image_and_overlap_by_a_fifth(size):
    tiles = tiles_of(*size, 256)
    assert tiles.min(0)[:2].tolist() == [0, 0] and tiles.max(0)[2:].tolist() == list(size)
    assert len(np.unique(tiles[:, 2:] - tiles[:, :2], axis=0)) == 1
    assert all(np.diff(np.unique(tiles[:, axis])).max(initial=0) <= 205 for axis in (0, 1))


@pytest.mark.parametrize("side", [4, 20, 45, 60, 150, 300])
def test_an_object_is_reported_once_wherever_it_lies(side):
    predictor = Predictor(Patches(), tile=256)
    for start in range(0, 700 - side + 1, 13):
        box = [start, start // 2, start + side, start // 2 + side]
        assert_each_once(predictor(painted((700, 660), [box])), [box])


def test_a_small_object_survives_inside_one_larger_than_a_tile():
    large, small, other = [100, 100, 900, 700], [[200, 240, 216, 262], [250, 400, 290, 440]], [200, 240, 216, 262]
    found = Predictor(Patches(), tile=256)(painted((1200, 900), [large], small, [other]))
    assert_each_once(found, [large, *small, other])
    assert found.labels.sum() == 1


def test_an_object_that_is_lost_when_shrunk_is_joined_from_its_pieces():
    line = [50, 301, 1100, 303]
    assert_each_once(Predictor(Patches(brightest_only=True), tile=256)(painted((1200, 900), [line])), [line])


@pytest.mark.parametrize("seed", range(3))
def test_hundreds_of_objects_are_each_found_once_in_batches(seed):
    rng = np.random.default_rng(seed)
    corners = np.mgrid[0:1500:60, 0:1200:60].reshape(2, -1).T + rng.integers(0, 14, (500, 2))
    boxes = np.hstack([corners, corners + rng.integers(3, 36, (500, 2))]).tolist()
    model = Patches()
    assert_each_once(Predictor(model, tile=256)(painted((1500, 1200), boxes)), boxes, 0.99)
    assert max(map(len, model.batches)) == 4


def test_a_very_large_image_is_tiled_unasked_and_an_empty_one_gives_nothing():
    model = Patches()
    assert Predictor(model)(np.zeros((2600, 2600), np.uint8)).boxes.shape == (0, 4)
    assert {shape for shapes in model.batches for shape in shapes} == {(1024, 1024)}
