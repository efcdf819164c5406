"""KITTI's 2D protocol. Shapes: G boxes and D detections of one image, T score thresholds."""

from typing import NamedTuple

import numpy as np

from ..datasets.records import Labels
from .boxes import Detections, Metrics, Truth, mean_or_none, overlaps

# The least height, and the most occlusion and truncation.
LEVELS = {"easy": (40, 0, 0.15), "moderate": (25, 1, 0.3), "hard": (25, 2, 0.5)}
_NEIGHBOURS = {"Car": "Van", "Pedestrian": "Person_sitting"}
_STEPS = 40


class _Frame(NamedTuple):
    """One image, for one class and level."""

    overlap: np.ndarray  # (G, D) IoU, or 0 where it is too low to match
    wanted: np.ndarray  # (G,) false for a box that only absorbs a detection
    scores: np.ndarray  # (D,)
    counted: np.ndarray  # (D,) false for a detection that is too short
    excused: np.ndarray  # (D,) true inside a DontCare region


def _hit_scores(frame: _Frame) -> list[float]:
    """The scores of the hits when each box in turn takes its highest-scoring detection."""
    free = np.ones(len(frame.scores), bool)
    scores = []
    for overlap, wanted in zip(frame.overlap, frame.wanted, strict=True):
        if (near := np.flatnonzero(free & (overlap > 0))).size:
            best = near[frame.scores[near].argmax()]
            free[best] = False
            if wanted and frame.counted[best]:
                scores.append(frame.scores[best])
    return scores


def _thresholds(scores: list[float], objects: int) -> np.ndarray:
    """For each recall step that is reached, the score whose recall is nearest."""
    ranked = sorted(scores, reverse=True)
    if objects <= _STEPS:
        # KITTI's code uses a score once at most, so with this few objects a perfect result would not score 1.
        ranks = np.maximum(-(-np.arange(_STEPS + 1) * objects // _STEPS), 1) - 1
        return np.array(ranked)[ranks[ranks < len(ranked)]]
    chosen, recall = [], 0.0
    for rank, score in enumerate(ranked, 1):
        if rank == len(ranked) or (rank + 1) / objects - recall >= recall - rank / objects:
            chosen.append(score)
            recall += 1 / _STEPS
    return np.array(chosen)


def _hits_and_false_alarms(frame: _Frame, thresholds: np.ndarray) -> np.ndarray:
    """(2, T), when each box in turn takes its best overlap, and a short detection only if it has no other."""
    free = frame.scores >= thresholds[:, None]
    hits, rows = np.zeros(len(thresholds)), np.arange(len(thresholds))
    for overlap, wanted in zip(frame.overlap, frame.wanted, strict=True):
        merit = free * np.where(frame.counted, overlap, (overlap > 0) * 1e-6)
        best = merit.argmax(1)
        matched = merit[rows, best] > 0
        free[rows[matched], best[matched]] = False
        hits += matched & wanted & frame.counted[best]
    return np.array([hits, (free & frame.counted & ~frame.excused).sum(1)])


def _precisions(frames: list[_Frame], objects: int) -> np.ndarray:
    """The best precision at or beyond each of the 41 recall steps."""
    thresholds = _thresholds([score for frame in frames for score in _hit_scores(frame)], objects)[: _STEPS + 1]
    hits, false = sum((_hits_and_false_alarms(frame, thresholds) for frame in frames), np.zeros((2, len(thresholds))))
    precision = np.zeros(_STEPS + 1)
    precision[: len(thresholds)] = hits / np.maximum(hits + false, 1)
    return np.maximum.accumulate(precision[::-1])[::-1]


def score_kitti(labels: Labels, found: Detections) -> Metrics:
    """AP11 and AP40 for each class and level, and their means. A match needs IoU above 0.7 for cars, else 0.5."""
    truth = Truth.of(labels)
    images = list(zip(truth.by_image(len(labels.records)), found.by_image(len(labels.records)), strict=True))
    overlap = [overlaps(truth.boxes[boxes], found.boxes[detections]) for boxes, detections in images]
    in_region = np.zeros(len(found))
    for boxes, detections in images:
        regions = truth.boxes[boxes[truth.name[boxes] == "DontCare"]]
        in_region[detections] = overlaps(found.boxes[detections], regions, over_first=True).max(1, initial=0)
    metrics: Metrics = {}
    for label, name in enumerate(labels.classes):
        least = 0.7 if name == "Car" else 0.5
        related = (truth.label == label) | (truth.name == _NEIGHBOURS.get(name))
        for level, (height, occlusion, truncation) in LEVELS.items():
            wanted = (truth.label == label) & ~truth.ignore & (truth.sides[:, 1] > height)
            wanted &= (truth.occlusion <= occlusion) & (truth.truncation <= truncation)
            short = abs(found.sides[:, 1]) < height
            involved = short | (found.label == label)
            frames = []
            for (boxes, detections), iou in zip(images, overlap, strict=True):
                if (ours := detections[involved[detections]]).size:
                    iou = iou[related[boxes]][:, involved[detections]]
                    frame = (iou * (iou > least), wanted[boxes[related[boxes]]], found.scores[ours], ~short[ours])
                    frames.append(_Frame(*frame, in_region[ours] > least))
            precision = _precisions(frames, int(wanted.sum())) if wanted.any() else np.full(_STEPS + 1, np.nan)
            for kind, samples in ("AP11", slice(0, None, 4)), ("AP40", slice(1, None)):
                metrics[f"kitti/{name}_{level}_{kind}"] = mean_or_none(precision[samples])
    for kind in ("AP11", "AP40"):
        known = [value for key, value in metrics.items() if key.endswith(f"_{kind}") and value is not None]
        metrics[f"kitti/m{kind}"] = mean_or_none(known)
    return metrics
