"""Pictures of what the two methods work on: RoI features with their targets, and the imitation mask."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from mmdet.structures.bbox import bbox2roi
from torch import Tensor

from ..engine.models import load_model
from ..errors import InputError
from ..models import SRFasterRCNN, SRTargetNeck
from ..models.imitation.lesson import anchors_on
from ..models.imitation.levels import measure_levels
from ..models.imitation.masks import fine_grained_mask
from ..models.imitation.teacher import renormalise
from ..models.pooling import pool_levels
from ..models.sr.roi_head import halve_rois, widen
from ..models.sr.target import halve
from ..runs.config_files import of_type, read_config
from ..runs.folder import RunFolder
from .figures import new_figure, plain_text
from .samples import network_inputs

MATCHED = "Matched target T¹"
_SIDE = 640  # of the window that is cut from a large image


def _windows(model: Any, run: RunFolder, count: int) -> list[tuple[Tensor, Tensor]]:
    """The first validation images with objects, as the network sees them, with their boxes. Large ones are cut down."""
    windows = []
    for pixels, sample in network_inputs(model, run, "val", None):
        if len(boxes := sample.gt_instances.bboxes):
            corner = ((boxes[0, :2] + boxes[0, 2:] - _SIDE) / 2).minimum(torch.tensor(pixels.shape[:1:-1]) - _SIDE)
            left, top = (corner.clamp(min=0) // 32 * 32).long().tolist()
            boxes = boxes - torch.tensor([left, top, left, top])
            inside = (boxes >= 0).all(1) & (boxes <= _SIDE).all(1)
            if inside.any():
                windows.append((pixels[..., top : top + _SIDE, left : left + _SIDE], boxes[inside]))
        if len(windows) == count:
            break
    if not windows:
        raise InputError(f"{run.path}: its validation images have no objects of under {_SIDE} px")
    return windows


class _Plain:
    _enable_normalize, _channel_conversion = False, True


def _rgb(model: Any, pixels: Tensor) -> np.ndarray:
    return renormalise(pixels[0], model.data_preprocessor, _Plain).permute(1, 2, 0).clamp(0, 255).round().byte().numpy()


@torch.no_grad()
def roi_features(model: Any, pixels: Tensor, boxes: Tensor, form: str) -> dict[str, Tensor]:
    """Each kind of (R, C, P, P) feature of these boxes. S½ is there if the model has a generator."""
    head = model.roi_head
    rois = widen(bbox2roi([boxes]), getattr(head, "margin", 0))
    halved = halve_rois(rois)
    extractor = torch.nn.Sequential(model.backbone, *([model.neck] if model.with_neck else []))
    features = {"Low resolution F½": pool_levels(head.bbox_roi_extractor, extractor(halve(pixels)), halved)}
    if isinstance(model, SRFasterRCNN) and head.generator is not None:
        maps, sub = model.extract_with_sub(halve(pixels))
        features["Super-resolved S½"] = head.resolve(maps + sub, halve_rois(bbox2roi([boxes])))
    for name, kind in {"Naive target F¹": "naive", MATCHED: form}.items():
        features[name] = pool_levels(head.bbox_roi_extractor, SRTargetNeck(kind)(extractor, pixels), rois, halved)  # type: ignore[arg-type]
    return features


def distances(features: dict[str, Tensor]) -> dict[str, Tensor]:
    """(R,) distances from the matched target, as a share of its norm."""
    target = features[MATCHED].flatten(1)
    return {
        name: (one.flatten(1) - target).norm(dim=1) / target.norm(dim=1).clamp(min=1e-12)
        for name, one in features.items()
    }


def _colours(features: Sequence[Tensor]) -> Tensor:
    """(kinds, P, P, 3): one RoI's (C, P, P) features on the three principal axes of them all."""
    cells = torch.stack(list(features)).permute(0, 2, 3, 1)
    cells = cells - cells.mean((0, 1, 2))
    colours = cells @ torch.linalg.svd(cells.flatten(0, 2), full_matrices=False).Vh[:3].T
    return (0.5 + colours / (5 * colours.std() + 1e-12)).clamp(0, 1)


@plain_text
def feature_figure(run: RunFolder, count: int = 4) -> Figure:
    """Figures 10 and 11, for one object of each of the first validation images: the nearest to 32 px."""
    model = load_model(run)
    if not hasattr(getattr(getattr(model, "roi_head", None), "bbox_roi_extractor", None), "roi_layers"):
        raise InputError(f"{run.path}: only a two-stage detector has RoI features")
    necks = of_type(read_config(run.recipe).model, "SRTargetNeck") if run.recipe.is_file() else []
    form = "exact" if necks and necks[0].get("form") == "exact" else "maxpool"
    rows = []
    for pixels, boxes in _windows(model, run, count):
        box = boxes[((boxes[:, 2:] - boxes[:, :2]).prod(1).sqrt() - 32).abs().argmin()]
        x1, y1, x2, y2 = box.long().tolist()
        rows.append((_rgb(model, pixels)[y1 : y2 + 1, x1 : x2 + 1], roi_features(model, pixels, box[None], form)))
    figure = new_figure(1.7 * (len(rows[0][1]) + 1), 1.75 * len(rows) + 0.6)
    grid = figure.subplots(len(rows), len(rows[0][1]) + 1, squeeze=False, subplot_kw=dict(xticks=[], yticks=[]))
    for panels, (crop, features) in zip(grid, rows, strict=True):
        panels[0].imshow(crop)
        pictures = _colours([one[0] for one in features.values()])
        for axes, picture, (name, distance) in zip(panels[1:], pictures, distances(features).items(), strict=True):
            axes.imshow(picture.numpy())
            axes.set_xlabel("" if name == MATCHED else f"{distance.item():.2f} from T¹", size=9)
    for axes, title in zip(grid[0], ["Object", *rows[0][1]], strict=True):
        axes.set_title(title, size=9)
    return figure


@plain_text
@torch.no_grad()
def mask_figure(run: RunFolder, psis: Sequence[float] = (0.1, 0.3, 0.5, 0.9)) -> Figure:
    """The cells that this detector would imitate on its first validation image with objects, over all its levels."""
    model = load_model(run)
    ((pixels, boxes),) = _windows(model, run, 1)
    strides, image = [level.stride for level in measure_levels(model)], _rgb(model, pixels)
    anchors = anchors_on(model, [one.shape[2:] for one in model.extract_feat(pixels)], strides, pixels.device)
    height, width = image.shape[:2]
    figure = new_figure(3.4 * len(psis), 3.4 * height / width + 0.5)
    for axes, psi in zip(figure.subplots(1, len(psis), squeeze=False)[0], psis, strict=True):
        masks = fine_grained_mask(anchors, boxes, psi, per_level=False)
        axes.imshow(image, extent=(0, width, height, 0))
        for mask, stride, own in zip(masks, strides, anchors, strict=True):
            layer = mask[..., None].numpy() * np.array([1.0, 0.1, 0.9, 0.45])
            edge = float(own[0, 0, 0].mean()) - stride / 2  # a cell is drawn around its anchors' centre
            extent = edge, edge + mask.shape[1] * stride, edge + mask.shape[0] * stride, edge
            axes.imshow(layer, extent=extent, interpolation="nearest")
        for x1, y1, x2, y2 in boxes.tolist():
            axes.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, edgecolor="#ffe000", linewidth=0.8))
        title = f"ψ = {psi:g}: {sum(int(mask.sum()) for mask in masks)} cells"
        axes.set(xlim=(0, width), ylim=(height, 0), xticks=[], yticks=[], title=title)
    return figure
