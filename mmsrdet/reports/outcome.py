"""What a run gets right and wrong on its labelled images, at its score thresholds."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from ..datasets.records import Labels, Record
from ..errors import InputError
from ..evaluation.boxes import Detections, Truth
from ..evaluation.diagnosis import confusion_matrix
from ..evaluation.matching import Matching
from ..evaluation.results import read_results
from ..evaluation.thresholds import Counts, by_label, curves_of
from ..runs.folder import RunFolder
from .run_sets import names_of, required_truth


class Outcome:
    """Detections judged at a threshold for each class. They are kept by descending score.

    Attributes:
        thresholds: (classes,).
        shown: for each detection, whether it reaches its class's threshold.
        hit, false_alarm: for each detection, whether it is shown and is one.
        missed: for each labelled box.
    """

    def __init__(self, labels: Labels, found: Detections, thresholds: Mapping[str, float]) -> None:
        self.labels, self.classes = labels, list(labels.classes)
        self.truth, self.found = Truth.of(labels), found[np.argsort(-found.scores, kind="stable")]
        self.matching = Matching(self.truth, self.found)
        self.thresholds = by_label(thresholds, self.classes)
        self.shown = self.found.scores >= self.thresholds[self.found.label]
        self.hit, self.false_alarm = self.shown & self.matching.hit, self.shown & self.matching.wrong
        self.missed = self.matching.missed(self.shown)

    def _counts(self, of_detections: np.ndarray, of_truth: np.ndarray, count: int) -> Counts:
        groups = of_detections[self.hit], of_detections[self.false_alarm], of_truth[~self.truth.ignore]
        return Counts(*(np.bincount(group, minlength=count) for group in groups))

    @cached_property
    def by_class(self) -> Counts:
        return self._counts(self.found.label, self.truth.label, len(self.classes))

    @cached_property
    def by_image(self) -> Counts:
        return self._counts(self.found.image, self.truth.image, len(self.labels.records))

    @cached_property
    def curves(self) -> Counts:
        return curves_of(self.matching, len(self.classes))

    @cached_property
    def confusion(self) -> np.ndarray:
        return confusion_matrix(self.matching, self.shown, len(self.classes))

    def worst_images(self, count: int) -> list[int]:
        """The places of the images with the most mistakes, and of equals those with the fewest hits."""
        mistakes = self.by_image.mistakes
        order = np.lexsort((self.by_image.hits, -mistakes))
        return order[mistakes[order] > 0][:count].tolist()


class RunOutcome(Outcome):
    """A run's, at the thresholds that it chose on validation, or else at `score_thr` for every class."""

    def __init__(self, run: RunFolder, labels: Labels, score_thr: float | None = None) -> None:
        self.run, self.score_thr = run, score_thr
        thresholds = run.thresholds() if score_thr is None else dict.fromkeys(labels.classes, score_thr)
        super().__init__(labels, read_results(run.results, labels), thresholds)

    @cached_property
    def records(self) -> list[Record]:
        """The images, with their paths. Raises if they are gone."""
        return self.run.scored_labels(self.labels).records


def outcomes_of(runs: Sequence[RunFolder], purpose: str, score_thr: float | None = None) -> dict[str, RunOutcome]:
    """Each run's, by its name. `purpose` is named in the error if there are no labels to judge by."""
    labels = required_truth(runs, purpose)
    if all(box.ignore for record in labels.records for box in record.boxes):
        raise InputError(f"{labels.source}: has no objects")
    return {name: RunOutcome(run, labels, score_thr) for name, run in names_of(runs).items()}
