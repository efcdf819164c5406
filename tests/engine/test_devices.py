"""Training, validation and prediction on a GPU: a simulated one, and a real one where there is one (`make gpu`)."""

from contextlib import nullcontext
from unittest import mock

import numpy as np
import pytest
import torch
from helpers import CONFIGS, MIXED_BOXES, model_of, one_stage_config, sample, tiny_config
from mmdet import registry
from mmengine.runner import EpochBasedTrainLoop
from simulated_gpu import simulated_gpu

from mmsrdet.engine.config import load_config
from mmsrdet.engine.models import detector_in
from mmsrdet.engine.precision import keep_boxes_in_float32
from mmsrdet.engine.training import train
from mmsrdet.inference import Predictor
from mmsrdet.inference.torch_model import TorchModel
from mmsrdet.optimize.accelerate import accelerate
from mmsrdet.runs.config_files import walk

GPUS = ["simulated", "cuda"] if torch.cuda.is_available() else ["simulated"]
IMAGE = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)
ON_TINY_RESNET = ("base_r18", "fpn_r18", "sr_r18", "sr_fast_r18")


def config_of(name, teacher, options=None):
    """A shipped config with nothing to download, few RoIs and no least score."""
    (path,) = CONFIGS.rglob(f"{name}.py")
    cfg = tiny_config(str(path.relative_to(CONFIGS)), options) if name in ON_TINY_RESNET else load_config(path, options)
    small = dict(init_cfg=None, num=8, max_per_img=10, score_thr=0.0, hidden=8, run=str(teacher.path))
    for _, part in walk(cfg.model):
        part.update({key: value for key, value in small.items() if key in part})
    return cfg


# For each recipe, the most host syncs in a step of two images with a few objects each, logging included.
MOST_SYNCS = {"sr_fast_n": 10, "light": 2, "light_imitation": 2, "base_r18": 95, "sr_r18": 95, "fpn_r18": 135}


@pytest.mark.parametrize("gpu", GPUS)
@pytest.mark.parametrize("name", MOST_SYNCS)
def test_a_recipe_trains_validates_and_predicts_with_few_syncs(name, gpu, scenes, base_run, tmp_path):
    options = {"data_root": str(scenes), "train_cfg.max_epochs": 1, "precision": "mixed", "pictures": False}
    options |= {"train_dataloader.batch_size": 2, "validations": 0}
    cfg = config_of(name, base_run, options)
    cfg.train_dataloader.sampler = dict(type="FixedLengthSampler", length=4)
    if name == "light":
        cfg.update(val_cfg=dict(type="TiledValLoop", tile=96), pictures=True)
    for _, step in walk(cfg.train_dataloader):
        if step.get("type") == "CropMosaic":
            step["size"] = 96
    steps, run_iter = [], EpochBasedTrainLoop.run_iter

    def counted(loop, index, batch):
        simulated.syncs.clear()
        run_iter(loop, index, batch)
        steps.append(simulated.syncs.copy())

    with simulated_gpu(count_syncs=True) if gpu == "simulated" else nullcontext() as simulated:
        with mock.patch.object(EpochBasedTrainLoop, "run_iter", counted if simulated else run_iter):
            run = train(cfg, tmp_path)
        predictor = Predictor(run.path, device="cuda", runtime="torch")
        assert next(predictor.model.detector.parameters()).is_cuda
        found = predictor([IMAGE, IMAGE])[1]
    expected = Predictor(run.path, device="cpu", runtime="torch")(IMAGE)
    assert "coco/bbox_mAP" in run.metrics()
    assert found.scores[0] == pytest.approx(expected.scores[0], rel=0.02)
    if simulated:
        most = max(steps[1::2], key=lambda syncs: syncs.total())  # each stage's second, as its first fills caches
        assert 1 <= most.total() <= MOST_SYNCS[name], most


def generator(kind):
    return {"model.roi_head.generator": dict(_delete_=True, type=kind, blocks=1)}


MODELS = [
    ("sr_fast_n_taught", {}),
    ("sr_fast_r18", generator("SRGenerator")),
    ("sr_r18", generator("PerceptualGANGenerator")),
    ("base_mobilenet_voc", {"model.backbone.frozen_layers": 11}),
    ("base_vgg11_voc", {"model.roi_head.shared_head.channels": 16, "model.roi_head.bbox_head.in_channels": 16}),
    ("base_r101h_voc", {"model.backbone.depth": 50}),
    ("light_both_masks", {}),
    ("light_box_mask", {}),
    ("light_imitation", {"model.losses": [dict(type=kind) for kind in ("PKDLoss", "CWDLoss", "MGDLoss")]}),
    ("base_r18", "logits"),
    ("sr_fast_r18", "rois"),
]


HEAD_LOSSES = dict(logits=dict(type="LogitDistillationLoss"), rois=dict(type="RoIDistillationLoss", features=1.0))


@pytest.fixture
def teachers(base_run, detecting_run):
    return dict(logits=base_run, rois=detecting_run)


def model_config(name, options, teachers):
    """With the name of a loss on the heads as `options`, a run teaches its own kind."""
    if isinstance(options, dict):
        return config_of(name, teachers["logits"], options)
    teacher, losses = teachers[options], [HEAD_LOSSES[options]]
    cfg = teacher.config()
    cfg.model.test_cfg.rpn.score_thr = cfg.model.test_cfg.rcnn.score_thr = 0.0
    cfg.model = dict(type="ImitationDetector", student=cfg.model, teacher=dict(run=str(teacher.path)), losses=losses)
    return cfg


def test_every_part_of_a_model_is_among_those_below(teachers):
    used = {part.get("type") for case in MODELS for _, part in walk(model_config(*case, teachers).model)}
    registry.MODELS.import_from_location()
    parts = registry.MODELS.module_dict | registry.TASK_UTILS.module_dict
    ours = {name for name, kind in parts.items() if kind.__module__.startswith("mmsrdet.models")}
    assert ours - used == set()


@pytest.mark.parametrize("gpu", GPUS)
@pytest.mark.parametrize(("name", "options"), MODELS)
def test_a_model_keeps_its_tensors_on_one_device(name, options, gpu, teachers):
    model = model_of(model_config(name, options, teachers))
    keep_boxes_in_float32(model)
    accelerate(model)

    def batch(*samples):
        return dict(inputs=[torch.from_numpy(IMAGE).permute(2, 0, 1)] * len(samples), data_samples=list(samples))

    with simulated_gpu() if gpu == "simulated" else nullcontext():
        model.to("cuda")
        for samples in [(sample(MIXED_BOXES, ignored=[[0, 50, 40, 90]]), sample([])), (sample([]), sample([]))]:
            with torch.autocast("cuda", torch.bfloat16):
                loss, _ = model.parse_losses(model(**model.data_preprocessor(batch(*samples), True), mode="loss"))
            loss.backward()
            assert loss.is_cuda and loss.isfinite()
        with torch.no_grad():
            (validated,) = model.eval().val_step(batch(sample([])))
        assert validated.pred_instances.bboxes.is_cuda
        (found,) = TorchModel(detector_in(model), [dict(type="Resize", scale_factor=1.5)], {})([IMAGE])
    assert len(found) and np.isfinite(found.boxes).all()


@pytest.mark.parametrize("gpu", GPUS)
@pytest.mark.parametrize("kind", ["retina", "fcos", "atss", "gfl", "rtmdet"])
def test_a_stock_head_predicts_on_a_gpu_as_on_the_cpu(kind, gpu):
    cfg = one_stage_config(kind)
    cfg.model.test_cfg.score_thr = 0.0
    model = model_of(cfg).eval()
    (expected,) = TorchModel(model, [], {})([IMAGE])
    with simulated_gpu() if gpu == "simulated" else nullcontext():
        (found,) = TorchModel(model.to("cuda"), [], {})([IMAGE])
    assert found.scores[0] == pytest.approx(expected.scores[0], rel=0.02)
