"""Precision, recall and F1 at each score threshold, and each class's best threshold."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..datasets.records import Labels
from ..files import read_json
from .boxes import Detections, Truth
from .matching import Matching
from .results import read_results

Thresholds = dict[str, float]  # by class name: a detection is kept if its score is at least this

DEFAULT_THRESHOLD = 0.3  # where no validation says better
FEWEST_OBJECTS = 10  # a class with fewer is rare
_CONVINCING = 3  # mistakes that a rare class's own threshold must save
STEPS = np.arange(1001) / 1000  # the thresholds that are tried


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.full(np.broadcast(part, whole).shape, np.nan), where=whole > 0)


class Counts(NamedTuple):
    """Arrays of one shape, or scalars. A figure is NaN where it has nothing to count."""

    hits: np.ndarray
    false_alarms: np.ndarray
    objects: np.ndarray

    @property
    def misses(self) -> np.ndarray:
        return self.objects - self.hits

    @property
    def mistakes(self) -> np.ndarray:
        return self.misses + self.false_alarms

    @property
    def precision(self) -> np.ndarray:
        return _share(self.hits, self.hits + self.false_alarms)

    @property
    def recall(self) -> np.ndarray:
        return _share(self.hits, self.objects)

    @property
    def f1(self) -> np.ndarray:
        return _share(2 * self.hits, self.hits + self.false_alarms + self.objects)

    def at(self, *index: int | np.ndarray) -> Counts:
        return Counts(*(field[index] for field in self))

    def total(self) -> Counts:
        """Summed over the first axis."""
        return Counts(*(field.sum(0) for field in self))


def step_of(scores: np.ndarray | float) -> np.ndarray:
    """The place in `STEPS` of the highest threshold that keeps each score, or -1."""
    return np.asarray(np.searchsorted(STEPS, scores, side="right") - 1)


def curves_of(matching: Matching, classes: int) -> Counts:
    """(classes, steps) counts, at each of `STEPS`."""
    truth, found = matching.truth, matching.found
    last_step = step_of(found.scores)

    def kept(chosen: np.ndarray) -> np.ndarray:
        chosen = chosen & (last_step >= 0)
        places = found.label[chosen] * len(STEPS) + last_step[chosen]
        counts = np.bincount(places, minlength=classes * len(STEPS)).reshape(classes, len(STEPS))
        return counts[:, ::-1].cumsum(1)[:, ::-1]

    objects = np.bincount(truth.label[~truth.ignore], minlength=classes)
    return Counts(kept(matching.hit), kept(matching.wrong), objects[:, None].repeat(len(STEPS), 1))


def _best_step(curve: Counts) -> int:
    """The middle of the steps that tie, so that a small change of the scores changes nothing."""
    best = np.flatnonzero(curve.f1 == curve.f1.max())
    return int(best[len(best) // 2])


def _step_of_class(curve: Counts, shared: int) -> int:
    if not curve.hits.any():
        return shared
    own = _best_step(curve)
    is_rare = curve.objects[0] < FEWEST_OBJECTS
    return shared if is_rare and curve.mistakes[shared] - curve.mistakes[own] < _CONVINCING else own


def best_thresholds(labels: Labels, found: Detections) -> Thresholds:
    """For each class, the score threshold with the best F1 at an IoU of 0.5, to a thousandth.

    A class with no hit gets the one threshold that is best for all objects together. So does a rare class, whose own
    best would mostly be chance, unless its own plainly makes fewer mistakes.
    """
    curves = curves_of(Matching(Truth.of(labels), found), len(labels.classes))
    if not curves.hits.any():
        return dict.fromkeys(labels.classes, DEFAULT_THRESHOLD)
    shared = _best_step(curves.total())
    steps = [_step_of_class(curves.at(label), shared) for label in range(len(labels.classes))]
    return dict(zip(labels.classes, STEPS[steps].tolist(), strict=True))


def thresholds_from_files(truth: Path, results: Path) -> Thresholds:
    """`best_thresholds` of the `truth.json` and `results.json` that a validation wrote."""
    labels = Labels.from_data(read_json(truth), str(truth))
    return best_thresholds(labels, read_results(results, labels))


def by_label(thresholds: Mapping[str, float], classes: Sequence[str]) -> np.ndarray:
    """(classes,) so that `scores >= by_label(...)[labels]` says what to keep. A class with none gets the default."""
    return np.array([thresholds.get(name, DEFAULT_THRESHOLD) for name in classes])
