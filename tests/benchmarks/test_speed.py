import csv
import io
import sys
from functools import partial
from importlib.util import find_spec
from itertools import count
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from helpers import CONFIGS, TINY, tool, untrained_run

from mmsrdet.benchmarks import predict_speed, runtimes, turns
from mmsrdet.benchmarks.collages import collages, labelled_collages
from mmsrdet.benchmarks.data_speed import scoring_rows, write_formats
from mmsrdet.benchmarks.predict_speed import Feature, predict_speed_rows
from mmsrdet.benchmarks.runtimes import RunArm, Stopwatch
from mmsrdet.benchmarks.scaling import Load, scaling_rows, write_load
from mmsrdet.datasets.decoding import PLAIN
from mmsrdet.datasets.records import Box, Labels, Record
from mmsrdet.datasets.splits import source_for
from mmsrdet.engine.config import load_config
from mmsrdet.engine.models import load_model
from mmsrdet.inference.found import unmatched


def test_a_collage_repeats_images_at_their_own_size(scenes):
    path = scenes / "images/val_000001.jpg"
    assert np.array_equal(next(collages([path], 300, 100, 1)), np.tile(cv2.imread(str(path)), (2, 3, 1))[:100, :300])


def test_labelled_collages_show_each_image_once_and_ignore_what_their_edge_cuts(tmp_path):
    labels = Labels("", dict(a=1))
    for number in range(5):
        cv2.imwrite(path := str(tmp_path / f"in_{number}.png"), np.full((10, 20, 3), number + 1, np.uint8))
        labels.records.append(Record(number, path, 20, 10, boxes=[Box("a", (8, 1, 18, 4))]))
    first, second = labelled_collages(labels, PLAIN, 30, 20, tmp_path).records
    expected = [((8, 1, 18, 4), False), ((28, 1, 30, 4), True), ((8, 11, 18, 14), False), ((28, 11, 30, 14), True)]
    assert [(box.corners, box.ignore) for box in first.boxes] == expected
    assert [box.corners for box in second.boxes] == [(8, 1, 18, 4)]
    corners = [cv2.imread(record.path)[::10, ::20, 0].tolist() for record in (first, second)]
    assert corners == [[[1, 2], [3, 4]], [[5, 0], [0, 0]]]


def test_a_run_finds_its_objects_in_collages_through_tiles(detecting_run):
    figures = RunArm("", detecting_run, "torch", tile=200).figures((384, 320))
    assert figures["coco/bbox_mAP_50"] > 80 * detecting_run.metrics()["coco/bbox_mAP_50"]


def test_flops_are_those_of_the_convolutions_and_count_tiles(tmp_path):
    run = untrained_run(load_config(CONFIGS / "imitation/light_teacher_r18.py"), tmp_path)
    model, multiply_adds = load_model(run), []
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.register_forward_hook(lambda own, _, out: multiply_adds.append(out.numel() * own.weight[0].numel()))
    model(torch.zeros(1, 3, 64, 64))
    for side in (64, 128):
        cv2.imwrite(str(tmp_path / f"{side}.png"), np.indices((side, side)).sum(0).astype(np.uint8))
    small = RunArm("", run, "torch").size([tmp_path / "64.png"])
    tiled = RunArm("", run, "torch", tile=64).size([tmp_path / "128.png"])
    assert small == (sum(weight.numel() for weight in model.parameters()), 2 * sum(multiply_adds))
    assert tiled.flops == (9 + 1) * small.flops  # nine tiles, and the whole image at half its size


def test_subjects_keep_their_own_state_and_the_first_round_is_left_out():
    with turns.taking_turns([partial(count, 0), partial(count, 10)]) as taken:
        assert taken.rounds(next, 2) == [[1, 2], [11, 12]]
    assert turns.median_speed([10, 20, 90], [5, 10, 10]) == 2


def test_slow_subjects_get_fewer_rounds(monkeypatch):
    monkeypatch.setattr(turns, "time", SimpleNamespace(perf_counter=partial(next, count(0, 10))))
    for seconds, expected in (25, [1, 2]), (5, [0]):
        numbers = zip(count())
        assert turns.in_rounds(partial(next, numbers), 9, seconds) == [expected]


def test_a_latency_takes_each_images_best_round_and_a_speed_the_median_round():
    own, reference = [[1, 9], [5, 3], [9, 9]], [[10, 10], [12, 12], [45, 45]]
    assert runtimes.cost_of("onnx", None, own, reference)[2:4] == ((1 + 3) / 2, 24 / 8)


def test_latency_leaves_out_the_decoding_and_throughput_has_it(scenes, monkeypatch):
    clock = SimpleNamespace(now=0.0, sleep=lambda seconds: None)
    clock.perf_counter = lambda: clock.now

    def predictor(images):
        clock.now += 0.25 if isinstance(images, np.ndarray) else 0.5 * len(images)

    predictor.model = runtimes.Model()
    monkeypatch.setattr(runtimes, "time", clock)
    watch = Stopwatch(SimpleNamespace(predictor=lambda: predictor), sorted(scenes.glob("images/val*")))
    assert (watch.latencies(), watch.throughput()) == ([0.25] * 4, 2.0)


def test_peak_memory_on_windows_needs_no_resource_module(monkeypatch):
    process = SimpleNamespace(memory_info=lambda: SimpleNamespace(peak_wset=123))
    monkeypatch.setitem(sys.modules, "resource", None)
    monkeypatch.setattr(turns, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(turns, "psutil", SimpleNamespace(Process=lambda: process))
    assert turns.peak_bytes() == 123 and "resource" not in vars(turns)


def test_the_command_times_and_scores_each_runtime(detecting_run):
    options = "--count", 1, "--rounds", 1, "--format", "csv", "--score", "--command", 2
    done = tool("speed", detecting_run.path, "--runtimes", "stock", "onnx", *options)
    assert done.returncode == 0, done.stderr
    stock, onnx = csv.DictReader(io.StringIO(done.stdout))
    assert (stock["Speed"], stock["Its speed"], onnx["Runtime"]) == ("1.00×", "1.00×", "onnx")
    for row in (stock, onnx):
        assert float(row["AP"]) == pytest.approx(100 * detecting_run.metrics()["coco/bbox_mAP"], abs=0.2)
    # ONNX Runtime's process loads no torch.
    assert float(onnx["Peak memory (MB)"]) < float(stock["Peak memory (MB)"]) / 2
    ratio = float(stock["Command (s)"]) / float(onnx["Command (s)"])
    assert float(onnx["Its speed"].removesuffix("×")) == pytest.approx(ratio, rel=0.25)  # the times are rounded


def test_a_load_has_the_boxes_area_and_images_that_it_states(tmp_path):
    write_load(tmp_path, Load(boxes=3, area=120 * 90, images=2))
    for split in ("train", "val"):
        records = source_for(tmp_path, split).read().records
        assert [(one.width, one.height, len(one.visible())) for one in records] == [(120, 90, 3)] * 2


def test_scaling_measures_a_step_and_a_validation():
    options = TINY | {"model.test_cfg.rpn.max_per_img": 5}
    loads = dict(crowded=Load(boxes=50, area=100 * 100, images=2))
    _, (name, step, peak, validation, last_peak) = scaling_rows(
        str(CONFIGS / "baselines/base_r18.py"), options, steps=1, loads=loads
    )
    assert name == "crowded" and int(step) > 0 and int(validation) > 0 and int(last_peak) >= int(peak) > 100


def test_the_data_benchmarks_compare_like_with_like(tmp_path):
    _, theirs, ours = scoring_rows(5)
    assert ours[-1] == theirs[-1] != "0.000000"
    for data in write_formats(tmp_path, 3).values():
        labels = source_for(data, "train").read()
        assert (labels.errors, [len(record.boxes) for record in labels.records]) == ([], [7, 7, 7])


def test_each_feature_of_predict_is_timed_both_ways(detecting_run):
    features = dict(film=Feature("--format csv", dict(label_format="csv"), inputs="video.mp4"))
    heading, row = predict_speed_rows(detecting_run, dict(Tiny=predict_speed.Load(2, 64, 64)), features)
    assert heading == ["Feature", "Tiny, command (s)", "Tiny, API (s)"] and row[0] == "film"
    assert min(map(float, row[1:])) > 0


@pytest.mark.skipif(not find_spec("openvino"), reason="OpenVINO is not installed")
def test_openvino_gives_onnx_runtimes_boxes_and_cannot_load_its_telemetry(detecting_run, shapes, tmp_path):
    arm = RunArm("", detecting_run, "openvino", exported=tmp_path / "model.onnx")
    arm.export(())
    images = sorted(shapes.glob("images/val_1*"))
    theirs, ours = arm.predictor()(images), arm._replace(runtime="onnx").predictor()(images)
    assert all(map(len, ours)) and sum(map(unmatched, theirs, ours, strict=True)) == 0
    assert sys.modules["openvino.tools.ovc.telemetry_utils"].tm.__name__.endswith("telemetry_stub")
