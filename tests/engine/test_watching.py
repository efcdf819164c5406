"""Validations in the course of training, the best checkpoint, and what a run shows."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import assert_same_weights, tiny_config, weights
from made_data import YOLO_LINE, lay_out
from PIL import Image

from mmsrdet.datasets.source import Source
from mmsrdet.engine import history, validation
from mmsrdet.engine.hooks import FiniteLossHook
from mmsrdet.engine.runner import StageRunner
from mmsrdet.engine.scoring import open_scored
from mmsrdet.engine.training import train
from mmsrdet.engine.validation import choose_images, spread_steps
from mmsrdet.errors import InputError
from mmsrdet.runs.folder import RunFolder
from mmsrdet.runs.history import History, Losses, Validation, watched_figures

BASE, IMAGE = "baselines/base_r18.py", 128 * 96


@pytest.fixture
def two_images(monkeypatch):
    """A budget that gives each of the two validations in a stage of eight steps two of the four images."""
    monkeypatch.setattr(validation, "_LEAST_PIXELS", 1)
    monkeypatch.setattr(validation, "_FREE_PIXELS", 4.5 * IMAGE)


def validations_of(run, stage="train"):
    return [(one.step, one.sampled) for one in History.read(RunFolder(run.path / stage)).validations]


def with_figures(monkeypatch, *figures):
    """The validations of the stage in training give these APs, in turn."""
    remaining = iter(figures)
    monkeypatch.setattr(history, "watched_figures", lambda _: dict(AP=next(remaining)))


@pytest.mark.parametrize(
    ("steps", "epoch_steps", "expected"),
    [
        (700, 7, [70 * n for n in range(1, 11)]),
        (1200, 100, [200, 300, 400, 500, 600, 800, 900, 1000, 1100, 1200]),
        (800, 100, [100 * n for n in range(1, 9)]),
        (5000, 5000, [500 * n for n in range(1, 11)]),
        (30, 10, [3 * n for n in range(1, 11)]),
    ],
)
def test_ten_validations_fall_on_the_ends_of_epochs_if_there_are_enough(steps, epoch_steps, expected):
    assert spread_steps(10, steps, epoch_steps) == expected


def test_a_sample_fits_its_room_and_has_objects():
    rng = np.random.default_rng(0)
    for _ in range(200):
        costs = rng.choice([1.0, 2.0, 500.0], rng.integers(2, 60))
        has_objects, room = np.arange(len(costs)) == rng.integers(len(costs)), rng.integers(1, 40)
        chosen = choose_images(costs, has_objects, room)
        assert has_objects[chosen].any() and len(set(chosen)) == len(chosen)
        assert costs[chosen].sum() <= room or len(chosen) == 1
        assert all(costs[chosen].sum() + cost > room for cost in np.delete(costs, chosen))


def test_the_main_figure_of_each_kind_of_metric_comes_first():
    coco = {"coco/bbox_mAP_s": None, "coco/bbox_mAP_50": 0.7, "coco/bbox_mAP/mAP": 0.9, "coco/bbox_mAP": 0.4}
    assert list(watched_figures(coco).items()) == [("AP", 0.4), ("AP50", 0.7)]
    assert watched_figures({"pascal_voc/AP50": 0.5, "pascal_voc/mAP": 0.6}) == {"AP": 0.6}
    assert list(watched_figures({"tt100k/small_f1": 0.2, "tt100k/overall_f1": 0.3})) == ["F1", "F1_s"]


def test_a_validations_line_has_the_mean_loss_since_the_one_before():
    losses = [Losses(step, dict(loss=loss)) for step, loss in [(4, 9.0), (7, 3.0), (8, 1.0)]]
    stage = History(8, 2, losses, [Validation(4, {}, 2), Validation(8, {}, 2), Validation(8, {})])
    assert (stage.loss_before(4), stage.loss_before(8)) == (9, 2.5)


def test_no_entry_of_the_losses_is_of_a_few_steps_beside_a_validation():
    assert sorted(history.loss_steps(1002, [21]))[:4] == [10, 21, 30, 40]
    assert sorted(history.loss_steps(1002, [21]))[-2:] == [990, 1002]
    assert history.loss_steps(3, [2]) == {1, 2, 3}


def plan_for(scenes, options):
    cfg = tiny_config(BASE, {"data_root": str(scenes), "validations": 10} | options)
    runner = StageRunner.for_stage(cfg, Path(cfg.work_dir), "none")
    return validation.plan_validations(runner, 1.0)


def test_the_plan_keeps_to_its_share_of_the_pixels(scenes, tmp_path, monkeypatch):
    """A hundred epochs of eight images allow 120 to be validated, and twenty allow 24."""
    monkeypatch.setattr(validation, "_FREE_PIXELS", 0)
    monkeypatch.setattr(validation, "_LEAST_PIXELS", 1)
    options = {"work_dir": str(tmp_path)}
    assert plan_for(scenes, options | {"train_cfg.max_epochs": 100}) == (list(range(40, 400, 40)), None, True)
    steps, images, can_repeat_whole = plan_for(scenes, options | {"train_cfg.max_epochs": 20})
    assert (steps, len(images), can_repeat_whole) == (list(range(8, 81, 8)), 2, True)
    steps, images, can_repeat_whole = plan_for(scenes, options | {"train_cfg.max_epochs": 2})
    assert (steps, len(images), can_repeat_whole) == ([4, 8], 1, False)
    assert not plan_for(scenes, options | {"train_cfg.max_epochs": 100, "train_cfg.val_interval": 50}).steps
    # mmdet's metric has to see every image, so it is asked less often.
    stock = dict(_delete_=True, type="CocoMetric", ann_file=str(scenes / "val.json"))
    plan = plan_for(scenes, options | {"train_cfg.max_epochs": 10, "val_evaluator": stock})
    assert plan == ([16, 28], None, True)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("sr/sr_fast_r18.py", {"val_cfg": dict(type="TiledValLoop", tile=96)}),
        (BASE, {"default_hooks.ema": dict(type="EMAHook", momentum=0.25, update_buffers=True, priority=49)}),
    ],
)
def test_validating_within_epochs_changes_neither_the_weights_nor_the_final_scores(
    name, options, quick, tmp_path, two_images, monkeypatch
):
    options = quick | options | {"train_cfg.max_epochs": 1, "train_dataloader.batch_size": 1}
    unwatched = train(tiny_config(name, options), tmp_path / "unwatched")
    with_figures(monkeypatch, 0.1, 0.2, 0.3)
    run = train(tiny_config(name, options | {"validations": 10}), tmp_path / "run")
    assert validations_of(run) == [(4, 2), (8, 2), (8, None)] and validations_of(unwatched) == [(8, None)]
    assert_same_weights(run, unwatched)
    assert run.results.read_text() == unwatched.results.read_text() and run.metrics() == unwatched.metrics()
    torch.testing.assert_close(weights(run.path / "train/best.pth"), weights(run.weights), atol=0, rtol=0)


def test_a_resumed_run_has_the_same_history_and_keeps_its_earlier_best(
    base_run, quick, tmp_path, two_images, monkeypatch
):
    def interrupt(self, runner, **batch):
        if runner.iter == 6:
            raise KeyboardInterrupt

    cfg = tiny_config(BASE, quick | {"validations": 10})
    with_figures(monkeypatch, 0.5, 0.4, 0.9)
    monkeypatch.setattr("mmsrdet.engine.best._beats", lambda *_: True)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FiniteLossHook, "after_train_iter", interrupt)
        train(cfg, tmp_path)
    run = train(cfg, tmp_path, resume=True)
    assert_same_weights(run, base_run)
    assert validations_of(run) == [(4, 2), (8, 2), (8, None)]
    assert History.read(run.stages()[0]).losses == History.read(base_run.stages()[0]).losses

    best, first_epoch = RunFolder.open(run.best_weights), open_scored(run.path / "train/epoch_1.pth")
    assert best.path == run.path / "best" and best.finished and best.thresholds_file.is_file()
    assert_same_weights(best, first_epoch)
    assert best.results.read_text() == first_epoch.results.read_text() != run.results.read_text()


@pytest.mark.parametrize(("images", "lead", "rescored"), [(4.5, 0.01, True), (3, 0.01, False), (3, 0.03, True)])
def test_a_samples_best_is_rescored_if_that_is_cheap_or_its_lead_is_clear_and_must_win_again(
    images, lead, rescored, quick, tmp_path, two_images, monkeypatch
):
    monkeypatch.setattr(validation, "_FREE_PIXELS", images * IMAGE)
    with_figures(monkeypatch, 0.5 + lead, 0.5, 0.9)
    asked = []
    monkeypatch.setattr("mmsrdet.engine.best.validate", lambda *_: asked.append(1) or {"coco/bbox_mAP": 0.0})
    run = train(tiny_config(BASE, quick | {"validations": 10}), tmp_path)
    best = RunFolder.open(run.best_weights)
    assert_same_weights(best, run)
    assert best.metrics() == run.metrics() and bool(asked) == rescored


@pytest.mark.filterwarnings("error:constrained_layout")
def test_a_run_shows_short_lines_and_pictures_and_logs_the_rest(quick, tmp_path, capfd):
    options = quick | {"train_cfg.val_interval": 1, "pictures": True}
    run = train(tiny_config(BASE, options), tmp_path)
    printed = "".join(capfd.readouterr())
    lines = re.findall(r"^Epoch (\d)/2 +loss [\d.]+  AP +[\d.]+ .* on all 4 images", printed, re.MULTILINE)
    assert lines == ["1", "2"] and not re.search(r"[\r\x1b]|Epoch\(", printed)
    assert "Epoch(train) [2][4/4]" in next(tmp_path.glob("train/*/*.log")).read_text()
    assert next(tmp_path.glob("train/*/vis_data/scalars.json")).read_text().count('"val/AP"') == 2  # as any logger gets
    assert Image.open(run.curves).size == (1200, 500) and Image.open(run.batch_picture).size == (1612, 604)


def test_the_pictures_of_a_run_among_its_data_are_no_images_of_it(tmp_path):
    files = {"a.png": None, "a.txt": YOLO_LINE, "classes.txt": "moth", "curves.png": None, "batch.jpg": None}
    assert len(Source(str(lay_out(tmp_path, files))).read().records) == 3
    (tmp_path / "recipe.py").touch()
    assert [Path(record.path).name for record in Source(str(tmp_path)).read().records] == ["a.png"]


def test_a_logger_that_is_not_installed_is_refused_before_training(quick, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(InputError, match=r"WandbVisBackend cannot start: .*pip install wandb"):
        train(tiny_config(BASE, quick | {"visualizer.vis_backends.0.type": "WandbVisBackend"}), tmp_path)
