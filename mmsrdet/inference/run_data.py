"""A run's own images, for checking, calibrating and scoring what is made of it."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from ..datasets.decoding import Decoding
from ..datasets.images import open_image, open_record
from ..datasets.records import Labels
from ..datasets.windows import Windowed, is_blank, size_of, tiles_of
from ..errors import InputError
from ..evaluation.boxes import Detections, Metrics
from ..evaluation.coco import score_coco
from ..files import PathLike, read_json
from ..progress import progress
from ..runs.folder import RunFolder
from .image_files import find_images
from .predictor import Predictor
from .prefetch import prefetch


def _spread[T](items: Sequence[T], count: int) -> list[T]:
    return [items[place] for place in np.unique(np.linspace(0, len(items) - 1, count).round().astype(int))]


def labels_in(run: RunFolder, split: str) -> Labels:
    """`run.labels`, but the validation images that a run has listed are only looked up, which is far quicker."""
    if split == "val" and run.truth.is_file():
        return run.scored_labels(Labels.from_data(read_json(run.truth), str(run.truth)))
    return run.labels(split)


def sample_images(source: RunFolder | Sequence[PathLike], count: int, *, split: str = "train") -> list[Path]:
    """At most `count`, evenly spread over a run's images or over these files and folders."""
    if not isinstance(source, RunFolder):
        return _spread(list(find_images(source).values()), count)
    try:
        return _spread([Path(record.path) for record in labels_in(source, split).records], count)
    except InputError as error:
        raise InputError(f"{error}\n--images DIR can stand in for the data of {source.path}") from None


def _windows_with_data(image: Windowed, side: int) -> Iterator[np.ndarray]:
    tiles = tiles_of(*size_of(image), side)
    windows = (image[y1:y2, x1:x2] for x1, y1, x2, y2 in np.random.default_rng(0).permutation(tiles))
    return (window.copy() for window in windows if len(tiles) == 1 or not is_blank(window))


def sample_pixels(
    source: RunFolder | Sequence[PathLike], count: int, side: int, decoding: Decoding
) -> list[np.ndarray]:
    """At most `count` images, or windows of `side` px from larger ones, as (H, W, 3) 8-bit BGR."""
    paths = sample_images(source, count)
    each = math.ceil(count / len(paths))
    pixels = [one for path in paths for one in islice(_windows_with_data(open_image(path, decoding), side), each)]
    if not pixels:
        raise InputError(f"{paths[0]}: is blank")
    return _spread(pixels, count)


def detect_all(predictor: Predictor, labels: Labels) -> Detections:
    images = prefetch(lambda record: open_record(record, predictor.decoding), labels.records)
    each = progress(predictor.each_opened(future.result() for future in images), "Scoring", len(labels.records))
    return Detections.of_images([(found.labels, found.boxes, found.scores) for found in each])


def score_on_validation(predictor: Predictor, run: RunFolder) -> Metrics:
    labels = run.labels("val")
    return score_coco(labels, detect_all(predictor, labels))
