"""Reading detections from files: COCO results, TT100K's JSON, or a folder of KITTI text files."""

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from ..datasets.readers.base import MALFORMED, numbered_lines, why_malformed
from ..datasets.readers.finding import files_in
from ..datasets.readers.kitti import kitti_line
from ..datasets.readers.tt100k import tt100k_corners
from ..datasets.records import Labels
from ..errors import InputError, raise_all
from ..files import PathLike, read_json
from .boxes import Detections
from .image_names import NOT_SCORED, ImageKey, match_images


@dataclass
class Results:
    """N detections as their file names them. A class is a name, or a number if it is an id."""

    images: list[ImageKey]
    classes: list[int | str]
    boxes: np.ndarray  # (N, 4) as (x1, y1, x2, y2)
    scores: np.ndarray
    by_file_name: bool = False
    frames: dict[ImageKey, str] = field(default_factory=dict)  # the "exif" that `predict` states for an image


def _columns(rows: list[tuple]) -> Results:
    images, classes, boxes, scores = map(list, zip(*rows, strict=True)) if rows else ([], [], [], [])
    return Results(images, classes, np.array(boxes, float).reshape(-1, 4), np.array(scores, float))


def _from_kitti(folder: Path) -> Results:
    files = files_in(folder, (".txt",)) or files_in(folder / "data", (".txt",))
    if not files:
        raise InputError(f"{folder}: holds no .txt files of KITTI detections")
    rows, errors = [], []
    for file in files:
        for number, line in numbered_lines(file):
            try:
                box, score = kitti_line(line, scored=True)
                rows.append((file.stem, box.name, box.corners, score))
            except (ValueError, OverflowError) as error:
                errors.append(f"{file}:{number}: {error}")
    raise_all(str(folder), errors)
    return _columns(rows)


def _from_tt100k(path: Path, images: dict[str, Any]) -> Results:
    rows, errors = [], []
    for key, image in images.items():
        try:
            rows += [(key, item["category"], tt100k_corners(item), float(item["score"])) for item in image["objects"]]
        except MALFORMED as error:
            errors.append(f"imgs[{key!r}] {why_malformed(error)}")
    raise_all(str(path), errors)
    return _columns(rows)


def _coco_columns(items: list[Any], image_key: str, class_key: str) -> Results:
    boxes = list(map(itemgetter("bbox"), items))
    if set(map(len, boxes)) - {4}:
        raise ValueError("bbox must be 4 numbers")
    xywh = np.fromiter(chain.from_iterable(boxes), float, 4 * len(boxes)).reshape(-1, 4)
    images, classes, scores = (list(map(itemgetter(key), items)) for key in (image_key, class_key, "score"))
    hash((*images, *classes))  # a list or an object is no id
    corners = np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]])
    return Results(images, classes, corners, np.array(scores, float), by_file_name=image_key == "file_name")


def _from_coco(path: Path, items: list[Any]) -> Results:
    """Names win over ids, which a file made without the data set cannot know."""
    first = items[0] if items and isinstance(items[0], dict) else {}
    image_key = "file_name" if "file_name" in first else "image_id"
    class_key = "category_name" if "category_name" in first else "category_id"
    try:
        results = _coco_columns(items, image_key, class_key)
    except MALFORMED:
        errors = []
        for number, item in enumerate(items):
            try:
                _coco_columns([item], image_key, class_key)
            except MALFORMED as error:
                errors.append(f"result {number} {why_malformed(error)}")
        raise_all(str(path), errors)
        raise
    if results.by_file_name:
        results.frames = {item[image_key]: item["exif"] for item in items if "exif" in item}
    return results


@contextmanager
def without_collector() -> Iterator[None]:
    """The collector would scan the million small objects of a results file again and again as they are made."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def load_results(path: PathLike) -> Results:
    path = Path(path).expanduser()
    if path.is_dir():
        return _from_kitti(path)
    data = read_json(path)
    if isinstance(data, list):
        return _from_coco(path, data)
    if isinstance(data, dict) and isinstance(data.get("imgs"), dict):
        return _from_tt100k(path, data["imgs"])
    raise InputError(f'{path}: is neither a list of COCO results nor TT100K\'s "imgs"')


def _class_numbers(labels: Labels, keys: set[int | str]) -> dict[int | str, int]:
    """Each name's or id's place among the classes. A name that `labels` lacks is not scored."""
    numbers: dict[int | str, int] = dict.fromkeys(labels.unscored_ids, NOT_SCORED)
    for number, (name, category) in enumerate(labels.classes.items()):
        numbers[name] = numbers[category] = number
    for key in keys:
        if isinstance(key, str) and key not in numbers:
            spellings = ((name.lower(), str(category)) for name, category in labels.classes.items())
            alike = [number for number, known in enumerate(spellings) if key.lower() in known]
            numbers[key] = alike[0] if len(alike) == 1 else NOT_SCORED
    return numbers


def as_detections(path: PathLike, results: Results, labels: Labels, images: Mapping[ImageKey, int]) -> Detections:
    """`images` is what `match_images` gave. Detections of a class or an image that is not scored are left out."""
    keys = set(results.classes)
    classes = _class_numbers(labels, keys)
    errors = [f"image {key!r} is not in {labels.source}" for key in set(results.images) - images.keys()]
    errors += [f"unknown class: no category has id {key!r}" for key in keys - classes.keys()]
    for kind, named, numbers in ("classes", keys, classes), ("images", images.keys(), images):
        if named and all(numbers.get(key) == NOT_SCORED for key in named):
            errors.append(f"none of its {kind}, such as {min(named, key=str)!r}, is scored in {labels.source}")
    broken = ~np.isfinite(results.boxes).all(1) | ~np.isfinite(results.scores)
    errors += [f"result {number} has a box or score that is not finite" for number in np.flatnonzero(broken)]
    raise_all(str(path), sorted(errors))
    found = Detections(
        np.fromiter(map(images.__getitem__, results.images), int, len(results.images)),
        np.fromiter(map(classes.__getitem__, results.classes), int, len(results.classes)),
        results.boxes,
        results.scores,
    )
    return found[(found.label != NOT_SCORED) & (found.image != NOT_SCORED)]


@without_collector()
def read_results(path: PathLike, labels: Labels) -> Detections:
    """The detections in a file, on the images and classes of `labels`."""
    results = load_results(path)
    return as_detections(path, results, labels, match_images(labels, set(results.images)))
