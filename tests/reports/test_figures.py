import numpy as np
import pytest
import torch
from helpers import CONFIGS, batch
from in_process import printed_by
from made_data import write
from PIL import Image
from torch import nn

from mmsrdet.datasets.records import Box, Labels, Record
from mmsrdet.engine.models import load_model
from mmsrdet.errors import InputError
from mmsrdet.evaluation.boxes import Detections, Truth
from mmsrdet.reports.errors_report import detections_figure, miss_figure, parts_of
from mmsrdet.reports.feature_pictures import MATCHED, distances, mask_figure, roi_features
from mmsrdet.reports.figures import new_figure, save
from mmsrdet.reports.outcome import Outcome
from mmsrdet.reports.receptive_field import Field, drrf
from mmsrdet.reports.side_by_side import caption, draw_side_by_side, marks_of, zooms_on
from mmsrdet.reports.threshold_section import curves_figure
from mmsrdet.reports.trace_fields import fields_of, trace_fields
from mmsrdet.runs.config_files import read_config


def test_the_supplements_discrepancies(tmp_path):
    printed = printed_by("receptive_field", "--field", 291, 16, "--format", "csv", "--plot", tmp_path / "8.png")
    assert printed.splitlines()[1].endswith(",291,16,1.95,0.97") and Image.open(tmp_path / "8.png").width == 650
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
    by_hand = distances({MATCHED: torch.tensor([[3.0, 4]]), "x": torch.tensor([[3.0, 3]])})
    assert by_hand["x"].item() == pytest.approx(1 / 5)
    features = roi_features(load_model(sr_run), batch([])[0], torch.tensor([[32.0, 16, 96, 80]]), "exact")
    low, resolved, naive, matched = (value.item() for value in distances(features).values())
    assert 0 == matched < low < naive and resolved != low


def test_the_mask_shrinks_as_psi_grows(fast_run, tmp_path):
    cells = [int(axes.get_title().split()[-2]) for axes in mask_figure(fast_run, [0.1, 0.5, 0.9]).axes]
    assert cells[0] > cells[1] > cells[2] > 0
    printed = printed_by("feature_pictures", fast_run.path, "--out", tmp_path, "--count", 1, "--psi", 0.5)
    assert [Image.open(path).width for path in printed.split()] == [340, 5 * 170]  # one panel, and five


def test_crops_go_to_the_smallest_objects_and_stay_in_the_image():
    boxes = np.array([[100, 100, 190, 190], [0, 0, 10, 10], [12, 12, 24, 24], [280, 90, 300, 110]], float)
    assert [zoom.window.tolist() for zoom in zooms_on(boxes, 300, 200)] == [[0, 0, 32, 32], [240, 70, 300, 130]]


def test_hits_are_green_and_misses_blue(run_that_finds, tmp_path):
    (path,) = draw_side_by_side(
        [run_that_finds("all", True), run_that_finds("$no_^ne$", False)], tmp_path / "out", count=1
    )
    hits, misses, _ = np.array_split(np.array(Image.open(path).convert("RGB"), int)[:-50], 3, axis=1)
    green, blue = (0x00, 0xE0, 0x40), (0x20, 0x80, 0xFF)
    shown = [(abs(panel - colour) < 30).all(2).sum() > 50 for panel in (hits, misses) for colour in (green, blue)]
    assert shown == [True, False, False, True]


def crowd(names):
    """Three neighbours of the first class, of which the middle one is taken for the second."""
    boxes = [Box(names[0], (x, 0, x + 10, 10)) for x in (0, 8, 16)]
    labels = Labels("", dict(zip(names, (1, 2), strict=True)), [Record(1, "", boxes=boxes)])
    truth = Truth.of(labels)
    return Outcome(labels, Detections(truth.image, np.array([0, 1, 0]), truth.boxes, np.ones(3)), {})


def test_in_a_crowd_a_crop_is_captioned_with_its_own_objects_fate():
    outcome = crowd(["moth", "fly"])
    captions = [caption(outcome.truth.boxes, number, marks_of(outcome, 0), outcome.classes) for number in (0, 1)]
    assert captions == [["hit: moth"], ["miss: moth", "false alarm: fly"]]


@pytest.mark.filterwarnings("error:Glyph")
def test_names_in_any_script_are_told_apart_with_no_empty_squares(run_that_finds, tmp_path):
    outcome = crowd(["蛾", "蝇"])
    diagnosis = {"夜": parts_of(outcome, {"蛾类": ["蛾"]})}
    for figure in (curves_figure(outcome), detections_figure(diagnosis), miss_figure(diagnosis)):
        save(figure, tmp_path / "a.png", "test")
    assert "ELei" in figure.axes[0].get_yticklabels()[1].get_text()
    assert len(draw_side_by_side([run_that_finds("夜", True)], tmp_path, count=1)) == 1


@pytest.mark.parametrize("suffix", ["png", "jpg", "svg", "pdf"])
def test_a_figure_replaces_only_an_earlier_one_of_its_kind(tmp_path, suffix):
    path = save(new_figure(1, 1), tmp_path / f"a.{suffix}", "one")
    first = path.read_bytes()
    with pytest.raises(InputError, match="would be overwritten"):
        save(new_figure(2, 1), path, "another")
    assert path.read_bytes() == first != save(new_figure(2, 1), path, "one").read_bytes()


@pytest.mark.parametrize(
    ("name", "file"),
    dict(diagnose="misses.png", side_by_side="01_val_000001.png", feature_pictures="roi_features.png").items(),
)
def test_no_tool_draws_over_a_users_picture(base_run, tmp_path, name, file):
    with pytest.raises(InputError, match="would be overwritten"):
        printed_by(name, base_run.path, "--out", write(tmp_path / file, "mine").parent)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {file: "mine"}
