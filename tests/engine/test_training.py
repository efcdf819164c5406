import functools
import json
import shutil

import pytest
import torch
from filelock import FileLock
from helpers import CONFIGS, assert_same_weights, parts, tiny_config, weights
from made_data import make, write
from mmdet.apis import DetInferencer, inference_detector, init_detector
from mmengine.device import get_device

from mmsrdet.datasets.scenes import write_scenes
from mmsrdet.engine.config import load_config
from mmsrdet.engine.hooks import FiniteLossHook
from mmsrdet.engine.testing import score_checkpoint
from mmsrdet.engine.training import train
from mmsrdet.errors import InputError
from mmsrdet.runs.config_files import walk
from mmsrdet.runs.folder import RunFolder

BASE, SR = "baselines/base_r18.py", "sr/sr_r18.py"


def test_a_finished_run_holds_the_model_to_deploy(sr_run):
    assert {path.name for path in sr_run.path.iterdir() if path.is_dir()} == {"base", "sr", "finetune", "best"}
    assert all(torch.load(path)["meta"]["mmsrdet_format"] == 1 for path in sr_run.path.rglob("*.pth"))
    assert parts(weights(sr_run.weights)) == {"backbone", "rpn_head", "bbox_head", "small_bbox_head", "generator"}
    kinds = {part.get("type") for _, part in walk(sr_run.config().model)}
    assert "BottleneckGenerator" in kinds and not kinds & {"SRDiscriminator", "SRTargetNeck"}
    metrics = sr_run.metrics()
    assert metrics["coco/bbox_mAP_l"] is None and metrics["coco/bbox_mAP_s"] >= 0


def test_mmdets_inference_tools_open_a_run(sr_run, scenes):
    image = str(scenes / "images/val_000001.jpg")
    found = inference_detector(
        init_detector(sr_run.config_file, str(sr_run.weights), device="cpu"), image
    ).pred_instances
    saved = [result["score"] for result in json.loads(sr_run.results.read_text()) if result["image_id"] == 1]
    assert saved and found.scores.tolist() == pytest.approx(saved, abs=1e-4)
    inferencer = DetInferencer(str(sr_run.config_file), str(sr_run.weights), device="cpu", show_progress=False)
    assert inferencer(image)["predictions"][0]["scores"] == pytest.approx(saved, abs=1e-4)


def test_testing_repeats_the_runs_detections_and_leaves_its_files(sr_run, base_run, quick, tmp_path):
    run = RunFolder(shutil.copytree(sr_run.path, tmp_path / "run"))
    written = run.metrics_file.stat().st_mtime_ns
    assert score_checkpoint(tiny_config(SR, quick), run.path / "finetune/epoch_2.pth", run.path) == run.metrics()
    assert (run.path / "test-results/results.json").read_text() == run.results.read_text()
    assert run.metrics_file.stat().st_mtime_ns == written
    with pytest.raises(InputError, match=r"final\.pth does not fit this SRFasterRCNN: it lacks roi_head\.generator"):
        score_checkpoint(run.config(), base_run.weights, tmp_path / "out")


def test_a_base_run_stands_in_for_the_first_stage(sr_run, quick, tmp_path, monkeypatch):
    load, read = torch.load, []
    monkeypatch.setattr(torch, "load", lambda path, **options: read.append(path) or load(path, **options))
    run = train(tiny_config(SR, quick | {"stages.base.reuse": str(sr_run.path / "base")}), tmp_path)
    assert read == [sr_run.path / "base/final.pth", tmp_path / "sr/final.pth"]
    assert not (tmp_path / "base").exists()
    assert_same_weights(run, sr_run)


@pytest.mark.parametrize("steps", [2, 6, 9, 14], ids=["before a save", "in base", "between stages", "in sr"])
def test_resuming_ends_with_the_weights_of_an_unbroken_run(steps, sr_run, quick, tmp_path, monkeypatch):
    taken = []

    def interrupt(*args, **kwargs):
        taken.append(1)
        if len(taken) == steps:
            raise KeyboardInterrupt

    monkeypatch.setattr(FiniteLossHook, "after_train_iter", interrupt)
    with pytest.raises(KeyboardInterrupt):
        train(tiny_config(SR, quick), tmp_path)
    assert_same_weights(train(tiny_config(SR, quick), tmp_path, resume=True), sr_run)
    assert len(taken) == 24 + steps % 4  # only the broken epoch is done again


def test_a_run_that_stopped_after_its_last_checkpoint_is_finished_by_resuming(base_run, quick, tmp_path):
    run = RunFolder(shutil.copytree(base_run.path, tmp_path / "run"))
    for file in [*run.path.rglob("metrics.json"), *run.path.rglob("final.pth")]:
        file.unlink()
    assert train(tiny_config(BASE, quick), run.path, resume=True).metrics() == base_run.metrics()
    assert_same_weights(run, base_run)


def test_averaged_weights_are_deployed_validated_and_resumed_exactly(quick, tmp_path, monkeypatch):
    key, steps = "rpn_head.rpn_conv.weight", []
    ema = {"default_hooks.ema": dict(type="EMAHook", momentum=0.25, update_buffers=True, priority=49)}
    cfg = tiny_config(BASE, quick | ema)

    def watch(self, runner, **batch):
        steps.append(runner.model.state_dict()[key].clone())
        if len(steps) == 8 + 6:
            raise KeyboardInterrupt

    monkeypatch.setattr(FiniteLossHook, "after_train_iter", watch)
    run = train(cfg, tmp_path / "run")
    average = functools.reduce(lambda average, step: 0.75 * average + 0.25 * step, steps)
    torch.testing.assert_close(weights(run.weights)[key], average, atol=1e-7, rtol=0)
    assert (average - steps[-1]).abs().max() > 1e-5
    score_checkpoint(cfg, run.weights, tmp_path / "test")
    assert (tmp_path / "test/results.json").read_text() == run.results.read_text()
    with pytest.raises(KeyboardInterrupt):
        train(cfg, tmp_path / "broken")
    with pytest.raises(InputError, match=r"default_hooks\.ema was"):
        train(tiny_config(BASE, quick), tmp_path / "broken", resume=True)
    assert_same_weights(train(cfg, tmp_path / "broken", resume=True), run)


def test_apple_silicon_trains_on_the_cpu(base_run, quick, tmp_path, monkeypatch):
    monkeypatch.setattr("mmengine.device.utils.DEVICE", "mps")
    assert_same_weights(train(tiny_config(BASE, quick), tmp_path), base_run)
    assert get_device() == "mps"


def test_testing_replaces_an_earlier_test_and_nothing_else(base_run, tmp_path):
    cfg = base_run.config()
    for name in ("results.json", "truth.json", "metrics.json"):
        mine = write(tmp_path / name.removesuffix(".json") / name, '{"images": []}')
        with pytest.raises(InputError, match=f"{name}: already exists.*--work-dir"):
            score_checkpoint(cfg, base_run.path, mine.parent)
        assert list(mine.parent.iterdir()) == [mine] and mine.read_text() == '{"images": []}'
    for _ in range(2):
        assert score_checkpoint(cfg, base_run.path, tmp_path / "test") == base_run.metrics()
    begun = shutil.copytree(base_run.path, tmp_path / "begun", ignore=shutil.ignore_patterns("final.pth", "*.json"))
    score_checkpoint(cfg, base_run.path, begun / "train")
    assert not RunFolder(begun / "train").finished and RunFolder(begun / "train/test-results").finished


def test_a_folder_in_use_is_never_overwritten(base_run, quick, tmp_path):
    cfg = tiny_config(BASE, quick)
    with pytest.raises(InputError, match="already holds a run"):
        train(cfg, base_run.path)
    with pytest.raises(InputError, match=r"optim_wrapper\.optimizer\.lr was 0\.0002 and is now 1"):
        train(tiny_config(BASE, quick | {"optim_wrapper.optimizer.lr": 1}), base_run.path, resume=True)
    with FileLock(tmp_path / ".lock"), pytest.raises(InputError, match="still going"):
        train(cfg, tmp_path)
    for name in ("config.py", "recipe.py", "results.json", "train/metrics.json"):
        mine = write(tmp_path / name, "mine = 1")
        with pytest.raises(InputError, match=f"{name}: would be overwritten"):
            train(cfg, tmp_path, resume=True)
        mine.unlink()


def test_a_loss_that_is_not_finite_is_named_and_not_saved(quick, tmp_path):
    with pytest.raises(InputError, match="loss_rpn_cls is not finite at step 1"):
        train(tiny_config(BASE, quick | {"model.rpn_head.loss_cls.loss_weight": float("inf")}), tmp_path)
    assert not list(tmp_path.rglob("*.pth"))


def test_faults_of_data_and_config_come_together_before_anything_is_written(scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    (data / "images/val_000002.jpg").unlink()
    options = {"data_root": str(data), "classes": ["limit_30", "limit_5", "limit_100", "no_entry"]}
    with pytest.raises(InputError) as raised:
        train(tiny_config(BASE, options), tmp_path / "run")
    for part in ("val_000002.jpg: the image is missing", "unknown class 'warning'", "num_classes is 80, for 4 classes"):
        assert part in str(raised.value)
    assert not (tmp_path / "run").exists()


def test_validation_on_the_training_images_is_refused(scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    shutil.copyfile(data / "train.json", data / "val.json")
    with pytest.raises(InputError, match=r"val\.json.*train"):
        train(tiny_config(BASE, {"data_root": data}), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_fault_in_a_late_stage_or_a_reused_run_is_found_first(base_run, quick, tmp_path):
    with pytest.raises(InputError, match="trainable has"):
        train(tiny_config(SR, quick | {"stages.finetune.model.trainable": ["heads"]}), tmp_path / "run")
    with pytest.raises(InputError, match=r"stages\.sr\.load_from: a later stage"):
        train(tiny_config(SR, quick | {"stages.sr.load_from": str(base_run.path)}), tmp_path / "run")
    names = ["warning", "no_entry", "limit_100", "limit_5", "limit_30"]
    options = {"stages.base.reuse": str(base_run.path), "classes": names, "model.roi_head.bbox_head.num_classes": 5}
    with pytest.raises(InputError, match=r"final\.pth: its classes are"):
        train(tiny_config(SR, quick | options), tmp_path / "run")
    options = {"stages.base.reuse": str(base_run.path), "model.rpn_head.anchor_generator.ratios": [0.5, 2.0]}
    with pytest.raises(InputError, match=r"this config has other rpn_head anchors$"):
        train(tiny_config(SR, quick | options), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_fine_tuning_on_other_classes_whose_ids_differ_between_splits(base_run, tmp_path):
    data, _ = make("coco", tmp_path)
    coco = json.loads(data.rename(tmp_path / "train.json").read_text())
    coco["categories"] = [dict(id=5, name="dog"), dict(id=90, name="cat")]
    for box in coco["annotations"]:
        box["category_id"] = {5: 90, 15: 5}[box["category_id"]]
    write(tmp_path / "val.json", json.dumps(coco))
    options = {"load_from": str(base_run.weights), "optim_wrapper.optimizer.lr": 0, "train_cfg.max_epochs": 1}
    options |= {"data_root": str(tmp_path), "val_dataloader.dataset.keep_copies": True}
    run = train(tiny_config(BASE, options), tmp_path / "run")
    key = "backbone.conv1.weight"
    assert torch.equal(weights(run.weights)[key], weights(base_run.weights)[key])
    assert run.config().classes == ("cat", "dog")
    assert {(r["category_name"], r["category_id"]) for r in json.loads(run.results.read_text())} == {
        ("cat", 90),
        ("dog", 5),
    }


def test_a_student_is_deployed_and_tested_without_its_teacher(base_run, quick, tmp_path):
    teacher = shutil.copytree(base_run.path, tmp_path / "teacher")
    cfg = load_config(
        CONFIGS / "imitation/light_imitation.py", quick | {"model.teacher.run": str(teacher), "precision": "mixed"}
    )
    run = train(cfg, tmp_path / "run")
    shutil.rmtree(teacher)
    assert parts(weights(run.weights)) == {"backbone", "bbox_head"}
    assert run.config().model.type == "SingleStageDetector"
    assert score_checkpoint(cfg, run.path / "train/epoch_2.pth", tmp_path / "test") == run.metrics()
    assert "mask_coverage" in next(run.path.rglob("*.log")).read_text()


def test_a_tiny_model_overfits_a_few_images(tmp_path):
    write_scenes(tmp_path, train=2, val=0, size=(128, 96), seed=3)
    options = {
        "data_root": str(tmp_path),
        "val_dataloader.dataset.split": "train",
        "val_dataloader.dataset.keep_copies": True,
        "train_dataloader.dataset.pipeline.3.prob": 0.0,
        "default_hooks.checkpoint.interval": 1000,
        "model.backbone.norm_eval": True,
        "optim_wrapper.optimizer.lr": 2e-3,
        "stages.base.train_cfg.max_epochs": 350,
        "stages.sr.train_cfg.max_epochs": 80,
        "stages.finetune.train_cfg.max_epochs": 20,
    }
    metrics = train(tiny_config(SR, options), tmp_path / "run").metrics()
    assert metrics["coco/bbox_mAP_50"] > 0.9 and metrics["coco/bbox_mAP_s"] > 0.5
