import gc
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

import mmsrdet  # noqa: F401  (before anything imports mmdet)
from mmsrdet.datasets.records import Labels
from mmsrdet.datasets.scenes import write_scenes
from mmsrdet.datasets.source import forget_labels
from mmsrdet.engine.machine import Machine
from mmsrdet.evaluation.boxes import Detections, Truth
from mmsrdet.evaluation.coco import score_coco
from mmsrdet.files import read_json, write_json
from mmsrdet.runs.folder import RunFolder

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def pytest_collection_finish():
    """mmengine collects garbage for every data set that it builds. This keeps it from walking through the libraries."""
    gc.freeze()


def pytest_sessionfinish():
    gc.unfreeze()


@pytest.fixture(autouse=True)
def _fresh_state():
    from mmengine.registry import DefaultScope

    forget_labels()
    with DefaultScope.overwrite_default_scope("mmdet"):
        yield


@pytest.fixture(autouse=True)
def _two_cores(monkeypatch):
    """`new_config` writes the same config wherever the tests run."""
    monkeypatch.setattr("mmsrdet.workflows.new_config.this_machine", lambda: Machine(cores=2, logical_cores=2))


@pytest.fixture(scope="session")
def reference():
    if not (folder := os.environ.get("MMSRDET_REFERENCE_DATA")):
        pytest.skip("MMSRDET_REFERENCE_DATA does not name the folder of reference data")
    return Path(folder)


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """The temporary folder that all workers see."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session", autouse=True)
def _own_cache(shared):
    os.environ["MMSRDET_CACHE"] = str(shared / "cache")


@pytest.fixture(scope="session")
def made_once(shared):
    """`made_once(name, make)` is a folder that `make(folder)` filled, once for all workers. Tests only read it."""

    def made_once(name, make):
        folder, done = shared / "shared" / name, shared / f"{name}.done"
        with FileLock(shared / f"{name}.lock"):
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir(parents=True)
                make(folder)
                done.touch()
        return folder

    return made_once


@pytest.fixture(scope="session")
def scenes(made_once):
    return made_once("scenes", lambda folder: write_scenes(folder, train=8, val=4, size=(128, 96)))


@pytest.fixture(scope="session")
def shapes(made_once):
    """Red squares and green discs of 10 to 28 px, in images of 64×64. A tiny model learns them in seconds."""
    from helpers import write_shapes

    return made_once("shapes", write_shapes)


@pytest.fixture(scope="session")
def quick(scenes):
    """Options for two epochs of four steps in every stage."""
    return {"data_root": str(scenes), "train_cfg.max_epochs": 2}


@pytest.fixture(scope="session")
def trained(made_once):
    def trained(name, config, options):
        from helpers import tiny_config

        from mmsrdet.engine.training import train

        return RunFolder(made_once(name, lambda folder: train(tiny_config(config, options), folder)))

    return trained


@pytest.fixture(scope="session")
def base_run(trained, quick):
    return trained("base", "baselines/base_r18.py", quick)


@pytest.fixture(scope="session")
def sr_run(trained, quick):
    return trained("sr", "sr/sr_r18.py", quick)


@pytest.fixture(scope="session")
def fast_run(trained, quick):
    options = quick | {"model.test_cfg.rpn.score_thr": 0.0, "model.test_cfg.rpn.max_per_img": 30}
    return trained("fast", "sr/sr_fast_r18.py", options)


@pytest.fixture(scope="session")
def detecting_run(trained, shapes):
    """A tiny sr-fast that really finds the `shapes`. The runs above have had eight steps, and find nothing."""
    options = {
        "data_root": str(shapes),
        "train_cfg.max_epochs": 4,
        "train_dataloader.batch_size": 4,
        "optim_wrapper.optimizer.lr": 4e-3,
        "optim_wrapper.paramwise_cfg": None,
        "param_scheduler.0.end": 10,
        "model.train_cfg.rpn_proposal.nms_pre": 20,
        "model.train_cfg.rcnn.sampler.num": 24,
    }
    return trained("detecting", "sr/sr_fast_r18.py", options)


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
