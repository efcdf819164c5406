"""Which detections find which objects, for all images at once and in memory that grows only with the overlaps."""

from typing import NamedTuple

import numpy as np

from .boxes import Detections, Truth

IOU = 0.5  # at which a detection finds an object
_CANDIDATES_AT_ONCE = 1 << 18


class Pairs(NamedTuple):
    """The P pairs of a detection and a labelled box that overlap in one image, by detection and then by box."""

    detection: np.ndarray
    box: np.ndarray
    iou: np.ndarray
    within: np.ndarray  # the share of the detection that lies in the box

    def where(self, chosen: np.ndarray) -> Pairs:
        return Pairs(*(field[chosen] for field in self))


def _overlapping(truth: Truth, found: Detections, detection: np.ndarray, box: np.ndarray) -> Pairs:
    """Those of these candidates that do overlap. Most are told by their top and bottom edges alone."""
    level = (found.boxes[detection, 1] < truth.boxes[box, 3]) & (truth.boxes[box, 1] < found.boxes[detection, 3])
    detection, box = detection[level], box[level]
    ours, theirs = found.boxes[detection], truth.boxes[box]
    shared = (np.minimum(ours[:, 2:], theirs[:, 2:]) - np.maximum(ours[:, :2], theirs[:, :2])).clip(0).prod(1)
    real = shared > 0
    area, other = ((boxes[real, 2:] - boxes[real, :2]).prod(1) for boxes in (ours, theirs))
    shared = shared[real]
    return Pairs(detection[real], box[real], shared / (area + other - shared), shared / area)


def overlapping_pairs(truth: Truth, found: Detections) -> Pairs:
    """A detection's candidates are the boxes of its image whose left edges lie within reach of it."""
    widest = np.zeros(int(np.concatenate([truth.image, found.image]).max(initial=0)) + 1)
    np.maximum.at(widest, truth.image, truth.sides[:, 0])
    # Complex numbers sort by their real parts first: here by image, and then by left edge.
    edges = truth.image + 1j * truth.boxes[:, 0]
    order = np.argsort(edges)
    first = np.searchsorted(edges[order], found.image + 1j * (found.boxes[:, 0] - widest[found.image]))
    counts = (np.searchsorted(edges[order], found.image + 1j * found.boxes[:, 2]) - first).clip(0)

    parts = []
    batch = counts.cumsum() // _CANDIDATES_AT_ONCE
    for own in np.split(np.arange(len(found)), np.flatnonzero(np.diff(batch)) + 1):
        starts = counts[own].cumsum() - counts[own]
        places = np.arange(counts[own].sum()) + np.repeat(first[own] - starts, counts[own])
        parts.append(_overlapping(truth, found, np.repeat(own, counts[own]), order[places]))
    pairs = Pairs(*map(np.concatenate, zip(*parts, strict=True)))
    return pairs.where(np.lexsort((pairs.box, pairs.detection)))


def match_greedily(pairs: Pairs, scores: np.ndarray) -> np.ndarray:
    """For each detection, from the best down, the free box of its pairs that it overlaps most, or -1."""
    ranked = pairs.where(np.lexsort((-pairs.iou, pairs.detection, -scores[pairs.detection])))
    matches: dict[int, int] = {}
    taken = set()
    for detection, box in zip(ranked.detection.tolist(), ranked.box.tolist(), strict=True):
        if detection not in matches and box not in taken:
            matches[detection] = box
            taken.add(box)
    boxes = np.full(len(scores), -1)
    boxes[list(matches)] = list(matches.values())
    return boxes


def marked(numbers: np.ndarray, count: int) -> np.ndarray:
    """(count,) whether each place is among `numbers`."""
    return np.bincount(numbers, minlength=count) > 0


class Matching:
    """Detections matched with the objects of their classes as COCO does it, at an IoU of 0.5.

    A better detection is never affected by a worse one, so the matches hold at any thresholds.

    Attributes:
        match: for each detection, the object that it found, or -1.
        excused: whether it found none but lies half or more in an ignored region of its class, or of no class.
            Such a detection counts neither for nor against.
    """

    def __init__(self, truth: Truth, found: Detections) -> None:
        self.truth, self.found = truth, found
        pairs = overlapping_pairs(truth, found)
        label = truth.label[pairs.box]
        ignored = truth.ignore[pairs.box]
        excuses = ignored & (pairs.within >= IOU) & ((label == found.label[pairs.detection]) | (label < 0))
        self.pairs = pairs.where(~ignored)
        self.same_class = truth.label[self.pairs.box] == found.label[self.pairs.detection]
        self.match = self.match_at(IOU)
        self.excused = marked(pairs.detection[excuses], len(found)) & (self.match < 0)

    def match_at(self, iou: float) -> np.ndarray:
        return match_greedily(self.pairs.where(self.same_class & (self.pairs.iou >= iou)), self.found.scores)

    @property
    def hit(self) -> np.ndarray:
        return self.match >= 0

    @property
    def wrong(self) -> np.ndarray:
        return ~self.hit & ~self.excused

    def missed(self, shown: np.ndarray) -> np.ndarray:
        """For each labelled box, whether it is an object that none of the `shown` detections found."""
        return ~self.truth.ignore & ~marked(self.match[shown & self.hit], len(self.truth))
