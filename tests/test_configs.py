"""Every shipped config, at its full size."""

from pathlib import Path

import pytest
import torch
import yaml
from helpers import CONFIGS, ROOT, batch
from made_data import coco_json, lay_out

from mmsrdet.engine.config import load_config, stage_configs
from mmsrdet.engine.models import build_model
from mmsrdet.engine.testing import score_checkpoint
from mmsrdet.engine.training import train
from mmsrdet.evaluation.protocols import PROTOCOLS
from mmsrdet.evaluation.results import read_results
from mmsrdet.reports.run_sets import saved_truth
from mmsrdet.runs.checkpoints import write_checkpoint
from mmsrdet.runs.config_files import of_type, walk

SHIPPED = sorted(path for path in CONFIGS.rglob("*.py") if "_base_" not in path.parts)


def named(stem):
    (path,) = (path for path in SHIPPED if path.stem == stem)
    return path


def test_every_config_is_in_the_index_under_a_name_of_its_own():
    (metafile,) = yaml.safe_load((ROOT / "model-index.yml").read_text())["Import"]
    models = yaml.safe_load((ROOT / metafile).read_text())["Models"]
    assert sorted(ROOT / model["Config"] for model in models) == SHIPPED
    names = [path.name for folder in ("configs", "tools", "mmsrdet") for path in (ROOT / folder).rglob("*.py")]
    assert all(names.count(path.name) == 1 for path in SHIPPED)  # mim finds a config by its file name


@pytest.mark.parametrize("backbone", ["mobilenet", "r50", "r101"])
@pytest.mark.parametrize(
    ("data", "sides"), dict(tt100k=(16, 32, 32, 32), voc=(16, 128, 96, 96), coco=(16, 128, 96, 96)).items()
)
def test_the_papers_configs_have_table_5s_thresholds_and_start_from_their_baseline(backbone, data, sides):
    cfg, base = (load_config(named(f"{kind}_{backbone}_{data}")) for kind in ("sr", "base"))
    head = cfg.model.roi_head
    areas = head.loss_content.lower, head.loss_content.upper, head.loss_adversarial.threshold, head.small_area
    assert areas == tuple(side**2 for side in sides)
    assert all(cfg.model[key] == base.model[key] for key in ("backbone", "rpn_head", "train_cfg", "test_cfg"))
    assert all(head[key] == base.model.roi_head[key] for key in ("bbox_roi_extractor", "shared_head", "bbox_head"))
    assert cfg.val_evaluator.get("max_detections") == (100 if data == "coco" else None)


@pytest.mark.parametrize(
    ("stem", "scale", "flips"),
    [
        ("base_r50_coco", (1000, 600), True),
        ("base_r50_voc", (1000, 600), True),
        ("shuffledet_1x_kitti", (1248, 384), True),
        ("base_r50_tt100k", (1600, 1600), False),
    ],
)
def test_a_benchmarks_loaders_resize_alike_and_only_training_flips(stem, scale, flips):
    cfg = load_config(named(stem))
    for split in ("train", "val", "test"):
        pipeline = cfg[f"{split}_dataloader"].dataset.pipeline
        assert of_type(pipeline, "Resize") == [dict(type="Resize", scale=scale, keep_ratio=True)]
        assert bool(of_type(pipeline, "RandomFlip")) == (flips and split == "train")


def test_attached_sr_has_the_usual_later_stages_and_leaves_the_detector_as_it_was():
    def plan(stages):
        return [(name, cfg.model.trainable, cfg.train_cfg.max_epochs) for name, cfg in list(stages.items())[1:]]

    attached, usual = (stage_configs(load_config(named(stem))) for stem in ("sr_fpn_r18", "sr_r18"))
    assert attached["base"].to_dict() == load_config(named("fpn_r18")).to_dict()
    assert plan(attached) == plan(usual)
    assert plan(usual)[1] == ("finetune", ["small_predictor", "large_predictor"], 1)


def without_downloads(cfg):
    for _, part in walk(cfg.model):
        if "checkpoint" in (part.get("init_cfg") or {}):
            part["init_cfg"] = None
    return cfg


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_it_builds_and_takes_a_step(path, tmp_path):
    torch.manual_seed(0)
    stages = stage_configs(load_config(path))
    cfg = stages.get("sr") or next(iter(stages.values()))
    for _, part in walk(cfg.model):
        if part.get("type") in ("RandomSampler", "JitterSampler"):
            part["num"] = 4
    if "teacher" in cfg.model:
        teacher, weights = named(Path(cfg.model.teacher.run).name), tmp_path / "teacher.pth"
        write_checkpoint(weights, dict(meta={}, state_dict=build_model(load_config(teacher)).state_dict()))
        cfg.model.teacher = dict(config=str(teacher), checkpoint=str(weights))
    model = build_model(cfg).train()
    for file in tmp_path.iterdir():
        file.unlink()
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    before = [weight.detach().flatten()[:999].clone() for weight in trained]
    total, _ = model.parse_losses(model.loss(*batch([[8, 8, 30, 30]], size=(64, 96))))
    total.backward()
    torch.optim.SGD(trained, lr=0.01).step()
    assert total.isfinite()
    assert any(not torch.equal(old, new.flatten()[:999]) for old, new in zip(before, trained, strict=True))


def on_splits(train_split, val_split):
    splits = dict(train=train_split, val=val_split, test=val_split)
    return {f"{loader}_dataloader.dataset.split": split for loader, split in splits.items()}


FEW_ROIS = {"model.train_cfg.rcnn.sampler.num": 8, "model.test_cfg.rpn.max_per_img": 8}


@pytest.mark.parametrize(
    ("stem", "folder", "options", "figure"),
    [
        ("base_mobilenet_tt100k", "tt100k", FEW_ROIS | on_splits("train", "train"), "tt100k/overall_recall"),
        ("sr_mobilenet_voc", "voc", FEW_ROIS | on_splits(None, None), "voc/mAP"),
        ("base_mobilenet_coco", "yolo", FEW_ROIS, "coco/bbox_mAP"),
        ("shuffledet_025x_kitti", "kitti", {}, "kitti/mAP11"),
    ],
)
def test_a_benchmarks_config_trains_and_tests_on_its_samples(reference, tmp_path, stem, folder, options, figure):
    options = options | {"data_root": str(reference / "formats" / folder), "train_cfg.max_epochs": 1}
    options |= {f"{loader}_dataloader.dataset.indices": 2 for loader in ("train", "val", "test")}
    cfg = without_downloads(load_config(named(stem), options))
    run = train(cfg, tmp_path / "run")
    assert score_checkpoint(cfg, run.weights, tmp_path / "test") == run.metrics()
    scored = saved_truth(run)
    options = {key: value for key, value in cfg.val_evaluator.items() if key in ("score_thr", "max_detections")}
    rescored = PROTOCOLS[cfg.val_evaluator.protocol](scored, read_results(run.results, scored), **options)
    assert len(scored.records) == 2 and run.metrics()[figure] == pytest.approx(rescored[figure])


def aerial_files(name, split):
    image = f"{split}.png"
    if name == "visdrone":
        folder = f"VisDrone2019-DET-{split}"
        return {f"{folder}/images/{image}": None, f"{folder}/annotations/{split}.txt": "40,30,16,12,1,4,0,0"}
    if name == "dota":
        return {f"{split}/images/{image}": None, f"{split}/labelTxt/{split}.txt": "40 30 56 30 56 42 40 42 ship 0"}
    return {f"{split}/images/{image}": None, f"annotations/aitod_{split}_v1.json": coco_json(image)}


@pytest.mark.parametrize(
    ("name", "splits", "figure", "scale"),
    [
        ("visdrone", "train val", "visdrone/bbox_mAP", 1),
        ("dota", "train val", "dota/mAP", 1),
        ("aitod", "trainval test", "aitod/bbox_mAP", 2),
    ],
)
def test_an_aerial_config_trains_on_its_layout_and_is_scored_by_its_protocol(name, splits, figure, scale, tmp_path):
    files = {path: text for split in splits.split() for path, text in aerial_files(name, split).items()}
    options = {"data_root": str(lay_out(tmp_path / "data", files)), "model.backbone.init_cfg": None}
    options |= {"train_dataloader.sampler.length": 2, "train_dataloader.num_workers": 0, "train_cfg.max_epochs": 1}
    cfg = load_config(named(f"sr_fast_m_{name}"), options | {"train_dataloader.dataset.pipeline.1.size": 96})
    assert {cfg[f"{one}_dataloader"].dataset.pipeline[1].scale_factor for one in ("train", "val", "test")} == {scale}
    run = train(cfg, tmp_path / "run")
    assert figure in run.metrics() and len(saved_truth(run).records) == 1


def test_the_readmes_config_trains_with_both_methods(base_run, tmp_path):
    text = (ROOT / "README.md").read_text(encoding="utf-8").split("```python\n")[1].split("```")[0]
    (tmp_path / "both.py").write_text(text)
    model = build_model(load_config(tmp_path / "both.py", {"model.teacher.run": str(base_run.path)})).train()
    losses = model.loss(*batch([[8, 8, 30, 30]]))
    assert {"loss_imitation", "loss_content", "loss_gen", "loss_small_cls"} <= set(losses)
    assert model.parse_losses(losses)[0].isfinite()
