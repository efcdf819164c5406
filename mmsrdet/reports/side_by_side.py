"""Runs' detections beside the truth: hits green, false alarms red, misses blue. Boxes are (x1, y1, x2, y2)."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..datasets.images import open_record
from ..datasets.windows import Windowed, thumbnail
from ..evaluation.boxes import Detections, Truth, overlaps
from ..evaluation.diagnosis import WEAK
from ..files import PathLike
from ..inference.lettering import legible_names
from ..runs.folder import RunFolder
from .figures import check_figure, legible, new_figure, outline, plain_text, save
from .outcome import Outcome, RunOutcome, outcomes_of

_KIND = "side by side"
COLOURS = {"hit": "#00e040", "false alarm": "#ff2020", "miss": "#2080ff", "truth": "#ffe000"}
_CROPS = 3
_PANELS_IN_A_ROW = 4  # at most
_PANEL_INCHES = 4.8
_PANEL_PIXELS = 1500  # at most, along a side
_CAPTION_COLUMNS = 26
_CAPTION_LINES = 3

Marks = dict[str, Truth | Detections]  # by their key in `COLOURS`, in the order in which they are drawn


class Zoom(NamedTuple):
    """A square window, and the number of the object that it is about."""

    window: np.ndarray
    number: int

    def holds(self, box: np.ndarray) -> bool:
        return bool((box[:2] >= self.window[:2]).all() and (box[2:] <= self.window[2:]).all())


def marks_of(outcome: Outcome, image: int) -> Marks:
    """One image's boxes by what they are. Ignored regions, and detections of them, are left out."""
    truth, found = outcome.truth, outcome.found
    return {
        "miss": truth[outcome.missed & (truth.image == image)],
        "hit": found[outcome.hit & (found.image == image)],
        "false alarm": found[outcome.false_alarm & (found.image == image)],
    }


def zooms_on(boxes: np.ndarray, width: int, height: int) -> list[Zoom]:
    """On the smallest objects, each of which no earlier window holds."""
    zooms: list[Zoom] = []
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    for number in areas.argsort(kind="stable").tolist():
        box = boxes[number]
        if any(zoom.holds(box) for zoom in zooms):
            continue
        side = min(max(3 * (box[2:] - box[:2]).max(), 32), width, height)
        plain_to_see = side > min(width, height) / 2
        if len(zooms) == _CROPS or (zooms and plain_to_see):
            break
        corner = ((box[:2] + box[2:] - side) / 2).clip(0, [width - side, height - side])
        zooms.append(Zoom(np.concatenate([corner, corner + side]), number))
    return zooms


def caption(objects: np.ndarray, number: int, marks: Marks, names: Sequence[str]) -> list[str]:
    """The marks that lie on one of the (N, 4) objects more than on any other, with their classes.

    Names go under a crop, as in a crowd they would hide it.
    """
    entries = []
    for kind, part in marks.items():
        overlap = overlaps(part.boxes, objects)
        labels = part.label[(overlap.argmax(1) == number) & (overlap[:, number] >= WEAK)]
        prefix = "" if kind == "truth" else f"{kind}: "
        entries += [prefix + names[label] for label in dict.fromkeys(labels.tolist())]
    lines = [line for entry in entries for line in textwrap.wrap(entry, _CAPTION_COLUMNS)]
    if len(lines) > _CAPTION_LINES:
        lines[_CAPTION_LINES - 1 :] = [lines[_CAPTION_LINES - 1] + " …"]
    return lines


class _View(NamedTuple):
    """A part of an image, ready to show."""

    rgb: np.ndarray
    extent: tuple[int, int, int, int]  # left, right, bottom and top, as matplotlib has them

    @classmethod
    def whole(cls, image: Windowed) -> _View:
        return cls(thumbnail(image, _PANEL_PIXELS)[..., ::-1], (0, image.shape[1], image.shape[0], 0))

    @classmethod
    def of_window(cls, image: Windowed, window: np.ndarray) -> _View:
        left, top = np.floor(window[:2]).astype(int).tolist()
        right, bottom = np.ceil(window[2:]).astype(int).tolist()
        return cls(thumbnail(image[top:bottom, left:right], _PANEL_PIXELS)[..., ::-1], (left, right, bottom, top))

    def draw(self, axes: Axes, marks: Marks, linewidth: float) -> None:
        axes.imshow(self.rgb, extent=self.extent)
        for kind, part in marks.items():
            # A wrong class is a false alarm on top of a hit or a miss, and the dashes let both be seen.
            outline(axes, part.boxes, COLOURS[kind], linewidth=linewidth, dashed=kind == "false alarm")
        axes.set(xlim=self.extent[:2], ylim=self.extent[2:], xticks=[], yticks=[])


@plain_text
def _figure(image: Windowed, panels: Sequence[tuple[str, Marks]], objects: Truth, names: Sequence[str]) -> Figure:
    height, width = image.shape[:2]
    zooms = zooms_on(objects.boxes, width, height)
    whole, crops = _View.whole(image), [_View.of_window(image, zoom.window) for zoom in zooms]
    panel_height = _PANEL_INCHES * min(height / width, 1.5)
    rows = math.ceil(len(panels) / _PANELS_IN_A_ROW)
    columns = math.ceil(len(panels) / rows)
    figure = new_figure(_PANEL_INCHES * columns, rows * (panel_height + 2.4) + 0.4)
    grid = figure.add_gridspec(2 * rows, _CROPS * columns, height_ratios=[panel_height, 1.6] * rows)
    for panel, (title, marks) in enumerate(panels):
        top, first = 2 * (panel // columns), _CROPS * (panel % columns)
        above = figure.add_subplot(grid[top, first : first + _CROPS], title=title)
        whole.draw(above, marks, linewidth=1.5 if len(objects) < 50 else 0.8)
        for place, (zoom, crop) in enumerate(zip(zooms, crops, strict=True)):
            tag = str(place + 1)
            outline(above, zoom.window[None], "white", linewidth=0.7)
            above.text(zoom.window[0], zoom.window[1], tag, color="white", size=8, va="top")
            below = figure.add_subplot(grid[top + 1, first + place])
            crop.draw(below, marks, linewidth=1.5)
            below.set_title(tag, size=8, pad=2)
            below.set_xlabel("\n".join(caption(objects.boxes, zoom.number, marks, names)), size=7.5)
    legend = [Patch(color=colour, label=kind) for kind, colour in COLOURS.items()]
    figure.legend(handles=legend, loc="outside lower center", ncols=len(legend), frameon=False)
    return figure


class SideBySide:
    """Pictures of the first `count` images with objects, whichever run they flatter."""

    def __init__(self, outcomes: Mapping[str, RunOutcome], count: int) -> None:
        first = next(iter(outcomes.values()))
        self._records, self._decoding = first.records, first.run.decoding()
        self._objects = first.truth[~first.truth.ignore]
        self._numbers = np.unique(self._objects.image)[:count].tolist()
        self._classes = legible_names(first.classes)
        self._outcomes = {title: outcomes[name] for name, title in legible(outcomes).items()}

    @property
    def names(self) -> list[str]:
        """The images' names."""
        return [Path(self._records[number].path).stem for number in self._numbers]

    def figures(self) -> Iterator[Figure]:
        for number in self._numbers:
            objects = self._objects[self._objects.image == number]
            panels = [(title, marks_of(outcome, number)) for title, outcome in self._outcomes.items()]
            panels.append(("truth", {"truth": objects}))
            yield _figure(open_record(self._records[number], self._decoding), panels, objects, self._classes)


def draw_side_by_side(
    runs: Sequence[RunFolder], out: PathLike, *, count: int = 6, score_thr: float | None = None
) -> list[Path]:
    """Writes the pictures into the folder `out`, and returns their paths. By default each run has its thresholds."""
    pictures = SideBySide(outcomes_of(runs, "drawing its detections", score_thr), count)
    paths = [check_figure(Path(out, f"{place:02}_{name}.png"), _KIND) for place, name in enumerate(pictures.names, 1)]
    return [save(figure, path, _KIND) for figure, path in zip(pictures.figures(), paths, strict=True)]
