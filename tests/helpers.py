"""Small models and batches for the tests."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData

from mmsrdet.engine.classes import class_counts
from mmsrdet.engine.config import load_config, stage_configs
from mmsrdet.engine.models import build_model
from mmsrdet.runs.checkpoints import write_checkpoint
from mmsrdet.runs.config_files import of_type, write_config
from mmsrdet.runs.deployed import deployed_run_config
from mmsrdet.runs.folder import RunFolder
from mmsrdet.runs.weights import initialise

ROOT = Path(__file__).parents[1]
CONFIGS = ROOT / "configs"

# The ResNet-18 configs at an eighth of their width, with no weights to download.
TINY = {
    "model.backbone.base_channels": 8,
    "model.backbone.init_cfg": None,
    "model.backbone.frozen_stages": -1,
    "model.backbone.norm_eval": False,
    "model.rpn_head.in_channels": 32,
    "model.rpn_head.feat_channels": 32,
    "model.roi_head.bbox_roi_extractor.out_channels": 32,
    "model.roi_head.bbox_head.in_channels": 32,
    "model.roi_head.bbox_head.fc_out_channels": 32,
    "precision": "float32",
    "pictures": False,
    "validations": 0,
}
TINY_FPN = TINY | {"model.neck.in_channels": [8, 16, 32, 64], "model.neck.out_channels": 32}


TINY_LEAN = TINY_FPN | {"model.neck.in_channels": [8, 16, 32]}


def tiny_config(name, options=None):
    tiny = TINY_LEAN if "fast" in name or "lean" in name else TINY_FPN if "fpn" in name else TINY
    cfg = load_config(CONFIGS / name, tiny | (options or {}))
    for generator in of_type(cfg._cfg_dict, "BottleneckGenerator"):
        generator.update(hidden=8, sub_channels=None)
    return cfg


def one_stage_config(kind):
    """One of mmdet's one-stage detectors, on the tiny FPN."""
    cfg, strides = tiny_config("baselines/fpn_r18.py"), [8, 16, 32, 64, 128]
    anchors = dict(type="AnchorGenerator", octave_base_scale=2, scales_per_octave=1, ratios=[1.0], strides=strides)
    focal, quality = (dict(type=name, use_sigmoid=True) for name in ("FocalLoss", "QualityFocalLoss"))
    heads = dict(
        retina=dict(type="RetinaHead", anchor_generator=anchors | dict(ratios=[0.5, 2.0]), loss_cls=focal),
        fcos=dict(type="FCOSHead", strides=strides, norm_on_bbox=True),
        atss=dict(type="ATSSHead", anchor_generator=anchors, loss_cls=focal),
        gfl=dict(type="GFLHead", anchor_generator=anchors, loss_cls=quality),
        rtmdet=dict(
            type="RTMDetSepBNHead",
            anchor_generator=dict(type="MlvlPointGenerator", offset=0, strides=strides),
            bbox_coder=dict(type="DistancePointBBoxCoder"),
            loss_cls=quality,
            with_objectness=False,
            share_conv=False,
            exp_on_reg=True,
            act_cfg=dict(type="SiLU"),
        ),
    )
    assigner = dict(type="MaxIoUAssigner", pos_iou_thr=0.5, neg_iou_thr=0.4)
    cfg.model = dict(
        type="SingleStageDetector",
        data_preprocessor=cfg.model.data_preprocessor,
        backbone=cfg.model.backbone,
        neck=dict(cfg.model.neck, start_level=1, add_extra_convs="on_output"),
        bbox_head=dict(heads[kind], num_classes=3, in_channels=32, feat_channels=64, stacked_convs=1),
        train_cfg=dict(assigner=assigner, allowed_border=-1, pos_weight=-1),
        test_cfg=dict(nms_pre=60, score_thr=0.05, min_bbox_size=0, nms=dict(iou_threshold=0.6), max_per_img=50),
    )
    return cfg


def write_shapes(folder):
    rng = np.random.default_rng(0)
    (folder / "images").mkdir()
    for split, count in [("train", 160), ("val", 60)]:
        images, annotations = [], []
        for number in range(1, count + 1):
            image = rng.integers(90, 130, (64, 64, 3), np.uint8)
            for cell in rng.permutation(4)[: rng.integers(1, 4)]:  # each in a quarter of its own
                radius, kind = int(rng.integers(5, 14)), int(rng.integers(2))
                x, y = (int(32 * place + rng.integers(radius + 1, 31 - radius)) for place in divmod(cell, 2))
                if kind:
                    cv2.circle(image, (x, y), radius, (40, 220, 40), -1)
                else:
                    cv2.rectangle(image, (x - radius, y - radius), (x + radius, y + radius), (40, 40, 220), -1)
                box = [x - radius, y - radius, 2 * radius + 1, 2 * radius + 1]
                annotations.append(dict(id=len(annotations) + 1, image_id=number, category_id=kind + 1, bbox=box))
            images.append(dict(id=number, file_name=f"{split}_{number}.png", width=64, height=64))
            cv2.imwrite(str(folder / "images" / images[-1]["file_name"]), image)
        categories = [dict(id=1, name="square"), dict(id=2, name="disc")]
        labels = dict(images=images, annotations=annotations, categories=categories)
        (folder / f"{split}.json").write_text(json.dumps(labels))


def variant(run, folder, options):
    """A copy of a finished run with other settings."""
    copy = RunFolder(shutil.copytree(run.path, folder, ignore=shutil.ignore_patterns("epoch_*")))
    cfg = copy.config()
    cfg.merge_from_dict(options)
    write_config(copy.config_file, cfg.to_dict(), heading="")
    return copy


def untrained_run(cfg, folder, classes=("a", "b", "c")):
    """A run folder with random weights, spread widely enough that no two scores are alike."""
    for _, part in class_counts(cfg.model):
        part["num_classes"] = len(classes)
    cfg, run = deployed_run_config(list(stage_configs(cfg).values())[-1]), RunFolder(folder)
    torch.manual_seed(0)
    model = build_model(cfg)
    for module in model.modules():
        if isinstance(module, torch.nn.Conv2d | torch.nn.Linear):
            torch.nn.init.kaiming_normal_(module.weight, a=1)
        elif isinstance(module, torch.nn.BatchNorm2d):
            for tensor, middle in [
                (module.weight, 1),
                (module.bias, 0),
                (module.running_mean, 0),
                (module.running_var, 1),
            ]:
                torch.nn.init.uniform_(tensor, middle - 0.2, middle + 0.2)
    write_config(run.config_file, cfg.to_dict(), heading="")
    write_checkpoint(run.weights, dict(meta=dict(dataset_meta=dict(classes=classes)), state_dict=model.state_dict()))
    run.metrics_file.write_text("{}")
    return run


def python(*args, cwd=None, **env):
    done = subprocess.run(
        [sys.executable, *map(str, args)], capture_output=True, text=True, cwd=cwd, env=os.environ | env
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-3000:]
    return done.stdout + done.stderr


def weights(path):
    return torch.load(path)["state_dict"]


def assert_same_weights(first, second):
    torch.testing.assert_close(weights(first.weights), weights(second.weights), atol=0, rtol=0)


def model_of(cfg, stage=None):
    torch.manual_seed(0)
    model = build_model(stage_configs(cfg)[stage] if stage else cfg)
    initialise(model, pretrained=False)
    return model.train()


def sample(boxes, size=(96, 128), labels=None, ignored=()):
    meta = dict(img_shape=size, ori_shape=size, pad_shape=size, batch_input_shape=size, scale_factor=(1.0, 1.0))
    made = DetDataSample(metainfo=meta)
    boxes = torch.tensor(boxes, dtype=torch.float32).view(-1, 4)
    made.gt_instances = InstanceData(bboxes=boxes, labels=torch.tensor(labels or [0] * len(boxes), dtype=torch.long))
    made.ignored_instances = InstanceData(bboxes=torch.tensor(ignored, dtype=torch.float32).view(-1, 4))
    return made


def batch(*boxes_of_images, size=(96, 128)):
    images = torch.randn(len(boxes_of_images), 3, *size, generator=torch.Generator().manual_seed(1))
    return images, [sample(boxes, size) for boxes in boxes_of_images]


MIXED_BOXES = [[10, 10, 30, 32], [40, 8, 90, 60], [96, 60, 110, 74]]


def reached(model, loss):
    """The names of the weights to which `loss` gives a gradient that is not zero."""
    named = [(name, weight) for name, weight in model.named_parameters() if weight.requires_grad]
    gradients = torch.autograd.grad(loss, [weight for _, weight in named], allow_unused=True, retain_graph=True)
    return {
        name for (name, _), gradient in zip(named, gradients, strict=True) if gradient is not None and gradient.any()
    }


def parts(names):
    """Weight names cut down to the part that holds them."""
    return {name.removeprefix("roi_head.").partition(".")[0] for name in names}


def tool(name, *args, cwd=None):
    script = next((ROOT / "tools").rglob(f"{name}.py"))
    return subprocess.run([sys.executable, script, *map(str, args)], capture_output=True, text=True, cwd=cwd)
