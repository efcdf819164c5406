import numpy as np
import pytest
import torch
from helpers import CONFIGS, batch, tool
from PIL import Image
from torch import nn

from mmsrdet.engine.models import load_model
from mmsrdet.reports.feature_pictures import MATCHED, distances, mask_figure, roi_features
from mmsrdet.reports.receptive_field import Field, drrf, fields_of
from mmsrdet.reports.side_by_side import draw_side_by_side, zoom_windows
from mmsrdet.reports.trace_fields import trace_fields
from mmsrdet.runs.config_files import read_config


def test_the_supplements_discrepancies(tmp_path):
    done = tool("receptive_field", "--field", 291, 16, "--format", "csv", "--plot", tmp_path / "8.png")
    assert done.stdout.splitlines()[1].endswith(",291,16,1.95,0.97") and Image.open(tmp_path / "8.png").width > 500
    w = np.array([1, 7, 100])
    assert drrf(Field(291, 16), w) == pytest.approx(2 - w / (291 / 16 - 1 + w))  # (7)
    assert drrf(Field(291, 16), w, 582) == pytest.approx(1 - 1 / (582 / 16 - 1 + w))  # (8)


@pytest.mark.parametrize(
    ("name", "size"),
    [("base_r50_voc", 267), ("base_r101_voc", 811), ("base_mobilenet_voc", 219), ("base_vgg16_voc", 196)],
)
def test_the_fields_of_the_papers_backbones(name, size):
    assert fields_of("it", read_config(CONFIGS / f"baselines/{name}.py")) == {"it": (size, 16)}


def test_a_traced_field_is_the_reach_of_the_gradient():
    network = nn.Sequential(nn.Conv2d(3, 1, 5, 2), nn.AvgPool2d(2), nn.Conv2d(1, 1, (1, 3), dilation=2), nn.Tanh())
    image = torch.zeros(1, 3, 64, 64, requires_grad=True)
    (columns,) = torch.autograd.grad(network(image)[0, 0, 3, 3], image)[0].abs().sum((0, 1, 2)).nonzero().T
    assert trace_fields(network) == [(columns.max() - columns.min() + 1, 4)]


def test_feature_distances(sr_run):
    assert distances({MATCHED: torch.tensor([[3.0, 4]]), "x": torch.tensor([[3.0, 3]])})["x"].item() == pytest.approx(
        0.2
    )
    features = roi_features(load_model(sr_run), batch([])[0], torch.tensor([[32.0, 16, 96, 80]]), "exact")
    low, resolved, naive, matched = (value.item() for value in distances(features).values())
    assert 0 == matched < low < naive and resolved != low


def test_the_mask_shrinks_as_psi_grows(fast_run, tmp_path):
    cells = [int(axes.get_title().split()[-2]) for axes in mask_figure(fast_run, [0.1, 0.5, 0.9]).axes]
    assert cells[0] > cells[1] > cells[2] > 0
    done = tool("feature_pictures", fast_run.path, "--out", tmp_path, "--count", 1)
    assert [Image.open(path).width > 500 for path in done.stdout.split()] == [True, True]


def test_crops_go_to_the_smallest_objects_and_stay_in_the_image():
    boxes = np.array([[100, 100, 190, 190], [0, 0, 10, 10], [12, 12, 24, 24], [280, 90, 300, 110]], float)
    assert np.array(zoom_windows(boxes, 300, 200)).tolist() == [[0, 0, 32, 32], [240, 70, 300, 130]]


def test_hits_are_green_and_misses_blue(run_that_finds, tmp_path):
    (path,) = draw_side_by_side(
        [run_that_finds("all", True), run_that_finds("$no_^ne$", False)], tmp_path / "out", count=1
    )
    hits, misses, _ = np.array_split(np.array(Image.open(path).convert("RGB"), int)[:-50], 3, axis=1)
    green, blue = (0x00, 0xE0, 0x40), (0x20, 0x80, 0xFF)
    shown = [(abs(panel - colour) < 30).all(2).sum() > 50 for panel in (hits, misses) for colour in (green, blue)]
    assert shown == [True, False, False, True]
