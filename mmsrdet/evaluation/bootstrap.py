"""Scores on resampled validation images. For COCO AP the matching is done once; a draw only reweighs the images."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..datasets.records import Labels
from ..progress import progress
from .boxes import Detections, Metrics
from .coco import Bins, image_ids, match_coco

_RECALLS = np.linspace(0, 1, 101)


def draw_weights(images: int, draws: int, seed: int = 0) -> np.ndarray:
    """(draws, images): how often each image is drawn. Runs that are compared share one array."""
    return np.random.default_rng(seed).multinomial(images, np.full(images, 1 / images), draws)


def _weighted_ap(image: np.ndarray, hit: np.ndarray, objects: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(draws,) AP at one IoU threshold. `image` and `hit` are the detections' by descending score."""
    if not hit.any():
        return np.where(objects > 0, 0.0, np.nan)
    last = np.flatnonzero(hit)[-1] + 1
    drawn, hit = weights[:, image[:last]], hit[:last]
    right = drawn[:, hit].cumsum(1)
    precision = right / np.maximum(drawn.cumsum(1)[:, hit], 1)
    envelope = np.pad(np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1], [(0, 0), (0, 1)])
    rows = zip(envelope, right, objects, strict=True)
    return np.array([row[np.searchsorted(found / n, _RECALLS)].mean() if n else np.nan for row, found, n in rows])


def resampled_ap(
    labels: Labels, found: Detections, weights: np.ndarray, bins: Bins, max_detections: int | None
) -> dict[str, np.ndarray]:
    """For "" (all sizes) and each bin, such as "_s": the (draws,) values of AP."""
    scorer = match_coco(labels, found, bins, max_detections)
    position = {int(number): index for index, number in enumerate(image_ids(labels))}
    sizes = dict(zip(map(tuple, scorer.params.area_rng), ["", *(f"_{name}" for name in bins)], strict=True))
    groups = defaultdict(list)
    for entry in filter(None, scorer.eval_imgs):
        groups[sizes[tuple(entry["aRng"])], entry["category_id"]].append(entry)
    weights = weights.astype(np.int32)
    aps: dict[str, list[np.ndarray]] = defaultdict(list)
    for (size, _), entries in groups.items():
        owners = np.array([position[entry["image_id"]] for entry in entries])
        objects = weights[:, owners] @ [entry["gtIgnore"].count(False) for entry in entries]
        order = np.argsort([-score for entry in entries for score in entry["dtScores"]], kind="stable")
        image = owners.repeat([len(entry["dtScores"]) for entry in entries])[order]
        matched, ignored = (
            np.hstack([np.array(entry[key], bool).reshape(10, -1) for entry in entries])[:, order]
            for key in ("dtMatched", "dtIgnore")
        )
        aps[size] += [
            _weighted_ap(image[~out], hit[~out], objects, weights) for hit, out in zip(matched, ignored, strict=True)
        ]
    return {size: np.ma.masked_invalid(values).mean(0).filled(np.nan) for size, values in aps.items()}


def resampled_scores(
    labels: Labels,
    found: Detections,
    weights: np.ndarray,
    score: Callable[[Labels, Detections], Metrics],
    keys: Sequence[str],
) -> np.ndarray:
    """(keys, draws) figures of any protocol, from copies of the images that were drawn."""
    each, figures = list(found.by_image(len(labels.records))), []
    for counts in progress(weights, "Draws"):
        drawn = np.repeat(np.arange(len(counts)), counts)
        copies = found[np.concatenate([each[image] for image in drawn])]
        copies.image = np.repeat(np.arange(len(drawn)), [len(each[image]) for image in drawn])
        metrics = score(replace(labels, records=[labels.records[image] for image in drawn]), copies)
        figures.append([metrics[key] for key in keys])
    return np.array(figures, float).T
