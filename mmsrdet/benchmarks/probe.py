"""What limits feature super-resolution on a data set: the proposals, or what the targets have to teach.

Features are named as in the paper: F½ is pooled from the half-size image, T¹ from a target extractor.
"""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from mmdet.models import TwoStageDetector
from mmdet.models.task_modules import DeltaXYWHBBoxCoder
from mmdet.structures.bbox import bbox2roi, bbox_overlaps
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ..engine.models import load_model
from ..errors import InputError
from ..evaluation.boxes import Detections
from ..evaluation.coco import score_coco
from ..models.sr.target import Form, SRTargetNeck, halve, halve_rois, pool_target
from ..reports.samples import network_inputs
from ..reports.tables import percent_cell
from ..runs.folder import RunFolder

_FORMS: tuple[Form, ...] = ("exact", "stem", "maxpool", "naive")
_LOW = "F½"
_STEPS = 600  # for which the small predictor trains
_CODER = DeltaXYWHBBoxCoder(target_stds=(0.1, 0.1, 0.2, 0.2))


def _jitter(boxes: Tensor) -> Tensor:
    """Boxes like good proposals: each side is off by up to 15% of the box."""
    return boxes + (torch.rand_like(boxes) - 0.5) * 0.3 * (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)


def _open(run: RunFolder) -> TwoStageDetector:
    model = load_model(run)
    if not hasattr(model, "roi_head") or model.with_neck:
        raise InputError(f"{run.path}: the probe needs a two-stage detector with one feature map")
    torch.manual_seed(0)
    return model


def _areas(boxes: Tensor) -> Tensor:
    return (boxes[:, 2:] - boxes[:, :2]).prod(1)


@torch.no_grad()
def _proposal_row(run: RunFolder, images: int | None) -> list[str]:
    model = _open(run)
    sizes, proposed, found = [], [], []
    for pixels, sample in network_inputs(model, run, "val", images):
        boxes = sample.gt_instances.bboxes
        (proposals,) = model.rpn_head.predict(model.extract_feat(pixels), [sample])
        sizes.append(_areas(boxes).sqrt())
        proposed.append((bbox_overlaps(boxes, proposals.bboxes) >= 0.5).any(1))
        sample.proposals = InstanceData(bboxes=torch.cat([proposals.bboxes, _jitter(boxes)]))
        result = model.predict(pixels, [sample])[0].pred_instances
        found.append([result.labels.numpy(), result.bboxes.numpy(), result.scores.numpy()])
    labels = run.labels("val")
    metrics = score_coco(replace(labels, records=labels.records[: len(found)]), Detections.of_images(found))
    size, hit = torch.cat(sizes), torch.cat(proposed).float()
    shares = [hit[size < 16].mean().item(), hit[(size >= 16) & (size < 32)].mean().item()]
    return [run.path.name, *map(percent_cell, [*shares, metrics["coco/bbox_mAP_s"]])]


def proposal_rows(runs: list[RunFolder], images: int | None) -> list[list[str]]:
    """The share of small objects that each run proposes, and its AP_s if every object were proposed."""
    head = ["Run", "Proposed, under 16 px", "Proposed, 16 to 32 px", "AP_s with every object proposed"]
    return [head, *(_proposal_row(run, images) for run in runs)]


class _Examples(NamedTuple):
    features: dict[str, Tensor]  # (N, C, P, P) of each kind
    rois: Tensor  # (N, 4)
    boxes: Tensor  # (N, 4), the objects that they are on
    labels: Tensor  # (N,)


@torch.no_grad()
def _collect(model: TwoStageDetector, run: RunFolder, split: str, images: int | None) -> _Examples:
    """Three jittered boxes of each object that the content loss would use (16 to 64 px)."""
    pool = model.roi_head.bbox_roi_extractor
    features = defaultdict(list)
    jittered, boxes, labels = [], [], []
    for pixels, sample in network_inputs(model, run, split, images):
        areas = _areas(sample.gt_instances.bboxes)
        (eligible,) = torch.where((areas > 16**2) & (areas <= 64**2))
        if not len(eligible):
            continue
        truth = sample.gt_instances[eligible.repeat(3)]
        jittered.append(_jitter(truth.bboxes))
        boxes.append(truth.bboxes)
        labels.append(truth.labels)
        rois = bbox2roi(jittered[-1:])
        features[_LOW].append(pool(model.backbone(halve(pixels)), halve_rois(rois)))
        for form in _FORMS:
            features[f"T¹, {form}"].append(pool_target(pool, SRTargetNeck(form)(model.backbone, pixels), rois))
    if not boxes:
        raise InputError(f"{run.path}: its {split} data has no objects of 16 to 64 px")
    joined = {kind: torch.cat(own) for kind, own in features.items()}
    return _Examples(joined, torch.cat(jittered), torch.cat(boxes), torch.cat(labels))


def _read_out(train: _Examples, val: _Examples, kind: str, classes: int) -> tuple[float, float]:
    """Class accuracy and mean IoU of a small predictor that is trained on this kind of feature."""
    torch.manual_seed(0)
    inputs, deltas = train.features[kind].flatten(1), _CODER.encode(train.rois, train.boxes)
    scale = inputs.std()
    net = nn.Sequential(nn.Linear(inputs.shape[1], 128), nn.ReLU(), nn.Linear(128, classes + 4))
    optimiser = torch.optim.AdamW(net.parameters(), 2e-4, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _STEPS)
    for batch in torch.randint(len(inputs), (_STEPS, 64)):
        logits, predicted = net(inputs[batch] / scale).split([classes, 4], dim=1)
        loss = F.cross_entropy(logits, train.labels[batch]) + F.l1_loss(predicted, deltas[batch])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    logits, predicted = net(val.features[kind].flatten(1) / scale).detach().split([classes, 4], dim=1)
    accuracy = (logits.argmax(1) == val.labels).float().mean()
    overlap = bbox_overlaps(_CODER.decode(val.rois, predicted), val.boxes, is_aligned=True).mean()
    return accuracy.item(), overlap.item()


def feature_rows(run: RunFolder, images: int | None) -> list[list[str]]:
    """What a predictor can read from F½ and from each target, which is what a perfect generator would deliver."""
    model = _open(run)
    train, val = _collect(model, run, "train", images), _collect(model, run, "val", images)
    rows = [["Feature", "Distance from F½", "Class accuracy", "Mean IoU"]]
    low = val.features[_LOW]
    for kind, features in val.features.items():
        distance = ((features - low).norm() / low.norm()).item()
        accuracy, overlap = _read_out(train, val, kind, model.roi_head.bbox_head.num_classes)
        rows.append([kind, f"{distance:.2f}", percent_cell(accuracy), percent_cell(overlap)])
    return rows
