"""The table that compares finished runs."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ..datasets.records import Labels
from ..errors import InputError
from ..files import read_json
from ..runs.config_files import walk
from ..runs.folder import RunFolder
from .intervals import change_cells
from .layouts import LAYOUTS, by_class, in_layout, published

# The figures that are columns unless others are asked for, and what is left of a key in its heading.
_HEADLINE = re.compile(r"coco/bbox_mAP(?!_75)[^/]*|voc/mAP[^/]*|tt100k/(?!score_thr)[^/]*|kitti/.*AP11")
_HEADING = re.compile(r"^(coco/bbox_m(?=AP)|\w+/(bbox_)?)")
# Each protocol's overall figure and its figure for small objects.
MAIN_FIGURES = {
    "coco": ["coco/bbox_mAP", "coco/bbox_mAP_s"],
    "voc": ["voc/mAP", "voc/mAP_s"],
    "tt100k": ["tt100k/overall_f1", "tt100k/small_f1"],
    "kitti": ["kitti/mAP11"],
}
_SETTINGS = ("tt100k/score_thr",)


def heading_of(key: str) -> str:
    return _HEADING.sub("", key)


def arms_of(runs: Sequence[RunFolder]) -> dict[str, list[RunFolder]]:
    """Runs by name. Those whose names differ only in an ending such as `_seed1` are one arm."""
    arms = defaultdict(list)
    for name, run in names_of(runs).items():
        arms[re.sub(r"[_-]seed\d+$", "", name)].append(run)
    return dict(arms)


def names_of(runs: Sequence[RunFolder]) -> dict[str, RunFolder]:
    """Each run once, by its path from the folder that they share."""
    paths = [os.path.abspath(run.path) for run in runs]
    root = os.path.commonpath([os.path.dirname(path) for path in paths])
    return {Path(path).relative_to(root).as_posix(): run for path, run in zip(paths, runs, strict=True)}


def _named_data(run: RunFolder) -> list:
    parts = walk(run.config().get("val_dataloader"))
    files = [
        (os.path.join(part.get("data_root") or "", part.get("ann_file") or ""), part.get("split")) for _, part in parts
    ]
    return [(os.path.normpath(path), split) for path, split in files if path]


def shared_truth(runs: Sequence[RunFolder]) -> Labels | None:
    """The labels that all were scored on, if all saved them. Raises if the data or the scorer's settings differ."""
    saved = all(run.truth.is_file() for run in runs)
    truths = [read_json(run.truth) for run in runs if saved]
    data = [truth["images"] for truth in truths] or [_named_data(run) for run in runs]
    settings = [[run.metrics().get(key) for key in _SETTINGS] for run in runs]
    for run, own, setting in zip(runs, data, settings, strict=True):
        if own != data[0] or setting != settings[0]:
            how = "on different data" if own != data[0] else "at different thresholds"
            raise InputError(f"{run.path} and {runs[0].path} were scored {how}")
    return Labels.from_data(truths[0], str(runs[0].truth)) if saved else None


def main_figures(run: RunFolder) -> list[str]:
    metrics = run.metrics()
    if not (keys := next((keys for keys in MAIN_FIGURES.values() if keys[0] in metrics), None)):
        raise InputError(f"{run.metrics_file}: has no figure of the protocols {', '.join(MAIN_FIGURES)}")
    return [key for key in keys if key in metrics]


def points(runs: Sequence[RunFolder], key: str) -> np.ndarray:
    """Each run's figure in percent, or NaN."""
    return 100 * np.array([run.metrics().get(key) for run in runs], float)


def _cell(values: np.ndarray) -> str:
    if np.isnan(values).any():
        return "n/a"
    return f"{values.mean():.1f}" + (f" ± {values.std(ddof=1):.1f}" if len(values) > 1 else "")


def _choose(known: dict[str, str], columns: Sequence[str], per_class: str | None, layout: str | None) -> list[str]:
    if unknown := [name for name in [*columns, *([per_class] if per_class else [])] if name not in known]:
        raise InputError(f"no run has {unknown[0]!r}; they have {', '.join(name for name in known if '/' not in name)}")
    if layout:
        if not (headings := [name for name, key in known.items() if in_layout(layout, name, key)]):
            raise InputError(
                f"the {layout} layout needs runs that were scored by the {LAYOUTS[layout].protocol} protocol"
            )
    else:
        headings = [name for name, key in known.items() if _HEADLINE.fullmatch(key)] or list(known)
    by_name = [name for name in known if per_class and name.startswith(f"{per_class}/")]
    return list(dict.fromkeys([*(columns or headings), *by_name]))


def _gaps(arms: dict[str, list[RunFolder]], student: str, teacher: str, key: str) -> dict[str, list[str]]:
    means = {name: points(runs, key).mean() for name, runs in arms.items()}
    gap = means[teacher] - means[student]
    cells = {name: [f"{(mean - means[student]) / gap:.0%}" if gap > 0 else "n/a"] for name, mean in means.items()}
    return cells | {student: [""], teacher: [""]}


def benchmark_rows(
    runs: Sequence[RunFolder],
    *,
    baseline: RunFolder | None = None,
    teacher: RunFolder | None = None,
    columns: Sequence[str] = (),
    per_class: str | None = None,
    layout: str | None = None,
    with_published: bool = False,
    costs: Mapping[str, Mapping[str, str]] | None = None,
) -> list[list[str]]:
    """A heading and a row for each arm, in percent.

    Args:
        baseline: adds each arm's change from this one, with an interval.
        teacher: adds the share of the gap from `baseline` to this one that each arm closes.
        columns, per_class: headings, such as "AP_s".
        costs: further cells, by arm and heading.
    """
    if teacher and not baseline:
        raise InputError("--teacher needs --baseline, the student that was trained alone")
    if layout == "tt100k-classes" and (baseline or costs or columns or per_class):
        raise InputError("the tt100k-classes layout has no room for changes, speed or other columns")
    runs = with_references(runs, baseline, teacher)
    arms, truth = arms_of(runs), shared_truth(runs)
    metrics = {run: run.metrics() for run in runs}
    known = {heading_of(key): key for run in runs for key in metrics[run]}
    headings = _choose(known, columns, per_class, layout)
    rows = {
        name: [_cell(100 * np.array([metrics[run].get(known[h]) for run in own], float)) for h in headings]
        for name, own in arms.items()
    }

    def arm_of(wanted: RunFolder) -> str:
        return next(name for name, own in arms.items() if any(run.path.samefile(wanted.path) for run in own))

    def add(more: Sequence[str], cells: Mapping[str, Sequence[str]]) -> None:
        headings.extend(more)
        for name, row in rows.items():
            row.extend(cells[name])

    if baseline:
        if truth is None:
            raise InputError("intervals need runs that DetectionMetric scored, which keep their detections")
        keys = [key for key in main_figures(baseline) if heading_of(key) in headings] or main_figures(baseline)
        add([f"Δ{heading_of(key)} (95%)" for key in keys], change_cells(arms, arm_of(baseline), truth, keys))
        if teacher:
            add([f"Gap closed ({heading_of(keys[0])})"], _gaps(arms, arm_of(baseline), arm_of(teacher), keys[0]))
    if costs:
        add(list(next(iter(costs.values()))), {name: list(cells.values()) for name, cells in costs.items()})
    table = [["Run", *headings], *([name, *row] for name, row in rows.items())]
    if with_published:
        theirs = published(layout or main_figures(runs[0])[0].partition("/")[0])
        table += [[row.get(heading, "") for heading in table[0]] for row in theirs]
    return by_class(table) if layout == "tt100k-classes" else table


def with_references(
    runs: Sequence[RunFolder], baseline: RunFolder | None, teacher: RunFolder | None
) -> list[RunFolder]:
    """The runs, after the teacher and the baseline if those are not among them."""
    extra = [one for one in (teacher, baseline) if one and not any(one.path.samefile(run.path) for run in runs)]
    return [*extra, *runs]
