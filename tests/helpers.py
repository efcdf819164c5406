"""Small models and batches for the tests."""

import subprocess
import sys
from pathlib import Path

import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData

from mmsrdet.compat.weights import initialise
from mmsrdet.engine.config import load_config, stage_configs
from mmsrdet.engine.models import build_model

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
}
TINY_FPN = TINY | {"model.neck.in_channels": [8, 16, 32, 64], "model.neck.out_channels": 32}


def tiny_config(name, options=None):
    cfg = load_config(CONFIGS / name, (TINY_FPN if "fpn" in name else TINY) | (options or {}))
    if generator := cfg.model.roi_head.get("generator"):
        generator.update(sub_channels=8, hidden=8)
    return cfg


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
