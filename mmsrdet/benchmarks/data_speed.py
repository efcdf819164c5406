"""Timing the COCO scorer beside pycocotools, and the readers at two sizes, on generated labels."""

import contextlib
import io
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ..datasets.splits import source_for
from ..evaluation.from_files import evaluate_files
from ..files import write_json

_CLASSES, _OBJECTS, _DETECTIONS = 80, 7, 100  # as in COCO's validation set
_MOST_LINKS = 1000  # to one file, which every file system allows
_VOC_OBJECT = (
    "<object><name>a</name>"
    "<bndbox><xmin>{left}</xmin><ymin>9</ymin><xmax>{right}</xmax><ymax>50</ymax></bndbox></object>\n"
)


def _timed[T](work: Callable[[], T]) -> tuple[float, T]:
    """The seconds that `work` takes, and its result."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def _coco(images: int, rng: np.random.Generator) -> dict[str, Any]:
    corners = rng.uniform(0, 250, (images * _OBJECTS, 2))
    sides = 2 ** rng.uniform(3, 7.8, corners.shape)
    boxes = np.hstack([corners, sides]).round(2).tolist()
    labels = rng.integers(_CLASSES, size=len(boxes)).tolist()
    return dict(
        info={},
        images=[dict(id=n, file_name=f"{n}.jpg", width=640, height=480) for n in range(images)],
        categories=[dict(id=n, name=f"class{n}") for n in range(_CLASSES)],
        annotations=[
            dict(id=n + 1, image_id=n // _OBJECTS, category_id=label, bbox=box, area=box[2] * box[3], iscrowd=0)
            for n, (box, label) in enumerate(zip(boxes, labels, strict=True))
        ],
    )


def _pycocotools(truth: Path, results: Path) -> float:
    with contextlib.redirect_stdout(io.StringIO()):
        reference = COCO(str(truth))
        scorer = COCOeval(reference, reference.loadRes(str(results)), "bbox")
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
    return scorer.stats[0]


def _results(truth: dict[str, Any], rng: np.random.Generator) -> list[dict[str, Any]]:
    """Each is near an object, and half have its class."""
    images = np.arange(len(truth["images"])).repeat(_DETECTIONS)
    near = images * _OBJECTS + rng.integers(_OBJECTS, size=len(images))
    boxes = np.array([item["bbox"] for item in truth["annotations"]])[near]
    labels = np.array([item["category_id"] for item in truth["annotations"]])[near]
    boxes = (boxes + rng.normal(0, 0.1, boxes.shape) * np.tile(boxes[:, 2:], 2)).round(2)
    labels = np.where(rng.random(len(near)) < 0.5, labels, rng.integers(_CLASSES, size=len(near)))
    scores = rng.random(len(near)).round(4)
    rows = zip(images.tolist(), labels.tolist(), boxes.tolist(), scores.tolist(), strict=True)
    return [dict(image_id=image, category_id=label, bbox=box, score=score) for image, label, box, score in rows]


def scoring_rows(images: int) -> list[list[str]]:
    """From the two files to the figures."""
    rng = np.random.default_rng(0)
    truth = _coco(images, rng)
    with tempfile.TemporaryDirectory() as folder:
        truth_file, results_file = Path(folder, "truth.json"), Path(folder, "results.json")
        write_json(truth_file, truth)
        write_json(results_file, _results(truth, rng))
        ours, metrics = _timed(lambda: evaluate_files("coco", truth_file, results_file))
        theirs, ap = _timed(lambda: _pycocotools(truth_file, results_file))
    return [
        ["Scorer", "Seconds", "Speed", "AP"],
        ["pycocotools", f"{theirs:.2f}", "1.0×", f"{ap:.6f}"],
        ["mmsrdet", f"{ours:.2f}", f"{theirs / ours:.1f}×", f"{metrics['coco/bbox_mAP']:.6f}"],
    ]


def _link_images(folder: Path, images: int) -> None:
    """Blank images, most of which are links to a few files."""
    folder.mkdir(parents=True)
    for number in range(images):
        path, original = folder / f"{number}.jpg", folder / f"{number - number % _MOST_LINKS}.jpg"
        if path == original:
            Image.new("RGB", (640, 480)).save(path)
        else:
            os.link(original, path)


def _write_labels(folder: Path, images: int, suffix: str, text: str) -> None:
    folder.mkdir()
    for number in range(images):
        (folder / f"{number}{suffix}").write_text(text)


def write_formats(root: Path, images: int) -> dict[str, Path]:
    """A data set in each of three formats, by the format's name."""
    coco, voc, yolo = root / "coco", root / "voc", root / "yolo"
    for folder in (coco, voc, yolo):
        _link_images(folder / "images", images)
    write_json(coco / "labels.json", _coco(images, np.random.default_rng(0)))
    voc_objects = "".join(_VOC_OBJECT.format(left=50 * n + 1, right=50 * n + 42) for n in range(_OBJECTS))
    _write_labels(voc / "Annotations", images, ".xml", f"<annotation>\n{voc_objects}</annotation>")
    _write_labels(yolo / "labels", images, ".txt", "".join(f"0 0.{n + 1} 0.5 0.1 0.1\n" for n in range(_OBJECTS)))
    (yolo / "data.yaml").write_text("train: images\nnames: [a]")
    return dict(COCO=coco / "labels.json", VOC=voc, YOLO=yolo / "data.yaml")


def reading_rows(sizes: Sequence[int]) -> list[list[str]]:
    """Seconds to read the labels and decode every image, which is a blank 640×480 JPEG."""
    rows = [["Images", "COCO", "VOC", "YOLO"]]
    for images in sizes:
        with tempfile.TemporaryDirectory() as folder:
            sources = [source_for(data, "train") for data in write_formats(Path(folder), images).values()]
            timings = [_timed(source.read) for source in sources]
        rows.append([f"{images:,}", *(f"{seconds:.1f} s" for seconds, _ in timings)])
    return rows
