"""COCO's box metrics, matched by hotcoco."""

from collections.abc import Mapping

import hotcoco
import numpy as np

from ..datasets.records import Labels
from .boxes import Detections, Metrics, Truth, mean_or_none

# Name → the range of the square root of an object's area.
Bins = Mapping[str, tuple[float, float]]
SIZE_BINS: Bins = {"s": (0, 32), "m": (32, 96), "l": (96, 1e5)}


def image_ids(labels: Labels) -> np.ndarray:
    """Integer ids in the order of the records' own, by which COCO's scorer ranks equal scores."""
    return np.argsort(np.argsort([record.id for record in labels.records], kind="stable")) + 1


def match_coco(labels: Labels, found: Detections, bins: Bins, max_detections: int | None) -> hotcoco.COCOeval:
    """Annotations are numbered afresh from 1, as COCO's matching takes an id of 0 for "no match"."""
    truth = Truth.of(labels).with_regions_in_every_class(len(labels.classes))
    ids = image_ids(labels)
    reference = hotcoco.COCO.from_arrays(
        images=[dict(id=number, width=0, height=0) for number in ids.tolist()],
        categories=[dict(id=number, name=str(number)) for number in range(1, len(labels.classes) + 1)],
        image_ids=ids[truth.image],
        category_ids=truth.label + 1,
        boxes=truth.xywh,
        area=truth.area,
        iscrowd=truth.ignore,
    )
    results = reference.load_res(np.column_stack([ids[found.image], found.xywh, found.scores, found.label + 1]))
    scorer = hotcoco.COCOeval(reference, results, "bbox")
    cap = max_detections or max(100, int(np.bincount(found.image, minlength=1).max()))
    scorer.params.max_dets = sorted({limit for limit in (1, 10, 100) if limit < cap} | {cap})
    scorer.params.area_rng = [[0, 1e10], *([low**2, high**2] for low, high in bins.values())]
    scorer.params.area_rng_lbl = ["all", *bins]
    scorer.evaluate()
    return scorer


def score_coco(
    labels: Labels, found: Detections, *, bins: Bins = SIZE_BINS, max_detections: int | None = None
) -> Metrics:
    """The twelve figures, and AP by class. By default no detection is left out; COCO's own cap is 100."""
    scorer = match_coco(labels, found, bins, max_detections)
    scorer.accumulate()
    result, caps = scorer.eval or {}, list(scorer.params.max_dets)
    # (IoU threshold, class, bin) and (IoU threshold, class, bin, cap)
    precision, recall = np.asarray(result["precision"])[..., -1].mean(1), np.asarray(result["recall"])
    precision, recall = (np.where(values < 0, np.nan, values) for values in (precision, recall))
    sizes = {f"_{name}": index + 1 for index, name in enumerate(bins)}
    values = {"mAP": precision[..., 0], "mAP_50": precision[0, :, 0], "mAP_75": precision[5, :, 0]}
    values |= {f"mAP{size}": precision[..., index] for size, index in sizes.items()}
    values |= {f"AR_{cap}": recall[..., 0, caps.index(cap)] for cap in (1, 10, 100, max_detections) if cap in caps}
    values |= {f"AR{size}": recall[..., index, -1] for size, index in sizes.items()}
    for label, name in enumerate(labels.classes):
        values |= {f"mAP{size}/{name}": precision[:, label, index] for size, index in ({"": 0} | sizes).items()}
    metrics = {f"coco/bbox_{key}": mean_or_none(value) for key, value in values.items()}
    return metrics | {"coco/max_detections": caps[-1]}
