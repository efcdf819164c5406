"""Our parts under mmdet's own tools/train.py and tools/test.py."""

import json
import runpy
import sys
from pathlib import Path

import mmdet
import pytest
from helpers import CONFIGS, TINY, python, tiny_config
from made_data import write

from mmsrdet.engine.testing import score_checkpoint
from mmsrdet.errors import InputError
from mmsrdet.runs.config_files import read_config, write_config


@pytest.fixture
def stock(monkeypatch, tmp_path):
    def run(tool, config, *args):
        script = Path(mmdet.__file__).parent / ".mim/tools" / f"{tool}.py"
        monkeypatch.setenv("LOCAL_RANK", "0")
        monkeypatch.setattr(sys, "argv", [*map(str, [script, config, *args, "--work-dir", tmp_path / tool])])
        runpy.run_path(str(script), run_name="__main__")

    return run


def logged_figure(folder):
    last = next(folder.glob("*/vis_data/scalars.json")).read_text().splitlines()[-1]
    return json.loads(last)["coco/bbox_mAP_50"]


@pytest.fixture
def own_config(base_run, scenes, tmp_path):
    """As a user writes one for mmdet: nothing is inherited from us, and all is spelled out."""

    def written(**more):
        cfg = read_config(CONFIGS / "baselines/base_r18.py")
        cfg.merge_from_dict(TINY | {"model.roi_head.bbox_head.num_classes": 5, "train_cfg.max_epochs": 1})
        settings = cfg.to_dict()
        for key in ("runner_type", "data_root", "classes", "precision", "accelerate", "visualizer"):
            settings.pop(key, None)
        for split in ("train", "val", "test"):
            settings[f"{split}_dataloader"]["dataset"]["data_root"] = str(scenes)
        write_config(tmp_path / "own.py", settings | more, heading="")
        return tmp_path / "own.py"

    return written


def test_the_data_set_and_the_metric_score_as_under_our_command(stock, own_config, base_run, tmp_path):
    still = dict(optimizer=dict(type="SGD", lr=0))
    stock("train", own_config(load_from=str(base_run.weights), optim_wrapper=still))
    ours = score_checkpoint(base_run.config(), tmp_path / "train/epoch_1.pth", tmp_path / "ours")
    assert logged_figure(tmp_path / "train") == pytest.approx(ours["coco/bbox_mAP_50"], abs=1e-4)


def test_a_config_that_inherits_ours_trains_resumes_and_tests(stock, scenes, tmp_path, capfd):
    config = write(tmp_path / "mine.py", f'_base_ = "mmsrdet::baselines/base_r18.py"\ndata_root = {str(scenes)!r}')
    options = [f"{key}={value}" for key, value in TINY.items()]
    stock("train", config, "--cfg-options", "train_cfg.max_epochs=1", *options)
    stock("train", config, "--resume", "--cfg-options", "train_cfg.max_epochs=2", *options)
    stock("test", config, tmp_path / "train/epoch_2.pth", "--cfg-options", *options)
    cfg = tiny_config("baselines/base_r18.py", {"data_root": scenes})
    ours = score_checkpoint(cfg, tmp_path / "train/epoch_2.pth", tmp_path / "ours")
    theirs = json.loads(next((tmp_path / "test").glob("*/*.json")).read_text())
    figures = {name: value for name, value in ours.items() if "bbox" in name}
    assert {name: theirs[name] for name in figures} == pytest.approx(figures, abs=1e-4)
    assert "resumed epoch: 1" in "".join(log.read_text() for log in tmp_path.glob("train/*/*.log"))


@pytest.mark.parametrize(
    ("key", "value"), [("stages", dict(first={}, second=dict(train_cfg=dict(max_epochs=2)))), ("precision", "mixed")]
)
def test_a_key_that_needs_our_runner_stops_the_stock_one(key, value, stock, own_config, tmp_path):
    with pytest.raises(InputError, match=f"`{key}.* needs mmsrdet's runner.*mim train mmsrdet"):
        stock("train", own_config(**{key: value}))
    assert not list(tmp_path.rglob("epoch_*.pth"))


def test_a_shipped_config_with_stages_says_so_before_it_looks_for_data(stock):
    with pytest.raises(InputError, match="`stages` needs mmsrdet's runner"):
        stock("train", CONFIGS / "sr/sr_r18.py")


def test_importing_us_changes_no_loader_and_no_limit():
    script = """
from mmengine.runner import CheckpointLoader
from PIL import Image
loaders, limit = dict(CheckpointLoader._schemes), Image.MAX_IMAGE_PIXELS
import mmsrdet
from mmdet import registry
for name in ("MODELS", "DATASETS", "TRANSFORMS", "METRICS", "HOOKS", "LOOPS"):
    getattr(registry, name).import_from_location()
assert {key: value for key, value in CheckpointLoader._schemes.items() if key != "hf://"} == loaders
assert Image.MAX_IMAGE_PIXELS == limit
print("unchanged")
"""
    assert "unchanged" in python("-c", script)
