"""Pictures of what the two methods work on: RoI features with their targets, and the imitation mask."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from mmdet.models import BaseDetector, DetDataPreprocessor
from mmdet.structures.bbox import bbox2roi
from torch import Tensor

from ..engine.models import load_model
from ..errors import InputError
from ..models import SRFasterRCNN, SRTargetNeck
from ..models.frozen_cache import round_up
from ..models.imitation.distillation import anchors_on
from ..models.imitation.levels import measure_levels
from ..models.imitation.masks import fine_grained_mask
from ..models.imitation.teacher import renormalise
from ..models.pooling import pool_levels
from ..models.sr.roi_head import widen
from ..models.sr.target import Form, halve, halve_rois, pool_target
from ..runs.config_files import of_type, read_config
from ..runs.folder import RunFolder
from .figures import NotApplicable, new_figure, outline, plain_text
from .samples import network_inputs

MATCHED = "Matched target T¹"
_SIDE = 640  # of the window that is cut from a large image
_MASK_RGBA = np.array([1.0, 0.1, 0.9, 0.45])


class _Window(NamedTuple):
    pixels: Tensor  # (1, 3, H, W), as the network sees them
    boxes: Tensor  # (N, 4) of the objects that lie wholly inside


def _around_first_object(pixels: Tensor, boxes: Tensor) -> _Window:
    """The window starts at a multiple of 32 px, so that its cells are those of the whole image."""
    centre = (boxes[0, :2] + boxes[0, 2:]) / 2
    last_corner = torch.tensor([pixels.shape[3], pixels.shape[2]]) - _SIDE
    corner = (centre - _SIDE / 2).minimum(last_corner).clamp(min=0)
    left, top = (corner // 32 * 32).long().tolist()
    boxes = boxes - torch.tensor([left, top, left, top])
    inside = (boxes >= 0).all(1) & (boxes <= _SIDE).all(1)
    return _Window(pixels[..., top : top + _SIDE, left : left + _SIDE], boxes[inside])


def _windows(model: BaseDetector, run: RunFolder, count: int) -> list[_Window]:
    """Of the first validation images with objects."""
    windows = []
    for pixels, sample in network_inputs(model, run, "val", None):
        if len(sample.gt_instances):
            window = _around_first_object(pixels, sample.gt_instances.bboxes)
            if len(window.boxes):
                windows.append(window)
        if len(windows) == count:
            break
    if not windows:
        raise InputError(f"{run.path}: its validation images have no objects of under {_SIDE} px")
    return windows


def _rgb(model: BaseDetector, pixels: Tensor) -> np.ndarray:
    """The (H, W, 3) picture that a batch of one was made from."""
    plain = renormalise(pixels[0], model.data_preprocessor, DetDataPreprocessor(bgr_to_rgb=True))
    return plain.permute(1, 2, 0).clamp(0, 255).round().byte().numpy()


@torch.no_grad()
def roi_features(model: BaseDetector, pixels: Tensor, boxes: Tensor, form: Form) -> dict[str, Tensor]:
    """Each kind of (R, C, P, P) feature of these boxes. S½ is there if the model has a generator."""
    # The half-size image must also have sides that the network can take.
    divisor = 2 * model.data_preprocessor.pad_size_divisor
    height, width = pixels.shape[2:]
    pixels = F.pad(pixels, (0, round_up(width, divisor) - width, 0, round_up(height, divisor) - height))
    head, rois = model.roi_head, bbox2roi([boxes])
    widened = widen(rois, getattr(head, "margin", 0))
    halved = halve_rois(widened)
    extractor = torch.nn.Sequential(model.backbone, *([model.neck] if model.with_neck else []))
    features = {"Low resolution F½": pool_levels(head.bbox_roi_extractor, extractor(halve(pixels)), halved)}
    if isinstance(model, SRFasterRCNN) and head.generator is not None:
        features["Super-resolved S½"] = head.resolve(model.extract_features(halve(pixels)), halve_rois(rois))
    targets: dict[str, Form] = {"Naive target F¹": "naive", MATCHED: form}
    for name, own_form in targets.items():
        features[name] = pool_target(head.bbox_roi_extractor, SRTargetNeck(own_form)(extractor, pixels), widened)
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


def _target_form(run: RunFolder) -> Form:
    """The matched target that the run was trained with, or else the paper's."""
    necks = of_type(read_config(run.recipe).model, "SRTargetNeck") if run.recipe.is_file() else []
    return next((neck["form"] for neck in necks if neck.get("form") in ("exact", "maxpool")), "stem")


def _draw_roi(panels: Sequence[Axes], crop: np.ndarray, features: dict[str, Tensor]) -> None:
    panels[0].imshow(crop)
    pictures = _colours([one[0] for one in features.values()])
    for axes, picture, (name, distance) in zip(panels[1:], pictures, distances(features).items(), strict=True):
        axes.imshow(picture.numpy())
        if name != MATCHED:
            axes.set_xlabel(f"{distance.item():.2f} from T¹", size=9)


@plain_text
def feature_figure(run: RunFolder, count: int = 4) -> Figure:
    """Figures 10 and 11, for one object of each of the first validation images: the nearest to 32 px."""
    model, form = load_model(run), _target_form(run)
    extractor = getattr(getattr(model, "roi_head", None), "bbox_roi_extractor", None)
    if not hasattr(extractor, "roi_layers"):
        raise NotApplicable(f"{run.path}: only a two-stage detector with mmdet's RoI extractor has these RoI features")
    crops, features = [], []
    for pixels, boxes in _windows(model, run, count):
        sizes = (boxes[:, 2:] - boxes[:, :2]).prod(1).sqrt()
        box = boxes[(sizes - 32).abs().argmin()]
        x1, y1, x2, y2 = box.long().tolist()
        crops.append(_rgb(model, pixels)[y1 : y2 + 1, x1 : x2 + 1])
        features.append(roi_features(model, pixels, box[None], form))

    titles = ["Object", *features[0]]
    figure = new_figure(1.7 * len(titles), 1.75 * len(crops) + 0.6)
    grid = figure.subplots(len(crops), len(titles), squeeze=False, subplot_kw=dict(xticks=[], yticks=[]))
    for panels, crop, own in zip(grid, crops, features, strict=True):
        _draw_roi(panels, crop, own)
    for axes, title in zip(grid[0], titles, strict=True):
        axes.set_title(title, size=9)
    return figure


def _draw_mask(axes: Axes, mask: Tensor, anchors: Tensor, stride: float) -> None:
    """One level's (H, W) mask. Each cell is drawn around the centre of its (H, W, A, 4) anchors."""
    start = float(anchors[0, 0, 0].mean()) - stride / 2
    right, bottom = start + mask.shape[1] * stride, start + mask.shape[0] * stride
    axes.imshow(mask[..., None].numpy() * _MASK_RGBA, extent=(start, right, bottom, start), interpolation="nearest")


@plain_text
@torch.no_grad()
def mask_figure(run: RunFolder, psis: Sequence[float] = (0.1, 0.3, 0.5, 0.9)) -> Figure:
    """The cells that this detector would imitate on its first validation image with objects, over all its levels."""
    model = load_model(run)
    pixels, boxes = _windows(model, run, 1)[0]
    strides = [level.stride for level in measure_levels(model)]
    map_sizes = [level.shape[2:] for level in model.extract_feat(pixels)]
    anchors = anchors_on(model, map_sizes, strides, pixels.device)
    image = _rgb(model, pixels)
    height, width = image.shape[:2]

    figure = new_figure(3.4 * len(psis), 3.4 * height / width + 0.5)
    (panels,) = figure.subplots(1, len(psis), squeeze=False)
    for axes, psi in zip(panels, psis, strict=True):
        masks = fine_grained_mask(anchors, boxes, psi, per_level=False)
        axes.imshow(image, extent=(0, width, height, 0))
        for mask, level_anchors, stride in zip(masks, anchors, strides, strict=True):
            _draw_mask(axes, mask, level_anchors, stride)
        outline(axes, boxes.numpy(), "#ffe000", linewidth=0.8)
        cells = sum(int(mask.sum()) for mask in masks)
        axes.set(xlim=(0, width), ylim=(height, 0), xticks=[], yticks=[], title=f"ψ = {psi:g}: {cells} cells")
    return figure
