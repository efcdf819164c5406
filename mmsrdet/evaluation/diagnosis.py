"""Why detections are wrong (Hoiem et al., ECCV 2012), and why objects are missed."""

from collections.abc import Sequence

import numpy as np

from .boxes import Detections
from .matching import IOU, Matching, marked, match_greedily, overlapping_pairs

KINDS = ("Cor", "Loc", "Sim", "Oth", "BG")
NEUTRAL = -1  # a detection of an ignored region, or such a region itself
FATES = ("found", "misclassified", "badly placed", "scored too low", "never proposed")
STRONG, WEAK = IOU, 0.1

_ANIMALS = ("bird", "cat", "cow", "dog", "horse", "sheep")
_VEHICLES = ("aeroplane", "bicycle", "boat", "bus", "car", "motorbike", "train")
_FURNITURE = ("chair", "diningtable", "sofa")
VOC_GROUPS = {"animals": _ANIMALS, "vehicles": _VEHICLES, "furniture": _FURNITURE}
VOC_SIMILAR = [(*_ANIMALS, "person"), _VEHICLES, _FURNITURE, ("aeroplane", "bird")]


def similarity(classes: Sequence[str], groups: Sequence[Sequence[str]]) -> np.ndarray:
    """(classes, classes): whether the two are in one group."""
    members = np.array([[name in group for name in classes] for group in groups], int).reshape(-1, len(classes))
    return members.T @ members > 0


def kinds_of(matching: Matching, similar: np.ndarray) -> np.ndarray:
    """Each detection's place in `KINDS`, by the first rule that holds, or `NEUTRAL`."""
    found, pairs = matching.found, matching.pairs
    near = pairs.iou >= WEAK
    alike = similar[found.label[pairs.detection], matching.truth.label[pairs.box]]
    rules = [marked(pairs.detection[rule], len(found)) for rule in (near & matching.same_class, near & alike, near)]
    return np.select([matching.hit, matching.excused, *rules], [0, NEUTRAL, 1, 2, 3], 4)


def fates_of(matching: Matching, shown: np.ndarray, proposals: Detections | None = None) -> np.ndarray:
    """Each object's place in `FATES`, by the first rule that holds, or `NEUTRAL`.

    `shown` marks the detections that reach their thresholds. One that found another object is no evidence. An object
    was proposed if any proposal, or any detection of whatever class and score, has an IoU of 0.5 with it.
    """
    truth, pairs, same_class = matching.truth, matching.pairs, matching.same_class
    false_alarm = (shown & matching.wrong)[pairs.detection]
    strong, weak = pairs.iou >= STRONG, pairs.iou >= WEAK
    rules = [false_alarm & strong & ~same_class, false_alarm & weak & same_class, strong]
    misclassified, badly_placed, proposed = (marked(pairs.box[rule], len(truth)) for rule in rules)
    if proposals is not None:
        offered = overlapping_pairs(truth, proposals)
        proposed |= marked(offered.box[offered.iou >= STRONG], len(truth))
    causes = [truth.ignore, ~matching.missed(shown), misclassified, badly_placed, proposed]
    return np.select(causes, [NEUTRAL, 0, 1, 2, 3], 4)


def confusion_matrix(matching: Matching, shown: np.ndarray, classes: int) -> np.ndarray:
    """(classes + 1, classes + 1) counts, with a row for each true class and a column for each detected one.

    Hits are on the diagonal. False alarms are then matched with the missed objects of other classes. The last row has
    those that are left, and the last column the objects that are left.
    """
    truth, found, pairs = matching.truth, matching.found, matching.pairs
    missed, false_alarm = matching.missed(shown), shown & matching.wrong
    confused = pairs.where(false_alarm[pairs.detection] & missed[pairs.box] & (pairs.iou >= STRONG))
    match = np.where(matching.hit, matching.match, match_greedily(confused, found.scores))
    counted = shown & ~matching.excused
    matrix = np.zeros((classes + 1, classes + 1), int)
    true_label = np.append(truth.label, classes)  # so that a match of -1 is the last row
    np.add.at(matrix, (true_label[match[counted]], found.label[counted]), 1)
    unmatched = ~truth.ignore & ~marked(match[counted & (match >= 0)], len(truth))
    matrix[:classes, classes] = np.bincount(truth.label[unmatched], minlength=classes)
    return matrix
