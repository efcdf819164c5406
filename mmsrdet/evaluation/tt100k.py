"""Zhu et al.'s TT100K protocol: recall, accuracy (precision) and F1 at one score threshold."""

import numpy as np

from ..datasets.records import Labels
from .boxes import Detections, Metrics, Truth, overlaps

# The range of a box's longer side.
SIZES = {"small": (0, 32), "medium": (32, 96), "large": (96, 400), "overall": (0, 400)}


def match_by_overlap(truth: Truth, found: Detections, images: int) -> np.ndarray:
    """For each detection its box or -1: one to one, within a class, by descending IoU above 0.5."""
    matches = np.full(len(found), -1)
    taken = np.zeros(len(truth), bool)
    for ours, theirs in zip(found.by_image(images), truth.by_image(images), strict=True):
        overlap = overlaps(truth.boxes[theirs], found.boxes[ours]) * (truth.label[theirs, None] == found.label[ours])
        rows, columns = np.nonzero(overlap > 0.5)
        for pair in np.argsort(-overlap[rows, columns], kind="stable"):
            box, detection = theirs[rows[pair]], ours[columns[pair]]
            if not taken[box] and matches[detection] < 0:
                taken[box], matches[detection] = True, box
    return matches


def _figures(hits: int, detections: int, objects: int) -> Metrics:
    return {
        "recall": hits / objects if objects else None,
        "accuracy": hits / detections if detections else None,
        "f1": 2 * hits / (detections + objects) if objects else None,
    }


def score_tt100k(labels: Labels, found: Detections, *, score_thr: float = 0.5) -> Metrics:
    """Sizes are judged after matching: a matched detection has its box's size, any other its own."""
    truth = Truth.of(labels).with_regions_in_every_class(len(labels.classes))
    found = found[found.scores >= score_thr]
    matches = match_by_overlap(truth, found, len(labels.records))
    hit = matches >= 0
    pooled: Metrics = {}
    by_class: Metrics = {}
    for size, (low, high) in SIZES.items():
        wanted, counted = ((low <= side) & (side < high) for side in (truth.sides.max(1), found.sides.max(1)))
        wanted &= ~truth.ignore
        counted[hit] = wanted[matches[hit]]
        groups = found.label[counted & hit], found.label[counted], truth.label[wanted]
        counts = np.array([np.bincount(group, minlength=len(labels.classes)) for group in groups])
        pooled |= {f"tt100k/{size}_{key}": value for key, value in _figures(*counts.sum(1).tolist()).items()}
        for name, own in zip(labels.classes, counts.T.tolist(), strict=True):
            by_class |= {f"tt100k/{size}_{key}/{name}": value for key, value in _figures(*own).items()}
    return pooled | {"tt100k/score_thr": float(score_thr)} | by_class
