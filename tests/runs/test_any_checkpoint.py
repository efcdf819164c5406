"""`RunFolder.open` on checkpoints and unfinished runs."""

import json
import shutil

import pytest
import torch
from helpers import assert_same_weights, parts, tiny_config, weights
from in_process import printed_by

from mmsrdet.engine.plan import checked
from mmsrdet.engine.scoring import open_scored
from mmsrdet.errors import InputError
from mmsrdet.runs.folder import RunFolder, weights_file

WRITTEN_AT_THE_END = "config.py", "final.pth", "metrics.json", "results.json", "truth.json", "thresholds.json"


def stopped(run, folder, stage="train"):
    """A copy of `run` as it was just before the end of `stage`."""
    copy = RunFolder(shutil.copytree(run.path, folder, ignore=shutil.ignore_patterns("best")))
    copy.best_weights.unlink()
    for later in copy.stages()[[one.path.name for one in copy.stages()].index(stage) + 1 :]:
        shutil.rmtree(later.path)
    for name in WRITTEN_AT_THE_END:
        (copy.path / name).unlink()
        (copy.path / stage / name).unlink()
    return copy


def test_an_unfinished_run_is_the_deployed_model_of_its_latest_checkpoint(sr_run, tmp_path, capsys):
    run, stage = stopped(sr_run, tmp_path / "run", "sr"), RunFolder(sr_run.path / "sr")
    opened = RunFolder.open(run.path)
    assert "has not finished, so " in capsys.readouterr().err
    assert opened == RunFolder.open(run.path / "sr/epoch_2.pth") == RunFolder.open(opened.path)
    assert "discriminator" in parts(weights(run.path / "sr/epoch_2.pth"))
    assert_same_weights(opened, stage)
    assert opened.config().model == stage.config().model and opened.classes() == stage.classes()
    assert not opened.finished and opened.thresholds() == {} and opened.whole_run().path.samefile(run.path)

    assert open_scored(run.path).metrics() == stage.metrics()
    assert opened.results.read_text() == stage.results.read_text() and opened.thresholds() == stage.thresholds()
    assert not run.finished and not RunFolder(run.path / "sr").finished


def test_an_opened_checkpoint_stays_as_it_is_while_training_replaces_the_file(base_run, tmp_path):
    run = stopped(base_run, tmp_path / "run")
    before = RunFolder.open(run.best_weights)
    assert weights_file(run.best_weights) == str(before.weights)
    shutil.copyfile(run.path / "train/epoch_1.pth", run.path / "train/best.pth")
    after = RunFolder.open(run.best_weights)
    assert_same_weights(before, base_run)
    torch.testing.assert_close(weights(after.weights), weights(run.path / "train/epoch_1.pth"), atol=0, rtol=0)


def test_a_teacher_that_is_still_training_is_pinned_and_cannot_be_reused(base_run, quick, tmp_path):
    run, cfg = stopped(base_run, tmp_path / "run"), tiny_config("baselines/base_r18.py", quick)
    losses = [dict(type="FeatureImitationLoss")]
    cfg.model = dict(type="ImitationDetector", student=cfg.model, teacher=dict(run=str(run.path)), losses=losses)
    assert checked(cfg).cfg.model.teacher.run == str(RunFolder.open(run.path / "train/epoch_2.pth").path)
    with pytest.raises(InputError, match="not a finished run; resume it"):
        checked(tiny_config("sr/sr_r18.py", quick | {"stages.base.reuse": str(run.path)}))


def test_a_checkpoint_predicts_as_its_run_does_with_the_datas_own_ids(detecting_run, shapes, tmp_path):
    run = stopped(detecting_run, tmp_path / "run")
    checkpoint = torch.load(latest := run.stages()[0].latest_checkpoint())
    assert checkpoint["meta"]["category_ids"] == {"square": 1, "disc": 2}
    checkpoint["meta"]["category_ids"] = {"square": 7, "disc": 3}
    torch.save(checkpoint, latest)
    printed_by("predict", run.path, shapes / "images/val_1.png", "--out", tmp_path / "out")
    best = json.loads((tmp_path / "out/results.json").read_text())[0]
    saved = max(
        (one for one in json.loads(detecting_run.results.read_text()) if one["image_id"] == 1),
        key=lambda one: one["score"],
    )
    assert best["score"] == pytest.approx(saved["score"], abs=1e-3) and best["category_name"] == saved["category_name"]
    assert best["category_id"] == {"square": 7, "disc": 3}[best["category_name"]]


def test_what_cannot_be_opened_says_why(base_run, tmp_path):
    run = stopped(base_run, tmp_path / "run")
    alone = shutil.copyfile(base_run.best_weights, tmp_path / "best.pth")
    (run.path / "train/epoch_1.pth").write_bytes(b"PK")
    (run.path / "train/best.pth").unlink()
    for source, message in [
        (alone, "put its run's config.py beside it"),
        (run.best_weights, "has not validated yet"),
        (run.path / "train/epoch_1.pth", r"epoch_1\.pth: (not a checkpoint|.*damaged)"),
        (run.path / "train/epoch_9.pth", "no such run folder or checkpoint"),
        (run.recipe, "neither a run folder nor a .pth checkpoint"),
        (tmp_path, "not a run folder; it lacks config.py, final.pth"),
    ]:
        with pytest.raises(InputError, match=message):
            RunFolder.open(source)
    shutil.copy(base_run.config_file, tmp_path)
    assert_same_weights(RunFolder.open(alone), base_run)
    for file in run.path.glob("train/*.pth"):
        file.unlink()
    with pytest.raises(InputError, match="has saved no checkpoint yet"):
        RunFolder.open(run.path)
