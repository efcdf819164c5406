"""PASCAL VOC 2007's 11-point AP at IoU 0.5, also by COCO's three sizes."""

import numpy as np

from ..datasets.records import Labels
from .boxes import Detections, Metrics, Truth, mean_or_none, overlaps
from .coco import SIZE_BINS, Bins


def _best_matches(truth: Truth, found: Detections, images: int, least_overlap: float) -> np.ndarray:
    """For each detection, the box of its class that it overlaps most, or -1 if that IoU is too low."""
    matches = np.full(len(found), -1)
    for ours, theirs in zip(found.by_image(images), truth.by_image(images), strict=True):
        if len(ours) and len(theirs):
            same_class = found.label[ours, None] == truth.label[theirs]
            overlap = overlaps(found.boxes[ours], truth.boxes[theirs]) * same_class
            matches[ours] = np.where(overlap.max(1) >= least_overlap, theirs[overlap.argmax(1)], -1)
    return matches


def eleven_point_ap(hits: np.ndarray, objects: int) -> float:
    """`hits` says for each detection, by descending score, whether it is right."""
    if not objects:
        return np.nan
    right = hits.cumsum()
    precision = right / np.arange(1, len(hits) + 1)
    return float(np.mean([precision[right * 10 >= step * objects].max(initial=0) for step in range(11)]))


def voc_figures(labels: Labels, found: Detections, bins: Bins, *, least_overlap: float) -> Metrics:
    """Difficult boxes, and in a size bin those of other sizes, count neither for nor against."""
    truth = Truth.of(labels).with_regions_in_every_class(len(labels.classes))
    found = found[np.argsort(-found.scores, kind="stable")]
    matches = _best_matches(truth, found, len(labels.records), least_overlap)
    hits = np.zeros(len(found), bool)
    hits[np.unique(matches, return_index=True)[1]] = True
    hits &= matches >= 0
    means: Metrics = {}
    by_class: Metrics = {}
    for size, (low, high) in {"": (-1, np.inf), **{f"_{name}": edges for name, edges in bins.items()}}.items():
        sides = (np.sqrt(area.clip(0)) for area in (truth.area, found.sides.prod(1)))
        wanted, counted = (((side > low) | (low == 0)) & (side <= high) for side in sides)
        wanted &= ~truth.ignore
        counted[matches >= 0] = wanted[matches[matches >= 0]]
        aps = [
            eleven_point_ap(hits[counted & (found.label == label)], int(wanted[truth.label == label].sum()))
            for label in range(len(labels.classes))
        ]
        means[f"voc/mAP{size}"] = mean_or_none(aps)
        by_class |= {f"voc/mAP{size}/{name}": mean_or_none(ap) for name, ap in zip(labels.classes, aps, strict=True)}
    return means | by_class


def score_voc(labels: Labels, found: Detections, *, bins: Bins = SIZE_BINS) -> Metrics:
    """Mean AP and AP by class, for all objects and for each size bin."""
    return voc_figures(labels, found, bins, least_overlap=0.5)
