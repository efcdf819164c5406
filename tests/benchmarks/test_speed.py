import csv
import io

import cv2
import numpy as np
from helpers import CONFIGS, TINY, tool, untrained_run

from mmsrdet.benchmarks.runtimes import Arm, size_of
from mmsrdet.benchmarks.scaling import Load, scaling_rows
from mmsrdet.benchmarks.speed import collage
from mmsrdet.engine.config import load_config


def test_a_collage_repeats_images_at_their_own_size(scenes):
    path = scenes / "images/val_000001.jpg"
    assert np.array_equal(collage([path], 300, 100), np.tile(cv2.imread(str(path)), (2, 3, 1))[:100, :300])


def test_flops_follow_the_area_and_count_tiles(scenes, tmp_path):
    run = untrained_run(load_config(CONFIGS / "imitation/light.py"), tmp_path)
    for side in (64, 128):
        cv2.imwrite(str(tmp_path / f"{side}.png"), np.zeros((side, side, 3), np.uint8))
    (parameters, small), (_, large), (_, tiled) = (
        size_of(Arm("", run, "torch", tile), [tmp_path / f"{side}.png"])
        for side, tile in [(64, None), (128, None), (128, 64)]
    )
    assert 0.15e6 < parameters < 0.2e6 and (large, tiled) == (4 * small, (9 + 1) * small)
    assert small > 2 * 64 * 64 * 27 * 24  # the stem's


def test_the_command_times_each_runtime(base_run):
    options = "--count", 1, "--rounds", 1, "--format", "csv", "--score", "--command", 2
    done = tool("speed", base_run.path, "--runtimes", "stock", "onnx", *options)
    stock, onnx = csv.DictReader(io.StringIO(done.stdout))
    assert (stock["Speed"], onnx["Runtime"], stock["AP"]) == ("1.00×", "onnx", onnx["AP"])
    assert all(float(row[key]) > 0 for row in (stock, onnx) for key in ("Latency (ms)", "Images/s", "Peak memory (MB)"))
    assert stock["Its speed"] == "1.00×" and float(onnx["Command (s)"]) > 0


def test_scaling_measures_a_step_and_a_validation():
    options = TINY | {"model.test_cfg.rpn.max_per_img": 5}
    loads = dict(crowded=Load(boxes=50, area=100 * 100, images=2))
    _, (name, *figures) = scaling_rows(str(CONFIGS / "baselines/base_r18.py"), options, steps=1, loads=loads)
    assert name == "crowded" and min(map(float, figures)) > 0 and float(figures[3]) >= float(figures[1]) > 100
