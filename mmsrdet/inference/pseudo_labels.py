"""Letting a teacher label images that have no labels."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import TASK_UTILS
from mmengine import Config
from mmengine.dist import all_gather_object, barrier, get_dist_info, is_main_process
from mmengine.logging import print_log

from ..datasets.checks import note_lines
from ..datasets.decoding import Decoding
from ..datasets.images import open_record
from ..datasets.records import Labels, Record
from ..datasets.source import Source
from ..datasets.unlabelled import Known, choose_unlabelled
from ..engine.config import datasets_of
from ..engine.data_checks import labels_in
from ..errors import InputError
from ..evaluation.boxes import Detections, overlaps
from ..evaluation.thresholds import best_thresholds, by_label
from ..files import write_json
from ..progress import progress
from ..runs.folder import RunFolder, decoding_in
from ..runs.teachers import check_knows_classes, check_same_bands
from .found import Found
from .image_files import find_images, is_video
from .predictor import Predictor
from .prefetch import prefetch

VIDEOS = "videos among the unlabelled images, not read"
_CALIBRATION_IMAGES, _CALIBRATION_PIXELS = 100, 100e6
_DOUBTFUL = 0.6  # of its class's threshold: a detection that scores more is an ignored region, if not an object
_SAME_OBJECT = 0.3  # the IoU from which a doubtful detection is only a sure one's twin


def unlabelled_in(folder: str, known: Known, megapixels: float, decoding: Decoding) -> Labels:
    """The checked images of `folder`, at any depth, that may be trained on."""
    if not os.path.isdir(folder):
        raise InputError(f"{folder}: no such folder of unlabelled images")
    files = find_images([folder], videos=True)
    videos = [str(files.pop(name)) for name in list(files) if is_video(name)]
    if not files:
        raise InputError(f"{folder}: holds only videos, such as {videos[0]}; save their frames as images")
    labels = choose_unlabelled(folder, files, known, megapixels, decoding)
    if videos:
        labels.notes[VIDEOS] = videos
    return labels


def _detect(predictor: Predictor, records: Sequence[Record], classes: Sequence[str], title: str) -> list[Found]:
    """Each record's detections, with labels that index `classes`. The ranks share the work."""
    rank, ranks = get_dist_info()
    ours = np.array([classes.index(name) if name in classes else -1 for name in predictor.classes])
    images = prefetch(lambda record: open_record(record, predictor.decoding), records[rank::ranks])
    each = progress(predictor.each_opened(future.result() for future in images), title, len(records[rank::ranks]))
    shares = all_gather_object([replace(found, labels=ours[found.labels])[ours[found.labels] >= 0] for found in each])
    return [shares[place % ranks][place // ranks] for place in range(len(records))]


def _calibration_set(labels: Labels) -> Labels:
    """Some labelled images, evenly spread."""
    records = [record for record in labels.records if any(not box.ignore for box in record.boxes)]
    pixels = sum(record.width * record.height for record in records)
    return labels.with_records(
        records[:: math.ceil(max(len(records) / _CALIBRATION_IMAGES, pixels / _CALIBRATION_PIXELS))]
    )


def sure_and_doubtful(found: Found, thresholds: np.ndarray) -> tuple[Found, Found]:
    """The detections that become objects, and those that become ignored regions, by (classes,) thresholds."""
    found = found[(found.boxes[:, 2:] > found.boxes[:, :2]).all(1)]
    least = thresholds[found.labels]
    sure, doubtful = found[found.scores >= least], found[(found.scores < least) & (found.scores >= _DOUBTFUL * least)]
    return sure, doubtful[overlaps(doubtful.boxes, sure.boxes).max(1, initial=0) < _SAME_OBJECT]


def _as_coco(records: Sequence[Record], each: Sequence[Found], classes: Sequence[str], thresholds: np.ndarray) -> dict:
    images = []
    annotations: list[dict[str, Any]] = []
    for number, (record, found) in enumerate(zip(records, each, strict=True), 1):
        images.append(dict(id=number, file_name=record.id, width=record.width, height=record.height))
        for ignored, part in enumerate(sure_and_doubtful(found, thresholds)):
            for box, score, label in zip(part.xywh().tolist(), part.scores.tolist(), part.labels.tolist(), strict=True):
                fields = dict(category_id=label + 1, bbox=box, iscrowd=ignored, score=round(score, 3))
                annotations.append(dict(id=len(annotations) + 1, image_id=number, **fields))
    categories = [
        dict(id=label + 1, name=name, threshold=float(thresholds[label])) for label, name in enumerate(classes)
    ]
    return dict(images=images, annotations=annotations, categories=categories)


@TASK_UTILS.register_module()
class UnlabelledImages:
    """What a config's `unlabelled` builds. Its methods take the config of a stage whose data has been checked.

    Args:
        images: a folder.
        megapixels: images are drawn from it until they have this many.
        score_thr: the score from which a detection is an object. By default each class has the threshold at which
            the teacher has its best F1 on some of the labelled training images.
        labelled_share: the labelled images are repeated, if need be, until they are this share of the training set.
    """

    def __init__(
        self, *, images: str, megapixels: float = 800, score_thr: float | None = None, labelled_share: float = 1 / 3
    ) -> None:
        if not megapixels > 0:
            raise InputError(f"unlabelled.megapixels is {megapixels}; it must be above 0")
        if score_thr is not None and not 0 < score_thr < 1:
            raise InputError(f"unlabelled.score_thr is {score_thr}; it must be between 0 and 1, or None")
        if not 0 <= labelled_share <= 0.9:
            raise InputError(f"unlabelled.labelled_share is {labelled_share}; it must be from 0 to 0.9")
        self.images = os.path.abspath(os.path.expanduser(str(images)))
        self.megapixels, self.score_thr, self.labelled_share = megapixels, score_thr, labelled_share

    @staticmethod
    def _teacher(cfg: Config) -> RunFolder:
        if not (run := (cfg.model.get("teacher") or {}).get("run")):
            raise InputError("`unlabelled` needs a teacher to label the images: an ImitationDetector with teacher.run")
        return RunFolder.open(run)

    def _chosen(self, cfg: Config) -> Labels:
        training, scored = (
            list(map(Source.from_config, datasets_of(cfg, one))) for one in (["train"], ["val", "test"])
        )
        if not training or not datasets_of(cfg, ["val"]):
            raise InputError("`unlabelled` needs a DetectionDataset in both train_dataloader and val_dataloader")
        return unlabelled_in(self.images, Known.of(training, scored), min(self.megapixels, 1e12), decoding_in(cfg))

    def check(self, cfg: Config) -> None:
        teacher = self._teacher(cfg)
        for line in note_lines(self._chosen(cfg).notes):
            print_log(line, "current")
        check_knows_classes(teacher, cfg.classes)
        check_same_bands(teacher, decoding_in(cfg).bands)

    def _thresholds(self, predictor: Predictor, labelled: Labels) -> np.ndarray:
        classes = list(labelled.classes)
        if self.score_thr is not None:
            return np.full(len(classes), self.score_thr)
        some = _calibration_set(labelled)
        each = _detect(predictor, some.records, classes, "Choosing the teacher's thresholds")
        found = Detections.of_images([(one.labels, one.boxes, one.scores) for one in each])
        return by_label(best_thresholds(some, found), classes)

    def label(self, cfg: Config, out: Path) -> None:
        """Write the teacher's detections as a COCO file, in which the doubtful ones have `iscrowd`."""
        teacher, classes, records = self._teacher(cfg), list(cfg.classes), self._chosen(cfg).records
        predictor = Predictor(teacher.path)
        predictor.decoding = decoding_in(cfg)
        thresholds = self._thresholds(predictor, labels_in(cfg, ["train"])[0].with_classes(classes))
        each = _detect(predictor, records, classes, "Labelling the unlabelled images")
        coco = _as_coco(records, each, classes, thresholds)
        objects = sum(not one["iscrowd"] for one in coco["annotations"])
        if is_main_process():
            write_json(out, coco)
            print_log(f"The teacher found {objects} objects in {len(records)} unlabelled images: {out}", "current")
        barrier()
