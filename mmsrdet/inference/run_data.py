"""A run's own images, for checking, calibrating and scoring what is made of it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..datasets.images import read_image
from ..datasets.records import Labels
from ..errors import InputError
from ..evaluation.boxes import Detections, Metrics
from ..evaluation.coco import score_coco
from ..files import PathLike
from ..progress import progress
from ..runs.folder import RunFolder
from .image_files import find_images
from .predictor import Predictor, ahead


def sample_images(source: RunFolder | Sequence[PathLike], count: int, *, split: str = "train") -> list[Path]:
    """At most `count`, evenly spread over a run's images or over these files and folders."""
    if isinstance(source, RunFolder):
        try:
            paths = [Path(record.path) for record in source.labels(split).records]
        except InputError as error:
            raise InputError(f"{error}\n--images DIR can stand in for the data of {source.path}") from None
    else:
        paths = list(find_images(source).values())
    return [paths[place] for place in np.unique(np.linspace(0, len(paths) - 1, count).round().astype(int))]


def detect_all(predictor: Predictor, labels: Labels) -> Detections:
    images = ahead(lambda record: read_image(record.path, stated=(record.height, record.width)), labels.records)
    each = predictor.with_pixels(future.result() for future in images)
    return Detections.of_images(
        [(f.labels, f.boxes, f.scores) for _, f in progress(each, "Scoring", len(labels.records))]
    )


def score_on_validation(predictor: Predictor, run: RunFolder) -> Metrics:
    labels = run.labels("val")
    return score_coco(labels, detect_all(predictor, labels))
