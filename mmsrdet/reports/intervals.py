"""Paired bootstrap intervals, over validation images, for the change from one arm to another."""

from collections.abc import Sequence

import numpy as np

from ..datasets.records import Labels
from ..evaluation.bootstrap import draw_weights, resampled_ap, resampled_scores
from ..evaluation.coco import SIZE_BINS
from ..evaluation.protocols import PROTOCOLS
from ..evaluation.results import read_results
from ..progress import progress
from ..runs.config_files import of_type
from ..runs.folder import RunFolder

_NOT_OPTIONS = ("type", "protocol", "truth", "out_dir")


def _resampled(run: RunFolder, truth: Labels, weights: np.ndarray, keys: Sequence[str]) -> np.ndarray:
    """(keys, draws) figures. The keys are all of one protocol."""
    protocol = keys[0].partition("/")[0]
    metrics = of_type(run.config().get("val_evaluator"), "DetectionMetric")
    own = next((metric for metric in metrics if metric.get("protocol", "coco") == protocol), {})
    found = read_results(run.results, truth)
    if protocol != "coco":
        options = {key: value for key, value in own.items() if key not in _NOT_OPTIONS}
        return resampled_scores(truth, found, weights, lambda *data: PROTOCOLS[protocol](*data, **options), keys)
    aps = resampled_ap(truth, found, weights, own.get("bins", SIZE_BINS), own.get("max_detections"))
    return np.array([aps.get(key.removeprefix("coco/bbox_mAP"), np.full(len(weights), np.nan)) for key in keys])


def change_cells(
    arms: dict[str, list[RunFolder]], baseline: str, truth: Labels, keys: Sequence[str]
) -> dict[str, list[str]]:
    """For each arm and key: the change in percent and its 95% interval. An arm's figure is its mean over seeds."""
    draws = 500 if keys[0].startswith("coco/") else 200  # the other protocols match afresh for each draw
    # The first row draws each image once, which gives the change itself.
    weights = np.vstack([np.ones(len(truth.records), int), draw_weights(len(truth.records), draws)])
    figures = {
        name: np.mean([_resampled(run, truth, weights, keys) for run in runs], axis=0)
        for name, runs in progress(arms.items(), "Resampling")
    }

    def cell(change: np.ndarray) -> str:
        if np.isnan(change[0]):
            return "n/a"
        low, high = np.nanpercentile(change[1:], [2.5, 97.5])
        return f"{change[0]:+.1f} ({low:+.1f}, {high:+.1f})"

    return {
        name: ["" if name == baseline else cell(change) for change in 100 * (own - figures[baseline])]
        for name, own in figures.items()
    }
