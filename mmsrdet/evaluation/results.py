"""Reading detections from files: COCO results, TT100K's JSON, or a folder of KITTI text files."""

import os
from collections import Counter
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..datasets.readers.base import MALFORMED, composed, files_in, why_malformed
from ..datasets.readers.kitti import kitti_rows
from ..datasets.readers.tt100k import tt100k_corners
from ..datasets.records import Labels
from ..errors import InputError, raise_all
from ..files import PathLike, read_json
from .boxes import Detections


class _Columns(NamedTuple):
    """Detections as their file names them. A class is a name, or a number if it is an id."""

    images: list[Any]
    classes: list[Any]
    boxes: np.ndarray
    scores: np.ndarray


def _columns(rows: list[tuple]) -> _Columns:
    images, classes, boxes, scores = map(list, zip(*rows, strict=True)) if rows else ([], [], [], [])
    return _Columns(images, classes, np.array(boxes, float).reshape(-1, 4), np.array(scores, float))


def _from_kitti(folder: Path) -> _Columns:
    files = files_in(folder, (".txt",)) or files_in(folder / "data", (".txt",))
    if not files:
        raise InputError(f"{folder}: holds no .txt files of KITTI detections")
    errors: list[str] = []
    rows = [(f.stem, box.name, box.corners, score) for f in files for box, score in kitti_rows(f, errors, scored=True)]
    raise_all(str(folder), errors)
    return _columns(rows)


def _from_tt100k(path: Path, images: dict[str, Any]) -> _Columns:
    rows, errors = [], []
    for key, image in images.items():
        try:
            rows += [(key, item["category"], tt100k_corners(item), float(item["score"])) for item in image["objects"]]
        except MALFORMED as error:
            errors.append(f"imgs[{key!r}] {why_malformed(error)}")
    raise_all(str(path), errors)
    return _columns(rows)


def _coco_columns(items: list[Any], image_key: str, class_key: str) -> _Columns:
    boxes = list(map(itemgetter("bbox"), items))
    if set(map(len, boxes)) - {4}:
        raise ValueError("bbox must be 4 numbers")
    xywh = np.fromiter(chain.from_iterable(boxes), float, 4 * len(boxes)).reshape(-1, 4)
    images, classes, scores = (list(map(itemgetter(key), items)) for key in (image_key, class_key, "score"))
    hash((*images[:1], *classes[:1]))  # a list or an object is no id
    return _Columns(images, classes, np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]), np.array(scores, float))


def _from_coco(path: Path, items: list[Any]) -> _Columns:
    """Names win over ids, which a file made without the data set cannot know."""
    first = items[0] if items and isinstance(items[0], dict) else {}
    keys = [name if name in first else id for name, id in [("file_name", "image_id"), ("category_name", "category_id")]]
    try:
        return _coco_columns(items, *keys)
    except MALFORMED:
        errors = []
        for number, item in enumerate(items):
            try:
                _coco_columns([item], *keys)
            except MALFORMED as error:
                errors.append(f"result {number} {why_malformed(error)}")
        raise_all(str(path), errors)
        raise


def _image_numbers(labels: Labels, keys: set[Any]) -> dict[Any, int]:
    """By id, or else by file name. An integer also finds a stem such as "000012"."""
    by_id = {str(record.id): number for number, record in enumerate(labels.records)}
    if all(str(key) in by_id for key in keys):
        return {key: by_id[str(key)] for key in keys}
    names = [composed(os.path.basename(record.path)) for record in labels.records]
    counts = Counter(names)
    by_name = {name: number for number, name in enumerate(names) if counts[name] == 1}
    by_value = {int(key): number for key, number in by_id.items() if key.isdecimal()}
    found = {
        key: by_id.get(str(key), by_value.get(key, by_name.get(composed(os.path.basename(str(key)))))) for key in keys
    }
    return {key: number for key, number in found.items() if number is not None}


def read_results(path: PathLike, labels: Labels) -> Detections:
    """Detections of a named class that `labels` does not score are left out."""
    path = Path(path)
    data = None if path.is_dir() else read_json(path)
    if path.is_dir():
        columns = _from_kitti(path)
    elif isinstance(data, list):
        columns = _from_coco(path, data)
    elif isinstance(data, dict) and isinstance(data.get("imgs"), dict):
        columns = _from_tt100k(path, data["imgs"])
    else:
        raise InputError(f'{path}: is neither a list of COCO results nor TT100K\'s "imgs"')
    images, classes = set(columns.images), set(columns.classes)
    image_numbers = _image_numbers(labels, images)
    class_numbers: dict[Any, int] = {key: n for n, pair in enumerate(labels.classes.items()) for key in pair}
    for name in (name for name in classes if isinstance(name, str) and name not in class_numbers):
        alike = [
            number
            for number, known in enumerate(labels.classes)
            if name.lower() in (known.lower(), str(labels.classes[known]))
        ]
        class_numbers[name] = alike[0] if len(alike) == 1 else -1
    errors = [f"image {key!r} is not in {labels.source}" for key in images - image_numbers.keys()]
    errors += [f"unknown class: no category has id {key!r}" for key in classes - class_numbers.keys()]
    if classes and all(class_numbers.get(key) == -1 for key in classes):
        errors.append(f"none of its classes, such as {min(classes)!r}, is in {labels.source}")
    broken = ~np.isfinite(columns.boxes).all(1) | ~np.isfinite(columns.scores)
    errors += [f"result {number} has a box or score that is not finite" for number in np.flatnonzero(broken)]
    raise_all(str(path), sorted(errors))
    found = Detections(
        np.fromiter(map(image_numbers.__getitem__, columns.images), int, len(columns.images)),
        np.fromiter(map(class_numbers.__getitem__, columns.classes), int, len(columns.classes)),
        columns.boxes,
        columns.scores,
    )
    return found[found.label >= 0]
