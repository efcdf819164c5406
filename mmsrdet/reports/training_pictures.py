"""The pictures that a run keeps of its training: the curves of its losses and figures, and its first images."""

import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from mmdet.registry import HOOKS
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import get_box_tensor
from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.runner import Runner
from PIL import Image
from torch import Tensor

from ..files import replacing
from ..inference.drawing import class_colour, draw_boxes
from ..outputs import mark
from ..runs.folder import RunFolder
from ..runs.history import History
from .figures import encode, new_figure, plain_text

_REDRAW_SECONDS = 20
_SHOWN, _COLUMNS, _SIDE, _GAP = 8, 4, 400, 4  # images; pixels
_IGNORED_COLOUR = 160, 160, 160


def _starts(histories: Mapping[str, History]) -> dict[str, int]:
    """The epochs that come before each stage."""
    ends = np.cumsum([history.epochs for history in histories.values()]).tolist()
    return {name: end - history.epochs for (name, history), end in zip(histories.items(), ends, strict=True)}


def _plot_losses(axes: Axes, histories: Mapping[str, History]) -> None:
    terms = list(dict.fromkeys(term for one in histories.values() for entry in one.losses for term in entry.means))
    for name, start in _starts(histories).items():
        history = histories[name]
        for number, term in enumerate(terms):
            entries = [entry for entry in history.losses if entry.means.get(term, 0) > 0]
            style: dict[str, Any] = (
                dict(color="black", lw=1.8) if term == "loss" else dict(color=f"C{(number - 1) % 10}", lw=1)
            )
            label = "total" if term == "loss" else term.replace("loss_", "").replace("_loss", "")
            epochs = [start + history.epoch_at(entry.step) for entry in entries]
            if entries:
                axes.plot(epochs, [entry.means[term] for entry in entries], label=label, **style)
    axes.set(title="Training loss", yscale="log")
    axes.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter="")


def _plot_figures(axes: Axes, histories: Mapping[str, History]) -> None:
    validations = [entry for history in histories.values() for entry in history.validations]
    has_samples = any(entry.sampled for entry in validations)
    for number, figure in enumerate(dict.fromkeys(name for entry in validations for name in entry.figures)):
        line: list[tuple[float, float]] = []
        stars: list[tuple[float, float]] = []
        for name, start in _starts(histories).items():
            for entry in histories[name].validations:
                if figure in entry.figures:
                    point = start + histories[name].epoch_at(entry.step), 100 * entry.figures[figure]
                    (stars if has_samples and not entry.sampled else line).append(point)
        label = f"{figure} {max(line + stars, key=lambda point: (point[0], point in stars))[1]:.1f}"
        style: dict[str, Any] = dict(color=f"C{number}", clip_on=False, in_layout=False)
        axes.plot(*np.reshape(line, (-1, 2)).T, "o-", ms=4, label=label, **style)
        axes.plot(*np.reshape(stars, (-1, 2)).T, "*", ms=14, mec="white", zorder=3, **style)
    title = "Validation, in percent"
    if has_samples:
        title += f"\nlines: a sample of {max(entry.sampled or 0 for entry in validations)} images; stars: all images"
    axes.set(title=title, ylim=(0, None))


@plain_text
def curves_figure(histories: Mapping[str, History]) -> Figure:
    """The losses and the validations of these stages, one stage after another."""
    figure = new_figure(12, 5)
    losses, figures = figure.subplots(1, 2)
    _plot_losses(losses, histories)
    _plot_figures(figures, histories)
    for axes in (losses, figures):
        axes.set(xlabel="Epoch", xlim=(0, sum(history.epochs for history in histories.values())))
        axes.grid(alpha=0.3)
        handles, labels = axes.get_legend_handles_labels()
        if named := dict(zip(labels, handles, strict=True)):
            axes.legend(named.values(), named.keys(), loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=5)
        for name, start in _starts(histories).items() if len(histories) > 1 else ():
            axes.axvline(start, color="grey", lw=0.8, ls="--")
            axes.text(start, 0.01, f" {name}", transform=axes.get_xaxis_transform(), color="grey", va="bottom")
    return figure


def labelled_input(pixels: Tensor, sample: DetDataSample, classes: Sequence[str]) -> np.ndarray:
    """A (3, H, W) BGR training input with its boxes drawn, at a long side of `_SIDE`. Ignored regions are grey."""
    image = pixels.permute(1, 2, 0).clamp(0, 255).byte().contiguous().numpy()
    scale = _SIDE / max(image.shape[:2])
    size = [max(round(side * scale), 1) for side in image.shape[1::-1]]
    image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    boxes = get_box_tensor(sample.gt_instances.bboxes).tolist()
    labels = sample.gt_instances.labels.tolist()
    ignored = get_box_tensor(sample.ignored_instances.bboxes).tolist() if sample.get("ignored_instances") else []
    return draw_boxes(
        image,
        np.reshape(boxes + ignored, (-1, 4)) * scale,
        labels + [len(classes)] * len(ignored),
        [*classes, "ignored"],
        colours=[*map(class_colour, labels), *[_IGNORED_COLOUR] * len(ignored)],
    )


def contact_sheet(images: Sequence[np.ndarray]) -> np.ndarray:
    height, width = (max(image.shape[axis] for image in images) + _GAP for axis in (0, 1))
    columns = min(len(images), _COLUMNS)
    sheet = np.full((math.ceil(len(images) / columns) * height - _GAP, columns * width - _GAP, 3), 255, np.uint8)
    for place, image in enumerate(images):
        top, left = place // columns * height, place % columns * width
        sheet[top : top + image.shape[0], left : left + image.shape[1]] = image
    return sheet


@HOOKS.register_module()
class TrainingPicturesHook(Hook):
    """Writes `batch.jpg` from a run's first steps, and keeps `curves.png` up to date with its stages' histories."""

    priority = "LOWEST"

    def __init__(self) -> None:
        self.run: RunFolder | None = None
        self.images: list[np.ndarray] = []
        self.drawn_at, self.drawn_version = time.monotonic(), 0

    @master_only
    def before_train(self, runner: Runner) -> None:
        self.stage = RunFolder(Path(runner.work_dir))
        self.run = RunFolder(self.stage.path.parent)
        self.stages = self.run.stages()
        self.wants_images = not (runner.iter or any(stage.finished for stage in self.stages))

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        classes = runner.train_dataloader.dataset.metainfo.get("classes") if self.run and self.wants_images else None
        if not (self.run and classes and isinstance(data_batch["inputs"], list)):
            return
        for pixels, sample in zip(data_batch["inputs"], data_batch["data_samples"], strict=True):
            if len(self.images) < _SHOWN and len(pixels) == 3 and "gt_instances" in sample:
                self.images.append(labelled_input(pixels, sample, classes))
        if self.images and (len(self.images) == _SHOWN or runner.iter + 1 == runner.max_iters):
            self.wants_images = False
            with replacing(self.run.batch_picture) as partial:
                Image.fromarray(contact_sheet(self.images)[..., ::-1]).save(partial, quality=92, comment=mark("batch"))

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if time.monotonic() - self.drawn_at > _REDRAW_SECONDS:
            self._draw_if_changed()

    def after_val(self, runner: Runner) -> None:
        if self.run and runner.iter == runner.max_iters:
            self._draw_if_changed()

    def after_train(self, runner: Runner) -> None:
        self._draw_if_changed()

    def _draw_if_changed(self) -> None:
        if not (self.run and self.stage.history_file.is_file()):
            return
        version = self.stage.history_file.stat().st_mtime_ns
        if version == self.drawn_version:
            return
        histories = {stage.path.name: history for stage in self.stages if (history := History.read(stage))}
        with replacing(self.run.curves) as partial:
            encode(curves_figure(histories), partial, "png", "curves")
        self.drawn_at, self.drawn_version = time.monotonic(), version
