"""Paired bootstrap intervals, over validation images, for the change from one row of a table to another."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..datasets.records import Labels
from ..evaluation.bootstrap import draw_weights, resampled_ap, resampled_scores
from ..evaluation.boxes import Detections
from ..evaluation.coco import SIZE_BINS
from ..evaluation.protocols import PROTOCOLS
from .layouts import protocol_of
from .run_sets import digest

_COCO_DRAWS = 500
_OTHER_DRAWS = 200  # the other protocols match afresh for each draw
DRAW_DECIMALS = 2


class Draws(NamedTuple):
    """One detector's figures on resampled validation images."""

    resamples: str  # names the images that were drawn: only draws of the same ones can be paired
    figures: dict[str, np.ndarray]  # by key, (draws,) in percent


def resample(truth: Labels, found: Detections, keys: Sequence[str], options: Mapping[str, Any]) -> Draws:
    """The draws of these figures, which are all of one protocol. `options` are that protocol's."""
    protocol = protocol_of(keys[0])
    weights = draw_weights(len(truth.records), _COCO_DRAWS if protocol == "coco" else _OTHER_DRAWS)
    if protocol == "coco":
        sizes = [key.removeprefix("coco/bbox_mAP") for key in keys]
        bins = {name: edges for name, edges in options.get("bins", SIZE_BINS).items() if f"_{name}" in sizes}
        by_size = resampled_ap(truth, found, weights, bins, options.get("max_detections"))
        values = np.array([by_size.get(size, np.full(len(weights), np.nan)) for size in sizes])
    else:
        values = resampled_scores(truth, found, weights, lambda *data: PROTOCOLS[protocol](*data, **options), keys)
    # Rounded as a results file keeps them, so that it gives the same table as the run folders did.
    percent = (100 * values).round(DRAW_DECIMALS)
    return Draws(digest(weights.astype("<i8").tobytes()), dict(zip(keys, percent, strict=True)))


def change_cell(change: float, own: Sequence[Draws], baseline: Sequence[Draws], key: str) -> str:
    """The change with its 95% interval. Each side is its mean over seeds."""
    if np.isnan(change):
        return "n/a"
    own_mean = np.mean([seed.figures[key] for seed in own], axis=0)
    baseline_mean = np.mean([seed.figures[key] for seed in baseline], axis=0)
    low, high = np.nanpercentile(own_mean - baseline_mean, [2.5, 97.5])
    return f"{change:+.1f} ({low:+.1f}, {high:+.1f})"
