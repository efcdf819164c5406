"""Training images of one size, each made of four crops at their own zoom and tone.

Boxes and windows are (x1, y1, x2, y2) in pixels, and a pair of numbers is (x, y).
"""

import copy
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS
from mmdet.structures.bbox import HorizontalBoxes

from ..errors import InputError
from .dataset import DetectionDataset

_GREY = 114
_LUMA = np.array([0.114, 0.587, 0.299])  # of B, G and R
_ROOM = 2.0  # a crop's side over its object's. With less, the network learns to find large objects by the seams
_LEAST_CROP = 24
_PLAIN_ZOOM = 0.9, 1.1
_LEAST_SEEN = 0.1  # of an object with less than this share in the crop, not even an ignored region is left


class Labelled(NamedTuple):
    boxes: np.ndarray  # (N, 4)
    labels: np.ndarray  # (N,)
    ignored: np.ndarray  # (N,) bool


class View(NamedTuple):
    """One image of the data set, and how it will be shown."""

    item: int  # its index in the data set
    objects: Labelled  # with zoomed boxes
    size: np.ndarray  # of the zoomed image
    zoom: np.ndarray
    focus: np.ndarray | None  # the zoomed box that the crop must hold

    @property
    def needed(self) -> np.ndarray:
        return np.zeros(2) if self.focus is None else (self.focus[2:] - self.focus[:2]) * _ROOM


def class_weights(labels: list[list[int]], classes: int) -> np.ndarray:
    """A class that is n times rarer than the commonest weighs √n."""
    counts = np.bincount(np.array([label for image in labels for label in image], int), minlength=classes).clip(1)
    return np.sqrt(counts.max() / counts)


def warp(image: np.ndarray, zoom: np.ndarray, corner: np.ndarray, size: np.ndarray) -> np.ndarray:
    """The window of `size` at `corner` of the zoomed image, resampled bilinearly as `Resize` does in testing."""
    shift = (zoom - 1) / 2 - corner  # OpenCV counts from pixels' centres
    matrix = np.column_stack([np.diag(zoom), shift])
    return cv2.warpAffine(image, matrix, size.tolist(), flags=cv2.INTER_LINEAR, borderValue=(_GREY,) * 3)


def shift_tone(image: np.ndarray, strength: float) -> np.ndarray:
    """With a random saturation, contrast, brightness and colour cast. A grey image stays grey."""
    saturation, contrast, brightness = strength * np.random.uniform(-1, 1, 3) * (0.2, 0.15, 10)
    is_coloured = np.ptp(image[::16, ::16], axis=2).max() > 4
    gains = np.exp(contrast + strength * np.random.uniform(-0.025, 0.025, 3) * is_coloured)
    mixing = ((1 + saturation) * np.eye(3) - saturation * _LUMA) * gains[:, None]
    return cv2.transform(image, np.column_stack([mixing, np.full(3, brightness)]))


@TRANSFORMS.register_module()
class CropMosaic(BaseTransform):
    """Fills a `size` × `size` image with crops of the given image and of three others of a `DetectionDataset`.

    The others have objects, and are drawn in favour of many objects and rare classes. It reads the labels itself, so
    it needs no `LoadAnnotations`. A large object gets a large crop, up to the whole image, and is shrunk to fit that.

    Args:
        scale_factor: that of the test pipeline's `Resize`.
        zoom: the range of a further factor, which is drawn evenly in the logarithm.
        stretch: the most by which the logarithm of each side changes on top of that, the two in opposite ways.
        tone: the strength of the changes in colour. 0 leaves the colours as they are.
        focus: the share of crops that are placed on an object. The others fall anywhere, and so show empty ground.
        keep: an object of which a crop has a smaller share becomes an ignored region.
    """

    draws_on_dataset = True

    def __init__(
        self,
        *,
        size: int,
        scale_factor: float = 1.0,
        zoom: tuple[float, float] = (0.55, 1.25),
        stretch: float = 0.1,
        tone: float = 1.0,
        focus: float = 0.8,
        keep: float = 0.6,
    ) -> None:
        if size < 4 * _LEAST_CROP or min(scale_factor, *zoom) <= 0:
            raise InputError(f"CropMosaic: size must be at least {4 * _LEAST_CROP}, and scale_factor and zoom above 0")
        self.size, self.scale_factor, self.zoom, self.stretch = size, scale_factor, zoom, stretch
        self.tone, self.focus, self.keep = tone, focus, keep
        self.weights: np.ndarray | None = None  # of the classes
        self.cumulative_odds = np.zeros(0)  # of the images

    def plain(self) -> Self:
        """A copy that shows objects nearly at their size in testing, and in their own shape and colours."""
        plain = copy.copy(self)
        plain.zoom, plain.stretch, plain.tone = tuple(np.clip(self.zoom, *_PLAIN_ZOOM).tolist()), 0.0, 0.0
        return plain

    def _weigh(self, dataset: DetectionDataset) -> None:
        labels = [dataset.get_cat_ids(index) for index in range(len(dataset))]
        self.weights = class_weights(labels, len(dataset.metainfo["classes"]))
        self.cumulative_odds = np.cumsum([self.weights[own].sum() ** 0.5 for own in labels])

    def _view(self, dataset: DetectionDataset, index: int) -> View:
        assert self.weights is not None
        info = dataset.get_data_info(index)
        boxes = np.array([one["bbox"] for one in info["instances"]], float).reshape(-1, 4)
        labels = np.array([one["bbox_label"] for one in info["instances"]], np.int64)
        ignored = np.array([one["ignore_flag"] for one in info["instances"]], bool)
        log_zoom = np.random.uniform(*np.log(self.zoom)) + np.random.uniform(-1, 1) * self.stretch * np.array([1, -1])
        zoom, focus = self.scale_factor * np.exp(log_zoom), None
        if not ignored.all() and np.random.rand() < self.focus:
            odds = self.weights[labels] * ~ignored
            box = boxes[np.random.choice(len(boxes), p=odds / odds.sum())]
            zoom /= max(((box[2:] - box[:2]) * zoom).max() / self.size, 1)
            focus = box * np.tile(zoom, 2)
        size = zoom * (info["width"], info["height"])
        return View(index, Labelled(boxes * np.tile(zoom, 2), labels, ignored), size, zoom, focus)

    def _windows(self, needed: np.ndarray) -> list[np.ndarray]:
        """Up to four that tile the mosaic, the largest first. One is at least `needed`, in a random corner."""
        split = np.maximum(np.random.uniform(0.35, 0.65, 2) * self.size, needed).astype(int)
        split[split > self.size - _LEAST_CROP] = self.size
        x, y = np.where(np.random.rand(2) < 0.5, split, self.size - split)
        windows = np.array([(0, 0, x, y), (x, 0, self.size, y), (0, y, x, self.size), (x, y, self.size, self.size)])
        areas = (windows[:, 2:] - windows[:, :2]).prod(1)
        return [windows[place] for place in np.argsort(-areas, kind="stable") if areas[place]]

    def _crop(self, image: np.ndarray, view: View, window: np.ndarray) -> tuple[np.ndarray, Labelled]:
        """The pixels for `window`, and their objects in the mosaic's frame."""
        size = window[2:] - window[:2]
        low, high = np.minimum(view.size - size, 0), np.maximum(view.size - size, 0)
        if view.focus is not None:
            low, high = np.sort([view.focus[2:] - size, view.focus[:2]], axis=0).clip(low, high)
        corner = np.random.uniform(low, high)
        pixels = warp(image, view.zoom, corner, size)
        boxes = view.objects.boxes + np.tile(window[:2] - corner, 2)
        clipped = boxes.clip(np.tile(window[:2], 2), np.tile(window[2:], 2))
        seen = (clipped[:, 2:] - clipped[:, :2]).prod(1) / (boxes[:, 2:] - boxes[:, :2]).prod(1)
        kept = np.where(view.objects.ignored, seen > 0, seen > _LEAST_SEEN)
        objects = Labelled(clipped[kept], view.objects.labels[kept], (view.objects.ignored | (seen < self.keep))[kept])
        return shift_tone(pixels, self.tone) if self.tone else pixels, objects

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(dataset := results.pop("dataset", None), DetectionDataset):
            raise InputError("CropMosaic draws on a DetectionDataset, and must be in the pipeline of one")
        if self.weights is None:
            self._weigh(dataset)
        others = np.searchsorted(self.cumulative_odds, np.random.rand(3) * self.cumulative_odds[-1])
        views = [self._view(dataset, index) for index in (results["sample_idx"], *others.tolist())]
        views.sort(key=lambda view: -view.needed.max())
        mosaic, parts = np.empty((self.size, self.size, 3), np.uint8), []
        for view, window in zip(views, self._windows(views[0].needed), strict=False):
            image = results["img"] if view.item == results["sample_idx"] else dataset.get_pixels(view.item)
            x1, y1, x2, y2 = window
            mosaic[y1:y2, x1:x2], objects = self._crop(image, view, window)
            parts.append(objects)
        boxes, labels, ignored = (np.concatenate(field) for field in zip(*parts, strict=True))
        results.update(
            img=mosaic,
            img_shape=mosaic.shape[:2],
            gt_bboxes=HorizontalBoxes(boxes.astype(np.float32)),
            gt_bboxes_labels=labels,
            gt_ignore_flags=ignored,
        )
        return results
