import os
from pathlib import Path

import pytest

import mmsrdet  # noqa: F401  (before anything imports mmdet)
from mmsrdet.datasets.scenes import write_scenes
from mmsrdet.datasets.source import forget_labels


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
