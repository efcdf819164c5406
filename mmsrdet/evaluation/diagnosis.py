"""Why detections are wrong (Hoiem et al., ECCV 2012), and why objects are missed."""

from collections.abc import Sequence

import numpy as np

from .boxes import Detections, Truth, overlaps

KINDS = ("Cor", "Loc", "Sim", "Oth", "BG")
NEUTRAL = -1  # a detection of an ignored region, or such a region itself
FATES = ("found", "misclassified", "badly placed", "scored too low", "never proposed")
STRONG, WEAK = 0.5, 0.1

_ANIMALS = ("bird", "cat", "cow", "dog", "horse", "sheep")
_VEHICLES = ("aeroplane", "bicycle", "boat", "bus", "car", "motorbike", "train")
_FURNITURE = ("chair", "diningtable", "sofa")
VOC_GROUPS = {"animals": _ANIMALS, "vehicles": _VEHICLES, "furniture": _FURNITURE}
VOC_SIMILAR = [(*_ANIMALS, "person"), _VEHICLES, _FURNITURE, ("aeroplane", "bird")]


def similarity(classes: Sequence[str], groups: Sequence[Sequence[str]]) -> np.ndarray:
    """(classes, classes): whether the two are in one group."""
    members = np.array([[name in group for name in classes] for group in groups], int).reshape(-1, len(classes))
    return members.T @ members > 0


def match_by_score(truth: Truth, found: Detections, images: int, least: float) -> np.ndarray:
    """For each detection, best first, the free object of its class that it overlaps most by `least` or more, or -1."""
    matches = np.full(len(found), -1)
    for ours, theirs in zip(found.by_image(images), truth.by_image(images), strict=True):
        ours, theirs = ours[np.argsort(-found.scores[ours], kind="stable")], theirs[~truth.ignore[theirs]]
        overlap = overlaps(found.boxes[ours], truth.boxes[theirs]) * (found.label[ours, None] == truth.label[theirs])
        for row in np.flatnonzero((overlap >= least).any(1)):
            if overlap[row, column := overlap[row].argmax()] >= least:
                matches[ours[row]], overlap[:, column] = theirs[column], 0
    return matches


def kinds_of(truth: Truth, found: Detections, images: int, similar: np.ndarray) -> np.ndarray:
    """Each detection's place in `KINDS`, by the first rule that holds, or `NEUTRAL`."""
    correct, kinds = match_by_score(truth, found, images, STRONG) >= 0, np.zeros(len(found), int)
    for ours, theirs in zip(found.by_image(images), truth.by_image(images), strict=True):
        label, other, ignored = found.label[ours, None], truth.label[theirs], truth.ignore[theirs]
        near = (overlaps(found.boxes[ours], truth.boxes[theirs]) >= WEAK) & ~ignored
        within = overlaps(found.boxes[ours], truth.boxes[theirs], over_first=True) >= STRONG
        excused = within & ignored & ((label == other) | (other < 0))
        rules = [rule.any(1) for rule in (excused, near & (label == other), near & similar[label, other], near)]
        kinds[ours] = np.select([correct[ours], *rules], [0, NEUTRAL, 1, 2, 3], 4)
    return kinds


def fates_of(
    truth: Truth, found: Detections, proposals: Detections | None, images: int, score_thr: float
) -> np.ndarray:
    """Each object's place in `FATES`, by the first rule that holds, or `NEUTRAL`.

    A detection that found another object is no evidence. An object was proposed if any proposal, or any detection of
    whatever class and score, has an IoU of 0.5 with it.
    """
    shown = found[found.scores >= score_thr]
    matches = match_by_score(truth, shown, images, STRONG)
    wrong, fates = shown[matches < 0], np.zeros(len(truth), int)
    candidates = [found] if proposals is None else [found, proposals]
    for theirs, ours, *others in zip(*(one.by_image(images) for one in (truth, wrong, *candidates)), strict=True):
        boxes = truth.boxes[theirs]
        overlap, same = overlaps(boxes, wrong.boxes[ours]), truth.label[theirs, None] == wrong.label[ours]
        offered = np.vstack([one.boxes[own] for one, own in zip(candidates, others, strict=True)])
        rules = [(overlap >= STRONG) & ~same, (overlap >= WEAK) & same, overlaps(boxes, offered) >= STRONG]
        fates[theirs] = np.select([rule.any(1) for rule in rules], [1, 2, 3], 4)
    fates[matches[matches >= 0]] = 0
    fates[truth.ignore] = NEUTRAL
    return fates
