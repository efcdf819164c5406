"""Runs' detections beside the truth: hits green, false alarms red, misses blue."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from ..datasets.images import read_image
from ..errors import InputError
from ..evaluation.boxes import Detections, Truth
from ..evaluation.diagnosis import NEUTRAL, STRONG, kinds_of, match_by_score
from ..evaluation.results import read_results
from ..files import PathLike
from ..runs.folder import RunFolder
from .comparison import names_of, shared_truth
from .figures import new_figure, plain_text, save

_COLOURS = {"hit": "#00e040", "false alarm": "#ff2020", "miss": "#2080ff", "truth": "#ffe000"}
_CROPS = 3

Marks = dict[str, Truth | Detections]


def marks_of(truth: Truth, found: Detections, classes: int) -> Marks:
    """One image's boxes by what they are. Ignored regions, and detections of them, are left out."""
    images = int(np.concatenate([truth.image, found.image]).max(initial=0)) + 1
    matches = match_by_score(truth, found, images, STRONG)
    counted = kinds_of(truth, found, images, np.zeros((classes, classes), bool)) != NEUTRAL
    missed = ~truth.ignore & ~np.isin(np.arange(len(truth)), matches)
    return {"miss": truth[missed], "false alarm": found[counted & (matches < 0)], "hit": found[matches >= 0]}


def zoom_windows(boxes: np.ndarray, width: int, height: int) -> list[np.ndarray]:
    """Squares around the smallest objects, each about one that no earlier square holds."""
    windows: list[np.ndarray] = []
    for box in boxes[(boxes[:, 2:] - boxes[:, :2]).prod(1).argsort(stable=True)]:
        if len(windows) < _CROPS and not any((box[:2] >= w[:2]).all() and (box[2:] <= w[2:]).all() for w in windows):
            side = min(max(3 * (box[2:] - box[:2]).max(), 32), width, height)
            if windows and side > min(width, height) / 2:  # it can be seen as it is
                break
            corner = ((box[:2] + box[2:] - side) / 2).clip(0, [width - side, height - side])
            windows.append(np.array([*corner, *(corner + side)]))
    return windows


def _panel(axes: Axes, pixels: np.ndarray, view: np.ndarray, marks: Marks, names: Sequence[str] | None) -> None:
    left, top, right, bottom = np.concatenate([np.floor(view[:2]), np.ceil(view[2:])]).astype(int).tolist()
    step = max((right - left) // 1500, 1)
    axes.imshow(pixels[top:bottom:step, left:right:step], extent=(left, right, bottom, top))
    for kind, part in marks.items():
        seen = (part.boxes[:, :2] < view[2:]).all(1) & (part.boxes[:, 2:] > view[:2]).all(1)
        for (x1, y1, x2, y2), label in zip(part.boxes[seen], part.label[seen], strict=True):
            # A wrong class is a false alarm on top of a hit or a miss, and neither may hide the other.
            alarm = kind == "false alarm"
            line: dict = dict(ec=_COLOURS[kind], lw=1.5, ls="--" if alarm else "-", zorder=2 + alarm)
            axes.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, **line))
            if names:
                y, side = (y1 - 1, "bottom") if alarm else (y2 + 1, "top")
                plate = dict(facecolor=_COLOURS[kind], pad=0.8, linewidth=0)
                axes.text(
                    x1,
                    y,
                    names[label],
                    va=side,
                    color="white" if kind in ("miss", "false alarm") else "black",
                    size=7,
                    bbox=plate,
                    clip_on=True,
                )
    axes.set(xlim=(left, right), ylim=(bottom, top))


@plain_text
def _figure(pixels: np.ndarray, panels: list[tuple[str, Marks]], truth: Truth, names: Sequence[str]) -> Figure:
    height, width = pixels.shape[:2]
    windows, tall = zoom_windows(truth.boxes, width, height), 4.8 * min(height / width, 1.5)
    figure = new_figure(4.8 * len(panels), tall + 2.4)
    grid = figure.add_gridspec(2, _CROPS * len(panels), height_ratios=[tall, 1.6])
    for column, (title, marks) in enumerate(panels):
        whole = figure.add_subplot(grid[0, _CROPS * column : _CROPS * (column + 1)], title=title, xticks=[], yticks=[])
        _panel(whole, pixels, np.array([0, 0, width, height]), marks, None)
        for number, window in enumerate(windows):
            whole.add_patch(Rectangle(tuple(window[:2]), *(window[2:] - window[:2]), fill=False, ec="white", lw=0.7))
            whole.text(window[0], window[1], str(number + 1), color="white", size=8, va="top")
            crop = figure.add_subplot(grid[1, _CROPS * column + number], xlabel=str(number + 1), xticks=[], yticks=[])
            _panel(crop, pixels, window, marks, names)
    legend = [Patch(color=colour, label=kind) for kind, colour in _COLOURS.items()]
    figure.legend(handles=legend, loc="outside lower center", ncols=4, frameon=False)
    return figure


def side_by_side_figures(
    runs: Sequence[RunFolder], *, count: int = 6, score_thr: float = 0.3
) -> Iterator[tuple[str, Figure]]:
    """A named picture for each of the first `count` validation images with objects, whichever run they flatter."""
    if (saved := shared_truth(runs)) is None:
        raise InputError("the pictures need runs that DetectionMetric scored, which keep their detections")
    labels, everything = runs[0].scored_labels(saved), Truth.of(saved)
    detections = {name: read_results(run.results, saved) for name, run in names_of(runs).items()}
    names = list(saved.classes)
    for number in np.unique(everything.image[~everything.ignore])[:count]:
        record, truth = labels.records[number], everything[everything.image == number]
        panels = [
            (name, marks_of(truth, found[(found.image == number) & (found.scores >= score_thr)], len(names)))
            for name, found in detections.items()
        ]
        objects = truth[~truth.ignore]
        pixels = read_image(record.path, stated=(record.height, record.width))[..., ::-1]
        yield Path(record.path).stem, _figure(pixels, [*panels, ("truth", {"truth": objects})], objects, names)


def draw_side_by_side(
    runs: Sequence[RunFolder], out: PathLike, *, count: int = 6, score_thr: float = 0.3
) -> list[Path]:
    figures = side_by_side_figures(runs, count=count, score_thr=score_thr)
    return [save(figure, Path(out, f"{number:02}_{name}.png")) for number, (name, figure) in enumerate(figures, 1)]
