import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import mmsrdet  # noqa: F401  (before anything imports mmdet)
from mmsrdet.datasets.records import Labels
from mmsrdet.datasets.scenes import write_scenes
from mmsrdet.datasets.source import forget_labels
from mmsrdet.evaluation.boxes import Detections, Truth
from mmsrdet.evaluation.coco import score_coco
from mmsrdet.files import read_json, write_json
from mmsrdet.runs.folder import RunFolder


@pytest.fixture(autouse=True)
def _fresh_state():
    from mmengine.registry import DefaultScope

    forget_labels()
    with DefaultScope.overwrite_default_scope("mmdet"):
        yield


@pytest.fixture(scope="session")
def reference():
    if not (folder := os.environ.get("MMSRDET_REFERENCE_DATA")):
        pytest.skip("MMSRDET_REFERENCE_DATA does not name the folder of reference data")
    return Path(folder)


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    write_scenes(folder, train=8, val=4, size=(128, 96))
    return folder


@pytest.fixture(scope="session")
def quick(scenes):
    """Options for two epochs of four steps in every stage."""
    return {"data_root": str(scenes), "train_cfg.max_epochs": 2}


def _trained(name, options, folder):
    from helpers import tiny_config

    from mmsrdet.engine.training import train

    return train(tiny_config(name, options), folder)


@pytest.fixture(scope="session")
def base_run(quick, tmp_path_factory):
    return _trained("baselines/base_r18.py", quick, tmp_path_factory.mktemp("runs") / "base")


@pytest.fixture(scope="session")
def sr_run(quick, tmp_path_factory):
    return _trained("sr/sr_r18.py", quick, tmp_path_factory.mktemp("runs") / "sr")


@pytest.fixture(scope="session")
def fast_run(quick, tmp_path_factory):
    options = quick | {"model.test_cfg.rpn.score_thr": 0.0, "model.test_cfg.rpn.max_per_img": 30}
    return _trained("sr/sr_fast_r18.py", options, tmp_path_factory.mktemp("runs") / "fast")


@pytest.fixture
def run_that_finds(base_run, tmp_path):
    """A copy of a run whose detections are the truth, or nothing."""

    def made(name, everything):
        run = RunFolder(shutil.copytree(base_run.path, tmp_path / name))
        labels = Labels.from_data(read_json(run.truth), "")
        truth = Truth.of(labels)
        found = Detections(truth.image, truth.label, truth.boxes, np.ones(len(truth)))[np.full(len(truth), everything)]
        write_json(run.results, found.as_coco(labels))
        write_json(run.metrics_file, score_coco(labels, found))
        return run

    return made
