"""Merging the detections of overlapping tiles. Boxes and tiles are (x1, y1, x2, y2) in the image's pixels."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ..evaluation.boxes import overlaps
from .found import Found

PairTest = Callable[[np.ndarray, np.ndarray], np.ndarray]

_STRIP = 1024  # px
_BLOCK = 128  # boxes
_SAME_IOU = 0.5


def _neighbourhoods(found: Found) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of places (rows, columns) that between them hold every overlapping pair of one class."""
    x1, y1, x2, y2 = found.boxes.T
    for label in np.unique(found.labels):
        own = np.flatnonzero(found.labels == label)
        own = own[x1[own].argsort(kind="stable")]
        strips = y1[own] // _STRIP
        for strip in np.unique(strips):
            inside = own[strips == strip]
            near = own[(y1[own] < y2[inside].max()) & (y2[own] > y1[inside].min())]
            left, right = x1[near], x2[near]
            for rows in np.array_split(inside, math.ceil(len(inside) / _BLOCK)):
                yield rows, near[(left < x2[rows].max()) & (right > x1[rows[0]])]


def _pairs(found: Found, test: PairTest) -> np.ndarray:
    """(P, 2) places of overlapping boxes of one class for which `test(rows, columns)` holds."""
    pairs = [np.zeros((0, 2), int)]
    for rows, columns in _neighbourhoods(found):
        row, column = test(rows, columns).nonzero()
        pairs.append(np.column_stack([rows[row], columns[column]]))
    return np.concatenate(pairs)


def _areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2:] - boxes[..., :2]).clip(0).prod(-1)


def _clipped(boxes: np.ndarray, tiles: np.ndarray) -> np.ndarray:
    return boxes.clip(tiles[..., [0, 1, 0, 1]], tiles[..., [2, 3, 2, 3]])


def join_truncated(truncated: Found, tiles: np.ndarray) -> Found:
    """Boxes that agree on the ground that their `tiles` share become one box, with the best of their scores."""

    def agree(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        first = _clipped(truncated.boxes[rows, None], tiles[columns])
        second = _clipped(truncated.boxes[columns], tiles[rows, None])
        shared = _areas(_clipped(first, second))
        union = _areas(first) + _areas(second) - shared
        # A faint part would only spoil a good box.
        ratio = truncated.scores[rows, None] / truncated.scores[columns]
        return (shared > _SAME_IOU * union) & (ratio > 1 / 3) & (ratio < 3)

    group = np.arange(len(truncated))
    first, second = _pairs(truncated, agree).T
    while (group[first] != group[second]).any():
        np.minimum.at(group, first, group[second])
    boxes, scores = truncated.boxes.copy(), truncated.scores.copy()
    np.minimum.at(boxes[:, :2], group, truncated.boxes[:, :2])
    np.maximum.at(boxes[:, 2:], group, truncated.boxes[:, 2:])
    np.maximum.at(scores, group, truncated.scores)
    return Found(boxes, scores, truncated.labels)[np.unique(group)]


def _nms(found: Found) -> Found:
    found = found.ranked()

    def suppresses(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return (overlaps(found.boxes[rows], found.boxes[columns]) > _SAME_IOU) & (rows[:, None] < columns)

    pairs = _pairs(found, suppresses)
    kept = np.ones(len(found), bool)
    for better, worse in pairs[pairs[:, 0].argsort(kind="stable")].tolist():
        if kept[better]:
            kept[worse] = False
    return found[kept]


def merge(whole: Found, joined: Found) -> Found:
    """NMS within each class, after dropping each joined box that lies within a whole one of a like score."""
    found = Found.joined([whole, joined])
    is_joined = np.arange(len(found)) >= len(whole)

    def covered(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        within = overlaps(found.boxes[rows], found.boxes[columns], over_first=True) > 0.7
        alike = 2 * found.scores[columns] > found.scores[rows, None]
        return within & alike & is_joined[rows, None] & ~is_joined[columns]

    return _nms(found[np.setdiff1d(np.arange(len(found)), _pairs(found, covered)[:, 0])])
