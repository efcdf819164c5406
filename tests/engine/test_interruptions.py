"""Runs that are killed, run out of disk, accumulate gradients or load data in workers."""

import errno
import signal
import subprocess
import sys

import pytest
import torch
from helpers import ROOT, assert_same_weights, tiny_config, weights
from mmengine.logging import MessageHub

from mmsrdet.engine import hooks
from mmsrdet.engine.config import load_config
from mmsrdet.engine.training import train
from mmsrdet.runs.config_files import write_config

BASE, SR = "baselines/base_r18.py", "sr/sr_r18.py"

KILLED_IN_A_SAVE = f"""
import os, runpy, signal, torch
save = torch.save
def half_saved(value, path):
    save(value, path)
    if path.match(os.environ["VICTIM"]):
        os.truncate(path, 1000)
        os.kill(os.getpid(), signal.SIGKILL)
torch.save = half_saved
runpy.run_path({str(ROOT / "tools/train.py")!r}, run_name="__main__")
"""


@pytest.mark.parametrize("victim", ["sr/*epoch_2.pth", "base/*final.pth"])
def test_a_run_killed_during_a_save_resumes_to_the_same_weights(victim, sr_run, quick, tmp_path, monkeypatch):
    write_config(config := tmp_path / "sr.py", tiny_config(SR, quick).to_dict(), heading="")
    monkeypatch.setenv("VICTIM", victim)
    command = [sys.executable, "-c", KILLED_IN_A_SAVE, config, "--work-dir", tmp_path / "run"]
    assert subprocess.run(command, capture_output=True).returncode == -signal.SIGKILL
    assert_same_weights(train(load_config(config), tmp_path / "run", resume=True), sr_run)
    assert not list(tmp_path.rglob(".partial*"))


def test_a_run_killed_before_it_wrote_anything_starts_again_and_says_so(base_run, quick, tmp_path, capsys):
    assert_same_weights(train(tiny_config(BASE, quick), tmp_path / "run", resume=True), base_run)
    assert "no run here to resume" in capsys.readouterr().out


def test_a_full_disk_leaves_the_last_checkpoint(base_run, quick, tmp_path, monkeypatch):
    save, cfg = torch.save, tiny_config(BASE, quick | {"default_hooks.checkpoint.max_keep_ckpts": 1})

    def until_full(value, path):
        save(value, path)
        if "epoch_2" in path.name:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(torch, "save", until_full)
        train(cfg, tmp_path)
    assert [path.name for path in tmp_path.glob("train/*.pth")] == ["epoch_1.pth"]
    assert_same_weights(train(cfg, tmp_path, resume=True), base_run)


def taught(base_run, options):
    cfg = tiny_config("sr/sr_fast_r18.py", options)
    teacher = dict(run=str(base_run.path), scale=2)
    cfg.model = dict(
        type="ImitationDetector", student=cfg.model, teacher=teacher, losses=[dict(type="FeatureImitationLoss")]
    )
    return cfg


@pytest.mark.parametrize("name", [SR, "taught"])
def test_mixed_precision_accumulation_and_workers_resume_exactly(name, base_run, quick, tmp_path, monkeypatch):
    """Three steps make an update, which does not divide an epoch's four."""
    options = quick | {"precision": "mixed", "optim_wrapper.accumulative_counts": 3}
    options |= {"train_dataloader.num_workers": 1, "train_dataloader.persistent_workers": True}
    cfg = tiny_config(SR, options) if name == SR else taught(base_run, options)
    unbroken = train(cfg, tmp_path / "unbroken")
    checkpoints = [torch.load(path) for path in unbroken.path.glob("*/epoch_2.pth")]
    assert {max(state["step"] for state in one["optimizer"]["state"].values()).item() for one in checkpoints} == {4}

    def interrupt(self, runner, batch_idx, data_batch, outputs):
        assert {value.dtype for key, value in outputs.items() if "loss" in key} == {torch.float32}
        if runner.iter == 5 and runner.work_dir not in stopped:
            stopped.append(runner.work_dir)
            raise KeyboardInterrupt

    stopped = []
    monkeypatch.setattr(hooks.FiniteLossHook, "after_train_iter", interrupt)
    for _ in checkpoints:  # once in each stage
        with pytest.raises(KeyboardInterrupt):
            train(cfg, tmp_path / "broken", resume=True)
    assert_same_weights(train(cfg, tmp_path / "broken", resume=True), unbroken)


def test_the_logs_history_is_bounded(quick, tmp_path, monkeypatch):
    monkeypatch.setattr(hooks, "_HISTORY", 3)
    train(tiny_config(BASE, quick), tmp_path)
    assert len(MessageHub.get_current_instance().get_scalar("train/loss").data[0]) == 3


def test_sr_attaches_to_a_pyramid_that_stock_mmdet_trained(quick, scenes, tmp_path):
    from mmengine.runner import Runner

    from mmsrdet.engine.data_checks import check_data

    stock = tiny_config(
        "baselines/fpn_r18.py", quick | {"work_dir": str(tmp_path / "stock"), "train_cfg.max_epochs": 1}
    )
    check_data(stock, ("train", "val"))
    Runner.from_cfg(stock).train()
    checkpoint = tmp_path / "stock/epoch_1.pth"
    run = train(tiny_config("sr/sr_fpn_r18.py", quick | {"stages.base.reuse": str(checkpoint)}), tmp_path / "run")
    before, after = torch.load(checkpoint, weights_only=False)["state_dict"], weights(run.weights)
    assert all(torch.equal(after[key], value) for key, value in before.items() if not key.startswith("roi_head"))
    assert after["roi_head.generator.widen.weight"].any()
