"""What limits feature super-resolution on a data set: the proposals, or what the targets have to teach.

Features are named as in the paper: F½ is pooled from the half-size image, T¹ from a target extractor.
"""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmdet.models.task_modules import DeltaXYWHBBoxCoder
from mmdet.structures.bbox import bbox2roi, bbox_overlaps
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ..engine.models import load_model
from ..errors import InputError
from ..evaluation.boxes import Detections
from ..evaluation.coco import score_coco
from ..models.sr.roi_head import halve_rois
from ..models.sr.target import SRTargetNeck, halve
from ..reports.samples import network_inputs
from ..runs.folder import RunFolder

_FORMS = ("exact", "maxpool", "naive")
_CODER = DeltaXYWHBBoxCoder(target_stds=(0.1, 0.1, 0.2, 0.2))


def _jitter(boxes: Tensor) -> Tensor:
    """Boxes like good proposals: each side is off by up to 15% of the box."""
    return boxes + (torch.rand_like(boxes) - 0.5) * 0.3 * (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)


def _open(run: RunFolder) -> Any:
    model = load_model(run)
    if not hasattr(model, "roi_head") or model.with_neck:
        raise InputError(f"{run.path}: the probe needs a two-stage detector with one feature map")
    torch.manual_seed(0)
    return model


@torch.no_grad()
def proposal_rows(runs: list[RunFolder], images: int | None) -> list[list[str]]:
    """The share of small objects that each run proposes, and its AP_s if every object were proposed."""
    rows = [["Run", "Proposed, under 16 px", "Proposed, 16 to 32 px", "AP_s with every object proposed"]]
    for run in runs:
        model = _open(run)
        sizes, proposed, found = [], [], []
        for pixels, sample in network_inputs(model, run, "val", images):
            boxes = sample.gt_instances.bboxes
            (own,) = model.rpn_head.predict(model.extract_feat(pixels), [sample])
            sizes.append((boxes[:, 2:] - boxes[:, :2]).prod(1).sqrt())
            proposed.append((bbox_overlaps(boxes, own.bboxes) >= 0.5).any(1))
            sample.proposals = InstanceData(bboxes=torch.cat([own.bboxes, _jitter(boxes)]))
            result = model.predict(pixels, [sample])[0].pred_instances
            found.append([part.numpy() for part in (result.labels, result.bboxes, result.scores)])
        labels = run.labels("val")
        metrics = score_coco(replace(labels, records=labels.records[: len(found)]), Detections.of_images(found))
        size, hit = torch.cat(sizes), torch.cat(proposed).float()
        shares = [hit[(size >= low) & (size < low + 16)].mean().item() for low in (0, 16)]
        cells = [
            "n/a" if value is None or np.isnan(value) else f"{100 * value:.1f}"
            for value in [*shares, metrics["coco/bbox_mAP_s"]]
        ]
        rows.append([run.path.name, *cells])
    return rows


@torch.no_grad()
def _collect(model: Any, run: RunFolder, split: str, images: int | None) -> dict[str, Tensor]:
    """Each kind of feature for jittered boxes of the objects that the content loss would use (16 to 64 px)."""
    parts, pool = defaultdict(list), model.roi_head.bbox_roi_extractor
    for pixels, sample in network_inputs(model, run, split, images):
        truth = sample.gt_instances
        area = (truth.bboxes[:, 2:] - truth.bboxes[:, :2]).prod(1)
        truth = truth[((area > 16**2) & (area <= 64**2)).nonzero()[:, 0].repeat(3)]
        if len(truth):
            rois = bbox2roi([_jitter(truth.bboxes)])
            parts["F½"].append(pool(model.backbone(halve(pixels)), halve_rois(rois)))
            for form in _FORMS:
                parts[f"T¹, {form}"].append(pool(SRTargetNeck(form)(model.backbone, pixels), rois))  # type: ignore[arg-type]
            for key, value in dict(rois=rois[:, 1:], boxes=truth.bboxes, labels=truth.labels).items():
                parts[key].append(value)
    if not parts:
        raise InputError(f"{run.path}: its {split} data has no objects of 16 to 64 px")
    return {key: torch.cat(value) for key, value in parts.items()}


def _read_out(train: dict[str, Tensor], val: dict[str, Tensor], kind: str, classes: int) -> tuple[float, float]:
    """Class accuracy and mean IoU of a small predictor that is trained on this kind of feature."""
    torch.manual_seed(0)
    inputs, deltas = train[kind].flatten(1), _CODER.encode(train["rois"], train["boxes"])
    scale, steps = inputs.std(), 600
    net = nn.Sequential(nn.Linear(inputs.shape[1], 128), nn.ReLU(), nn.Linear(128, classes + 4))
    optimiser = torch.optim.AdamW(net.parameters(), 2e-4, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for batch in torch.randint(len(inputs), (steps, 64)):
        logits, predicted = net(inputs[batch] / scale).split([classes, 4], dim=1)
        optimiser.zero_grad()
        (F.cross_entropy(logits, train["labels"][batch]) + F.l1_loss(predicted, deltas[batch])).backward()
        optimiser.step()
        schedule.step()
    logits, predicted = net(val[kind].flatten(1) / scale).detach().split([classes, 4], dim=1)
    overlap = bbox_overlaps(_CODER.decode(val["rois"], predicted), val["boxes"], is_aligned=True)
    return (logits.argmax(1) == val["labels"]).float().mean().item(), overlap.mean().item()


def feature_rows(run: RunFolder, images: int | None) -> list[list[str]]:
    """What a predictor can read from F½ and from each target: the most that a perfect generator could add."""
    model = _open(run)
    train, val = (_collect(model, run, split, images) for split in ("train", "val"))
    rows = [["Feature", "Distance from F½", "Class accuracy", "Mean IoU"]]
    for kind in ["F½", *(f"T¹, {form}" for form in _FORMS)]:
        distance = ((val[kind] - val["F½"]).norm() / val["F½"].norm()).item()
        accuracy, overlap = _read_out(train, val, kind, model.roi_head.bbox_head.num_classes)
        rows.append([kind, f"{distance:.2f}", f"{100 * accuracy:.1f}", f"{100 * overlap:.1f}"])
    return rows
