"""PASCAL VOC 2007's 11-point AP at IoU 0.5, also by COCO's three sizes."""

import numpy as np

from ..datasets.records import Labels
from .boxes import Detections, Metrics, Truth, mean_or_none, overlaps
from .coco import SIZE_BINS, Bins


def _best_matches(truth: Truth, found: Detections, images: int) -> np.ndarray:
    """For each detection, the box of its class that it overlaps most, or -1 if that IoU is below 0.5."""
    matches = np.full(len(found), -1)
    for ours, theirs in zip(found.by_image(images), truth.by_image(images), strict=True):
        if len(ours) and len(theirs):
            overlap = overlaps(found.boxes[ours], truth.boxes[theirs]) * (
                found.label[ours, None] == truth.label[theirs]
            )
            matches[ours] = np.where(overlap.max(1) >= 0.5, theirs[overlap.argmax(1)], -1)
    return matches


def eleven_point_ap(hits: np.ndarray, objects: int) -> float:
    """`hits` says for each detection, by descending score, whether it is right."""
    if not objects:
        return np.nan
    right = hits.cumsum()
    precision = right / np.arange(1, len(hits) + 1)
    return float(np.mean([precision[right * 10 >= step * objects].max(initial=0) for step in range(11)]))


def score_voc(labels: Labels, found: Detections, *, bins: Bins = SIZE_BINS) -> Metrics:
    """Difficult boxes, and in a size bin those of other sizes, count neither for nor against."""
    truth = Truth.of(labels).with_regions_in_every_class(len(labels.classes))
    found = found[np.argsort(-found.scores, stable=True)]
    matches = _best_matches(truth, found, len(labels.records))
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
