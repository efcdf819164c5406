"""The table that compares finished runs."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..config_files import of_type
from ..datasets.records import Labels
from ..errors import InputError
from ..evaluation.bootstrap import draw_weights, resampled_ap
from ..evaluation.boxes import Metrics
from ..evaluation.coco import SIZE_BINS
from ..evaluation.results import read_results
from ..files import read_json
from ..progress import progress
from ..run_folder import RunFolder

# The figures that are columns unless others are asked for, and what is left of a key in its heading.
_HEADLINE = re.compile(r"coco/bbox_mAP(?!_75)[^/]*|voc/mAP[^/]*|tt100k/(?!score_thr)[^/]*|kitti/.*AP11")
_HEADING = re.compile(r"^(coco/bbox_m(?=AP)|\w+/(bbox_)?)")
_DRAWS = 500


def _arms(runs: Sequence[RunFolder]) -> dict[str, list[RunFolder]]:
    """Runs by name. Those whose names differ only in an ending such as `_seed1` are one arm."""
    paths = [os.path.abspath(run.path) for run in runs]
    root = os.path.commonpath([os.path.dirname(path) for path in paths])
    arms = defaultdict(list)
    for path, run in dict(zip(paths, runs, strict=True)).items():
        arms[re.sub(r"[_-]seed\d+$", "", Path(path).relative_to(root).as_posix())].append(run)
    return arms


def _shared_truth(runs: Sequence[RunFolder]) -> Labels | None:
    scored = [(run, read_json(run.truth)) for run in runs if run.truth.is_file()]
    for run, truth in scored[1:]:
        if truth["images"] != scored[0][1]["images"]:
            raise InputError(f"{run.path} and {scored[0][0].path} were scored on different data")
    return Labels.from_data(scored[0][1], str(scored[0][0].truth)) if len(scored) == len(runs) else None


def _cell(values: Sequence[float | None]) -> str:
    if any(value is None for value in values):
        return "n/a"
    points = 100 * np.array(values, float)
    return f"{points.mean():.1f}" + (f" ± {points.std(ddof=1):.1f}" if len(points) > 1 else "")


def _resampled(runs: Sequence[RunFolder], truth: Labels, weights: np.ndarray) -> dict[str, np.ndarray]:
    """An arm's AP by size for each row of `weights`, as the mean over its seeds."""
    each = []
    for run in runs:
        options = next(
            m for m in of_type(run.config().val_evaluator, "DetectionMetric") if m.get("protocol", "coco") == "coco"
        )
        found = read_results(run.results, truth)
        each.append(resampled_ap(truth, found, weights, options.get("bins", SIZE_BINS), options.get("max_detections")))
    return {size: np.mean([one[size] for one in each], axis=0) for size in each[0]}


def _changes(
    arms: dict[str, list[RunFolder]], baseline: str, truth: Labels, sizes: Sequence[str]
) -> dict[str, list[str]]:
    # The first row draws each image once, which gives the change itself.
    weights = np.vstack([np.ones(len(truth.records)), draw_weights(len(truth.records), _DRAWS)])
    aps = {name: _resampled(runs, truth, weights) for name, runs in progress(arms.items(), "Resampling")}
    cells: dict[str, list[str]] = {name: [] for name in arms}
    for name in arms:
        for size in sizes:
            change = 100 * (aps[name].get(size, np.nan) - aps[baseline].get(size, np.full(len(weights), np.nan)))
            if name == baseline or np.isnan(change[0]):
                cells[name].append("" if name == baseline else "n/a")
            else:
                low, high = np.nanpercentile(change[1:], [2.5, 97.5])
                cells[name].append(f"{change[0]:+.1f} ({low:+.1f}, {high:+.1f})")
    return cells


def benchmark_rows(
    runs: Sequence[RunFolder],
    *,
    baseline: RunFolder | None = None,
    columns: Sequence[str] = (),
    per_class: str | None = None,
) -> list[list[str]]:
    """A heading and a row for each arm, in percent. `columns` and `per_class` are headings, such as "AP_s"."""
    runs = [*runs, *([baseline] if baseline else [])]
    arms, truth = _arms(runs), _shared_truth(runs)
    metrics: dict[RunFolder, Metrics] = {run: run.metrics() for run in runs}
    known = {_HEADING.sub("", key): key for run in runs for key in metrics[run]}
    if unknown := [name for name in [*columns, *([per_class] if per_class else [])] if name not in known]:
        raise InputError(f"no run has {unknown[0]!r}; they have {', '.join(name for name in known if '/' not in name)}")
    headings = list(columns) or [name for name, key in known.items() if _HEADLINE.fullmatch(key)] or list(known)
    headings += [name for name in known if per_class and name.startswith(f"{per_class}/")]
    rows = [
        [name, *(_cell([metrics[run].get(known[h]) for run in own]) for h in headings)] for name, own in arms.items()
    ]
    if baseline is not None:
        if truth is None or known.get("AP") != "coco/bbox_mAP":
            raise InputError("intervals need runs that DetectionMetric scored with the coco protocol")
        reference = next(name for name, own in arms.items() if any(r.path.samefile(baseline.path) for r in own))
        compared = [name for name in ("AP", "AP_s") if name in headings]
        changes = _changes(arms, reference, truth, [name.removeprefix("AP") for name in compared])
        headings += [f"Δ{name} (95%)" for name in compared]
        rows = [row + changes[row[0]] for row in rows]
    return [["Run", *headings], *rows]
