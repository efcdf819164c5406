"""Scores on resampled validation images. For COCO AP the matching is done once; a draw only reweighs the images."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from ..datasets.records import Labels
from ..progress import progress
from .boxes import Detections, Metrics, Truth
from .coco import Bins, image_ids
from .matching import Pairs, match_greedily, overlapping_pairs

_RECALLS = np.linspace(0, 1, 101)
_IOUS = np.linspace(0.5, 0.95, 10)


def draw_weights(images: int, draws: int, seed: int = 0) -> np.ndarray:
    """(draws, images): how often each image is drawn. Runs that are compared share one array."""
    return np.random.default_rng(seed).multinomial(images, np.full(images, 1 / images), draws)


def _sums(group: np.ndarray, image: np.ndarray, groups: int, drawn: np.ndarray) -> np.ndarray:
    """(groups, draws): how many boxes each group has in each draw. `drawn` is (images, draws)."""
    return csr_array((np.ones(len(image), drawn.dtype), (group, image)), (groups, len(drawn))) @ drawn


def _weighted_ap(image: np.ndarray, hit: np.ndarray, objects: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """(draws,) AP of one class at one IoU. `image` and `hit` are its detections', by descending score."""
    # Precision peaks only where a streak of hits ends, so each streak is one group, with the false alarms before it.
    ends = hit & ~np.append(hit[1:], False)
    group, groups = ends.cumsum() - ends, int(ends.sum())
    right, made = (_sums(group[own], image[own], groups, drawn).cumsum(0) for own in (hit, group < groups))
    envelope = np.maximum.accumulate(np.divide(right, made.clip(1), dtype=float)[::-1])[::-1]
    # A group's precision counts once for each of the recalls that it is the first to reach.
    reached = np.searchsorted(_RECALLS, np.divide(right, objects.clip(1), dtype=float), side="right")
    return (envelope * np.diff(reached, axis=0, prepend=0)).sum(0) / len(_RECALLS)


def _ranked(labels: Labels, found: Detections, cap: int | None) -> Detections:
    """By class and then as COCO ranks them, with at most `cap` of a class in an image."""
    found = found[np.lexsort((image_ids(labels)[found.image], -found.scores, found.label))]
    if cap is None:
        return found
    group = found.label * len(labels.records) + found.image
    order = group.argsort(kind="stable")
    rank = np.arange(len(found)) - np.searchsorted(group[order], group[order])
    return found[np.sort(order[rank < cap])]


def _coco_pairs(truth: Truth, found: Detections) -> Pairs:
    """Those within a class. A crowd's overlap is a share of the detection, and of equals the last box comes first."""
    pairs = overlapping_pairs(truth, found)
    pairs = pairs._replace(iou=np.where(truth.ignore[pairs.box], pairs.within, pairs.iou))
    label = truth.label[pairs.box]
    usable = ((label == found.label[pairs.detection]) | (label < 0)) & (pairs.iou >= _IOUS[0])
    return pairs.where(np.flatnonzero(usable)[::-1])


def _hits_and_excused(
    truth: Truth, found: Detections, pairs: Pairs, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which detections match a `wanted` object, and which of the others match any other box. A crowd takes many."""
    hit = match_greedily(pairs.where(wanted[pairs.box]), found.scores) >= 0
    rest = pairs.where(~wanted[pairs.box] & ~hit[pairs.detection])
    own_boxes = np.where(truth.ignore[rest.box], len(truth) + np.arange(len(rest.box)), rest.box)
    return hit, match_greedily(rest._replace(box=own_boxes), found.scores) >= 0


def resampled_ap(
    labels: Labels, found: Detections, weights: np.ndarray, bins: Bins, max_detections: int | None
) -> dict[str, np.ndarray]:
    """For "" (all sizes) and each bin, such as "_s": the (draws,) values of COCO's AP."""
    truth, found = Truth.of(labels), _ranked(labels, found, max_detections)
    pairs, areas, classes = _coco_pairs(truth, found), found.sides.prod(1), len(labels.classes)
    starts = np.searchsorted(found.label, np.arange(classes + 1))
    drawn = np.ascontiguousarray(weights.T, np.float32)
    by_size = {}
    for size, (low, high) in {"": (0, 1e5), **{f"_{name}": edges for name, edges in bins.items()}}.items():
        wanted = ~truth.ignore & (truth.area >= low**2) & (truth.area <= high**2)
        objects = _sums(truth.label[wanted], truth.image[wanted], classes, drawn)
        aps = np.zeros(objects.shape)
        for iou in _IOUS:
            hit, excused = _hits_and_excused(truth, found, pairs.where(pairs.iou >= iou), wanted)
            counted = hit | (~excused & (areas >= low**2) & (areas <= high**2))
            for label in np.flatnonzero(objects.any(1)):
                own = starts[label] + np.flatnonzero(counted[starts[label] : starts[label + 1]])
                aps[label] += _weighted_ap(found.image[own], hit[own], objects[label], drawn) / len(_IOUS)
        by_size[size] = np.ma.masked_where(objects == 0, aps).mean(0).filled(np.nan)
    return by_size


def resampled_scores(
    labels: Labels,
    found: Detections,
    weights: np.ndarray,
    score: Callable[[Labels, Detections], Metrics],
    keys: Sequence[str],
) -> np.ndarray:
    """(keys, draws) figures of any protocol, from copies of the images that were drawn."""
    each, figures = list(found.by_image(len(labels.records))), []
    for counts in progress(weights, "Draws"):
        drawn = np.repeat(np.arange(len(counts)), counts)
        copies = found[np.concatenate([each[image] for image in drawn])]
        copies.image = np.repeat(np.arange(len(drawn)), [len(each[image]) for image in drawn])
        metrics = score(replace(labels, records=[labels.records[image] for image in drawn]), copies)
        figures.append([metrics[key] for key in keys])
    return np.array(figures, float).T
