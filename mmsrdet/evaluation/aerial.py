"""The benchmarks of small objects in aerial images, each as COCO's or VOC's protocol with rules of its own."""

from dataclasses import replace

import numpy as np

from ..datasets.readers.visdrone import OTHERS
from ..datasets.records import Box, Labels
from .boxes import Detections, Metrics
from .coco import SIZE_BINS, Bins, score_coco
from .voc import voc_figures

VISDRONE_DETECTIONS = 500
AITOD_DETECTIONS = 1500
AITOD_BINS: Bins = {"vt": (0, 8), "t": (8, 16), "s": (16, 32), "m": (32, 1e5)}


def _renamed(metrics: Metrics, protocol: str) -> Metrics:
    return {f"{protocol}/{key.partition('/')[2]}": value for key, value in metrics.items()}


def covered_share(boxes: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """(N,) the share of each of the (N, 4) boxes that lies in the union of the (M, 4) regions."""
    xs, ys = np.unique(regions[:, ::2]), np.unique(regions[:, 1::2])
    covered = np.zeros((max(len(ys) - 1, 0), max(len(xs) - 1, 0)))  # the cells between all the regions' edges
    for x1, y1, x2, y2 in regions:
        covered[slice(*np.searchsorted(ys, [y1, y2])), slice(*np.searchsorted(xs, [x1, x2]))] = 1
    widths = np.diff(xs.clip(boxes[:, [0]], boxes[:, [2]]))
    heights = np.diff(ys.clip(boxes[:, [1]], boxes[:, [3]]))
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    return ((heights @ covered) * widths).sum(1) / np.maximum(areas, 1e-9)


def _corners(boxes: list[Box]) -> np.ndarray:
    return np.array([box.corners for box in boxes], float).reshape(-1, 4)


def score_visdrone(labels: Labels, found: Detections, *, bins: Bins = SIZE_BINS) -> Metrics:
    """Objects and detections that lie half or more in ignored regions are dropped. An image has 500 detections."""
    records, rank = [], np.full(len(found), np.inf)
    for record, own in zip(labels.records, found.by_image(len(labels.records)), strict=True):
        boxes = [box for box in record.boxes if box.name in labels.classes]
        regions = _corners([box for box in record.boxes if box.name not in labels.classes and box.name != OTHERS])
        outside = covered_share(_corners(boxes), regions) < 0.5
        records.append(replace(record, boxes=[box for box, kept in zip(boxes, outside, strict=True) if kept]))
        own = own[covered_share(found.boxes[own], regions) < 0.5]
        rank[own[np.argsort(-found.scores[own], kind="stable")]] = np.arange(len(own))
    scored = labels.with_records(records)
    metrics = score_coco(scored, found[rank < VISDRONE_DETECTIONS], bins=bins, max_detections=VISDRONE_DETECTIONS)
    # COCO's caps are for each class, and VisDrone's for all together.
    for cap in (1, 10, 100):
        key = f"coco/bbox_AR_{cap}"
        metrics[key] = score_coco(scored, found[rank < cap], bins={}, max_detections=cap)[key]
    return _renamed(metrics, "visdrone")


def score_aitod(labels: Labels, found: Detections) -> Metrics:
    """COCO's figures for very tiny, tiny, small and medium objects, with 1,500 detections."""
    return _renamed(score_coco(labels, found, bins=AITOD_BINS, max_detections=AITOD_DETECTIONS), "aitod")


def score_dota(labels: Labels, found: Detections, *, bins: Bins = SIZE_BINS) -> Metrics:
    """The task of upright boxes: VOC07's AP, where a box includes both its ends and a match needs IoU above 0.5."""

    def grown(box: Box) -> Box:
        x1, y1, x2, y2 = box.corners
        return box._replace(corners=(x1, y1, x2 + 1, y2 + 1))

    records = (replace(record, boxes=list(map(grown, record.boxes))) for record in labels.records)
    found = replace(found, boxes=found.boxes + np.array([0, 0, 1, 1]))
    metrics = voc_figures(labels.with_records(records), found, bins, least_overlap=np.nextafter(0.5, 1))
    return _renamed(metrics, "dota")
