"""Runs whose data or starting weights are no longer where they were."""

import json
import os
import shlex
import shutil

import pytest
from helpers import assert_same_weights, tiny_config

from mmsrdet.engine.config import load_config
from mmsrdet.engine.hooks import FiniteLossHook
from mmsrdet.engine.testing import score_checkpoint
from mmsrdet.engine.training import train
from mmsrdet.errors import InputError
from mmsrdet.files import read_json, write_json
from mmsrdet.runs.folder import RunFolder

BASE, SR = "baselines/base_r18.py", "sr/sr_r18.py"


def stop_at_step(step, cfg, folder, monkeypatch):
    taken = []

    def interrupt(*args, **kwargs):
        taken.append(1)
        if len(taken) == step:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FiniteLossHook, "after_train_iter", interrupt)
        train(cfg, folder)


def test_a_run_resumes_on_its_moved_data_and_on_no_other(sr_run, quick, scenes, tmp_path, monkeypatch):
    old = shutil.copytree(scenes, tmp_path / "old")
    stop_at_step(14, tiny_config(SR, quick | {"data_root": old}), tmp_path / "run", monkeypatch)
    new = old.rename(tmp_path / "new")
    other = shutil.copytree(new, tmp_path / "other")
    labels = read_json(other / "train.json")
    labels["annotations"].pop()
    write_json(other / "train.json", labels)
    with pytest.raises(InputError, match="started on other images or labels"):
        train(tiny_config(SR, quick | {"data_root": other}), tmp_path / "run", resume=True)
    run = train(tiny_config(SR, quick | {"data_root": new}), tmp_path / "run", resume=True)
    assert_same_weights(run, sr_run)
    for finished in (run, RunFolder(run.path / "base")):
        assert finished.labels("val").records[0].path.startswith(str(new))


def test_a_finished_run_says_how_to_follow_its_data(quick, scenes, tmp_path):
    old = shutil.copytree(scenes, tmp_path / "old")
    run = train(tiny_config(BASE, quick | {"data_root": old, "train_cfg.max_epochs": 1}), tmp_path / "my run")
    written = run.weights.stat().st_mtime_ns
    new = old.rename(tmp_path / "new")
    with pytest.raises(InputError, match="no longer here") as raised:
        run.labels("val")
    _, _, _, config, _, work_dir, *_ = shlex.split(str(raised.value).splitlines()[-1])
    train(load_config(config, {"data_root": new}), work_dir, resume=True)
    assert run.labels("val").records[0].path.startswith(str(new))
    assert run.weights.stat().st_mtime_ns == written


def test_resuming_needs_no_reused_run_that_it_has_left_behind(sr_run, quick, tmp_path, monkeypatch):
    base = shutil.copytree(sr_run.path / "base", tmp_path / "base")
    cfg = tiny_config(SR, quick | {"stages.base.reuse": str(base)})
    stop_at_step(6, cfg, tmp_path / "run", monkeypatch)
    shutil.rmtree(base)
    assert_same_weights(train(cfg, tmp_path / "run", resume=True), sr_run)


def test_names_that_are_not_utf8_last_through_training_and_testing(quick, scenes, tmp_path, capfd):
    latin = os.fsdecode(b"caf\xe9")
    try:
        data = shutil.copytree(scenes, tmp_path / latin)
    except OSError:
        pytest.skip("this file system takes UTF-8 names only")
    labels = read_json(data / "val.json")
    image = labels["images"][0]
    (data / "images" / image["file_name"]).rename(data / "images" / f"{latin}.jpg")
    for box in labels["annotations"]:
        box["image_id"] = latin if box["image_id"] == image["id"] else box["image_id"]
    image.update(id=latin, file_name=f"{latin}.jpg")
    (data / "val.json").write_text(json.dumps(labels))
    run = train(tiny_config(BASE, quick | {"data_root": data, "train_cfg.max_epochs": 1}), data / "run")
    assert latin in {row["image_id"] for row in read_json(run.results)}
    assert score_checkpoint(load_config(run.config_file), run.path, run.path) == run.metrics()
    assert "Logging error" not in capfd.readouterr().err
