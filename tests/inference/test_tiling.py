"""With a stand-in detector that boxes each patch of one colour, cut or not."""

import numpy as np
import pytest
from made_images import Patches, assert_each_once, painted, watch_reads, write_survey

from mmsrdet.datasets.windows import tiles_of
from mmsrdet.errors import InputError
from mmsrdet.inference import Predictor
from mmsrdet.inference.tiling import least_tiles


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


def test_a_very_large_image_is_tiled_unasked_and_blank_tiles_are_skipped():
    model, box = Patches(), [10, 10, 30, 30]
    assert Predictor(model)(np.full((2600, 2600), 255, np.uint8)).boxes.shape == (0, 4)
    assert model.batches == []
    assert_each_once(Predictor(model)(painted((2600, 2600), [box])), [box])
    assert model.batches == [[(704, 704)], [(768, 768)]]  # one tile of sixteen, and the shrunk image


def test_a_model_with_fixed_caps_finds_every_object_of_a_large_crowded_image():
    corners = np.mgrid[10:1400:100, 10:900:100].reshape(2, -1).T
    boxes = np.hstack([corners, corners + 20]).tolist()
    assert len(boxes) == 126
    assert_each_once(Predictor(Patches(cap=40))(painted((1400, 900), boxes)), boxes)


def test_a_result_that_fixed_caps_have_not_cut_short_is_the_whole_images():
    model = Patches(cap=40)
    image = painted((1400, 900), [[x, 300, x + 150, 600] for x in range(0, 1400, 200)])
    assert np.array_equal(Predictor(model)(image).boxes, model.find(image).boxes)


def test_a_survey_is_read_a_window_at_a_time(tmp_path, monkeypatch):
    boxes = [[5, 5, 45, 35], [1000, 810, 1040, 850], [3000, 1500, 3900, 1900], [4160, 1960, 4200, 2000]]
    path = write_survey(tmp_path / "survey.tif", (4200, 2000), boxes)
    areas = watch_reads(monkeypatch)
    assert_each_once(Predictor(Patches(channels=[2]), bands=(5, 1, 2))(path), boxes, 0.97)
    assert max(areas) < 1030**2


def work_of(model):
    return sum(height * width for batch in model.batches for height, width in batch)


@pytest.mark.parametrize("seed", range(20))
def test_the_least_tiles_cover_the_image_and_overlap_by_a_step(seed):
    rng = np.random.default_rng(seed)
    size, tile, step = tuple(rng.integers(1, 3000, 2)), rng.integers(200, 800), 32 / rng.uniform(0.8, 3)
    tiles = least_tiles(size, tile, step)
    assert tiles.min(0)[:2].tolist() == [0, 0] and tiles.max(0)[2:].tolist() == list(size)
    assert (tiles[:, 2:] - tiles[:, :2]).max() <= tile
    for axis in (0, 1):
        starts, ends = np.unique(tiles[:, axis]), np.unique(tiles[:, axis + 2])
        assert (ends[:-1] - starts[1:] > step - 2).all()


def test_only_an_object_on_a_seam_costs_a_further_tile():
    ground = np.random.default_rng(0).integers(0, 50, (2048, 2048, 3), np.uint8)
    for box, further in ([100, 100, 160, 160], 0), ([380, 100, 470, 160], 192 * 128):
        model = Patches()
        assert_each_once(Predictor(model, tile=512)(ground | painted((2048, 2048), [box])), [box], 0.99)
        assert work_of(model) == 25 * 448**2 + 512**2 + further  # with the image at a quarter of its size


def test_sparse_looks_at_empty_ground_at_half_its_size():
    box, model = [100, 100, 110, 110], Patches()
    image = np.random.default_rng(0).integers(0, 50, (2048, 2048, 3), np.uint8) | painted((2048, 2048), [box])
    assert_each_once(Predictor(model, tile=512, sparse=True)(image), [box], 0.99)
    assert work_of(model) == 25 * 224**2 + 448**2 + 512**2


def test_a_model_of_one_input_size_gets_tiles_of_one_size():
    model, box = Patches(), [200, 100, 290, 160]
    model.scale = None
    assert_each_once(
        Predictor(model, tile=256)(painted((700, 700), [box]) | np.eye(700, dtype=np.uint8)[..., None]), [box]
    )
    assert {shape for batch in model.batches for shape in batch} == {(256, 256)}
    with pytest.raises(InputError, match="sparse saves nothing"):
        Predictor(model, sparse=True)
