"""Runs' detections beside the truth: hits green, false alarms red, misses blue."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from ..config_files import of_type
from ..datasets.images import read_image
from ..datasets.source import Source, labels_of
from ..errors import InputError
from ..evaluation.boxes import Truth
from ..evaluation.results import read_results
from ..evaluation.tt100k import match_by_overlap
from ..files import PathLike
from ..run_folder import RunFolder

_COLOURS = {"hit": "#00e040", "false alarm": "#ff2020", "miss": "#2080ff", "truth": "#ffe000"}


def _draw(axes: Axes, boxes: np.ndarray, texts: Sequence[str], kind: str) -> None:
    for (x1, y1, x2, y2), text in zip(boxes, texts, strict=True):
        axes.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, edgecolor=_COLOURS[kind], linewidth=1.3))
        below = kind == "miss"  # a wrong class is both a false alarm and a miss
        plate = dict(facecolor="black", alpha=0.65, pad=0.8, linewidth=0)
        style = dict(color=_COLOURS[kind], size=7, va="top" if below else "bottom", clip_on=True, parse_math=False)
        axes.text(x1, y2 + 1 if below else y1 - 1, text, bbox=plate, **style)  # type: ignore[arg-type]


def draw_side_by_side(
    runs: Sequence[RunFolder], out: PathLike, *, count: int = 6, score_thr: float = 0.4
) -> list[Path]:
    """A picture for each of the first `count` validation images, whichever run they flatter."""
    cfg = runs[0].config()
    if not (metrics := of_type(cfg.get("val_evaluator"), "DetectionMetric")):
        raise InputError(f"{runs[0].path}: was not scored by DetectionMetric, so it has no saved detections")
    labels = labels_of(Source.from_config(metrics[0]["truth"])).with_classes(cfg.classes)
    detections = [read_results(run.results, labels) for run in runs]
    names = np.array(list(labels.classes))
    Path(out).mkdir(parents=True, exist_ok=True)
    paths = []
    for number, record in enumerate(labels.records[:count]):
        truth = Truth.of(replace(labels, records=[record]))
        truth = truth[~truth.ignore]
        figure = Figure(figsize=(6 * (len(runs) + 1), 6 * record.height / record.width + 0.8), layout="constrained")
        *panels, last = figure.subplots(1, len(runs) + 1)
        pixels = read_image(record.path, stated=(record.height, record.width))[..., ::-1]
        for axes, title in zip([*panels, last], [*(run.path.name for run in runs), "truth"], strict=True):
            axes.imshow(pixels, extent=(0, record.width, record.height, 0))
            axes.set_title(title, parse_math=False)
            axes.set_axis_off()
        for axes, found in zip(panels, detections, strict=True):
            found = found[(found.image == number) & (found.scores >= score_thr)]
            found.image[:] = 0
            matches = match_by_overlap(truth, found, 1)
            missed = truth[~np.isin(np.arange(len(truth)), matches)]
            for kind, part in (("miss", missed), ("false alarm", found[matches < 0]), ("hit", found[matches >= 0])):
                _draw(axes, part.boxes, names[part.label].tolist(), kind)
        _draw(last, truth.boxes, names[truth.label].tolist(), "truth")
        legend = [Patch(color=colour, label=kind) for kind, colour in _COLOURS.items()]
        figure.legend(handles=legend, loc="outside lower center", ncols=4, frameon=False)
        paths.append(Path(out, f"{number + 1:02}_{Path(record.path).stem}.png"))
        figure.savefig(paths[-1], dpi=100)
    return paths
