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


def _timed(work: Callable[..., Any], *args: Any, **options: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work(*args, **options)
    return time.perf_counter() - start, result


def _coco(images: int, rng: np.random.Generator) -> dict[str, Any]:
    boxes = np.hstack([rng.uniform(0, 250, (images * _OBJECTS, 2)), 2 ** rng.uniform(3, 7.8, (images * _OBJECTS, 2))])
    rows = enumerate(zip(boxes.round(2).tolist(), rng.integers(_CLASSES, size=len(boxes)).tolist(), strict=True))
    return dict(
        info={},
        images=[dict(id=n, file_name=f"{n}.jpg", width=640, height=480) for n in range(images)],
        categories=[dict(id=n, name=f"class{n}") for n in range(_CLASSES)],
        annotations=[
            dict(id=n + 1, image_id=n // _OBJECTS, category_id=kind, bbox=box, area=box[2] * box[3], iscrowd=0)
            for n, (box, kind) in rows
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
    images = len(truth["images"])
    near = np.arange(images).repeat(_DETECTIONS) * _OBJECTS + rng.integers(_OBJECTS, size=images * _DETECTIONS)
    boxes, kinds = (np.array([item[key] for item in truth["annotations"]])[near] for key in ("bbox", "category_id"))
    boxes = (boxes + rng.normal(0, 0.1, boxes.shape) * np.tile(boxes[:, 2:], 2)).round(2)
    kinds = np.where(rng.random(len(near)) < 0.5, kinds, rng.integers(_CLASSES, size=len(near)))
    columns = (column.tolist() for column in (near // _OBJECTS, kinds, boxes, rng.random(len(near)).round(4)))
    return [dict(image_id=i, category_id=c, bbox=b, score=s) for i, c, b, s in zip(*columns, strict=True)]


def scoring_rows(images: int) -> list[list[str]]:
    """From the two files to the figures."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "truth.json"), Path(folder, "results.json")
        write_json(files[0], truth := _coco(images, rng))
        write_json(files[1], _results(truth, rng))
        ours, metrics = _timed(evaluate_files, "coco", *files)
        theirs, ap = _timed(_pycocotools, *files)
    return [
        ["Scorer", "Seconds", "Speed", "AP"],
        ["pycocotools", f"{theirs:.2f}", "1.0×", f"{ap:.6f}"],
        ["mmsrdet", f"{ours:.2f}", f"{theirs / ours:.1f}×", f"{metrics['coco/bbox_mAP']:.6f}"],
    ]


def _write_formats(root: Path, images: int) -> dict[str, Path]:
    """One folder that reads as COCO, VOC and YOLO. The images are links to a few files."""
    for name in ("images", "labels", "Annotations"):
        (root / name).mkdir()
    write_json(root / "coco.json", _coco(images, np.random.default_rng(0)))
    (root / "yolo.yaml").write_text("train: images\nnames: [a]")
    box = "<object><name>a</name><bndbox><xmin>9</xmin><ymin>9</ymin><xmax>50</xmax><ymax>50</ymax></bndbox></object>\n"
    for number in range(images):
        if number % 1000 == 0:
            Image.new("RGB", (640, 480)).save(original := root / f"images/{number}.jpg")
        else:
            os.link(original, root / f"images/{number}.jpg")
        (root / f"labels/{number}.txt").write_text("0 0.5 0.5 0.1 0.1\n" * _OBJECTS)
        (root / f"Annotations/{number}.xml").write_text(f"<annotation>\n{box * _OBJECTS}</annotation>")
    return dict(COCO=root / "coco.json", VOC=root, YOLO=root / "yolo.yaml")


def reading_rows(sizes: Sequence[int]) -> list[list[str]]:
    """Seconds to read the labels and decode every image, which is a blank 640×480 JPEG."""
    rows = [["Images", "COCO", "VOC", "YOLO"]]
    for images in sizes:
        with tempfile.TemporaryDirectory() as folder:
            sources = [source_for(data, "train") for data in _write_formats(Path(folder), images).values()]
            rows.append([f"{images:,}", *(f"{_timed(source.read)[0]:.1f} s" for source in sources)])
    return rows
