"""From a data set's boxes to the sizes that a config needs. A box's size is the square root of its area."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .cells import TILE_SIDE
from .records import Labels

FPN_STRIDES = (4, 8, 16, 32, 64)
WHOLE_SIDE = 2560  # in pixels of the network's input: an image with more than its square is seen in tiles
_ENOUGH_PIXELS = 800  # an image side that is not worth shrinking
_SMALLEST_WANTED = 32  # shrinking keeps nine objects in ten at least this large
_WHOLE_IMAGE_LIMIT = 1333  # past this side, training uses crops


class Enlarging(NamedTuple):
    """How far a size of sr-fast enlarges images."""

    small_object: int  # the pixels to which the 10th percentile of object size is brought
    usual_scale: float  # the most by which it enlarges, unless the objects are tiny


FAST_INPUTS = {"n": Enlarging(10, 1.0), "s": Enlarging(18, 1.25), "m": Enlarging(18, 1.5)}
_TINY = 2 / 3  # of `small_object`: smaller objects are enlarged to this, past the usual scale
_MOST_SCALE = 3.0
# sr-fast shrinks images and their largest objects to these, if the small ones allow it.
_FAST_SIDE, _FAST_OBJECT = 640, 208
# Where all objects are large, it shrinks the median one to the first size, while nearly all stay above the second.
_FAST_MEDIAN, _FAST_LEAST = 72, 24


def _round(value: float) -> float:
    return float(f"{value:.2g}")


@dataclass(frozen=True)
class Sizing:
    """The objects as the network will see them, after `scale`."""

    scale: float
    boxes: np.ndarray  # (N, 4) as (x1, y1, x2, y2)
    long_sides: np.ndarray  # of the images
    per_image: np.ndarray  # how many objects each has
    largest_area: float  # of any image

    @classmethod
    def of(cls, labels: Labels) -> Sizing:
        """`labels` must have an object."""
        each = [[box.corners for box in record.visible() if not box.ignore] for record in labels.records]
        boxes = np.array([corners for image in each for corners in image], float)
        long_sides = np.array([max(record.width, record.height) for record in labels.records])
        small = np.percentile(np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1)), 10)
        scale = _round(min(1.0, max(_ENOUGH_PIXELS / np.median(long_sides), _SMALLEST_WANTED / small)))
        largest = max(record.width * record.height for record in labels.records) * scale**2
        return cls(scale, boxes * scale, long_sides * scale, np.array([len(image) for image in each]), largest)

    def scale_for(self, enlarging: Enlarging) -> float:
        """sr-fast's factor for the image files. Past 1 it is a multiple of a quarter."""
        files = self.at_scale(1.0)
        wanted = enlarging.small_object / np.percentile(files.sizes, 10)
        for_small = min(wanted, max(enlarging.usual_scale, _TINY * wanted), _MOST_SCALE)
        for_large = min(_FAST_SIDE / np.median(files.long_sides), _FAST_OBJECT / np.percentile(files.sides.max(1), 99))
        for_all = max(_FAST_MEDIAN / np.median(files.sizes), _FAST_LEAST / np.percentile(files.sizes, 1))
        scale = float(max(for_small, min(for_large, for_all, 1.0)))
        return round(scale * 4) / 4 if scale > 1 else _round(scale)

    def at_scale(self, scale: float) -> Sizing:
        """The same data, with the files resized by `scale` instead."""
        change = scale / self.scale
        return Sizing(
            scale, self.boxes * change, self.long_sides * change, self.per_image, self.largest_area * change**2
        )

    @property
    def sides(self) -> np.ndarray:
        return self.boxes[:, 2:] - self.boxes[:, :2]

    @property
    def sizes(self) -> np.ndarray:
        return np.sqrt(self.sides.prod(1))

    @property
    def crop(self) -> int | None:
        """The side of the training crops, if any image is too large to train on whole."""
        if self.long_sides.max() <= _WHOLE_IMAGE_LIMIT:
            return None
        return max(self.small_crop, 640)

    @property
    def tile(self) -> int | None:
        """The side of the validation tiles, in the files' pixels, if any image is too large to see whole."""
        return round(TILE_SIDE / self.scale) if self.largest_area > WHOLE_SIDE**2 else None

    @property
    def small_crop(self) -> int:
        """The side of a crop that holds nearly any object whole."""
        return int(np.clip(-(-np.percentile(self.sides.max(1), 99) // 32) * 32 + 32, 192, 1344))

    @property
    def ratios(self) -> list[float]:
        """Height over width: the median, and the two tails where they are far from it."""
        low, middle, high = np.percentile(self.sides[:, 1] / self.sides[:, 0], [15, 50, 85])
        return [
            _round(r)
            for r in ([low, middle, high] if high / low > 2 else [low, high] if high / low > 1.2 else [middle])
        ]

    def anchor_sizes(self) -> list[float]:
        """For one map: evenly spaced in the logarithm over nearly all objects, about 1.6× apart."""
        low, high = np.maximum(np.percentile(self.sizes, [10, 99]), 8)
        return [_round(size) for size in np.geomspace(low, high, min(int(np.log(high / low) / np.log(1.6) + 1.5), 8))]

    def pyramid_scales(self) -> list[float]:
        """In strides: the finest level fits the small objects, with a second scale if the coarsest is too small."""
        low, high = np.percentile(self.sizes, [10, 99])
        first = float(np.clip(low / FPN_STRIDES[0], 2, 8))
        last = high / FPN_STRIDES[-1]
        return [_round(first), *([_round(last)] if last > 1.4 * first else [])]

    def anchor_shapes(self, count: int = 6) -> list[tuple[int, int]]:
        """(w, h) for ShuffleDet: k-means on the logarithms, from evenly spaced quantiles of area."""
        points = np.log(self.sides[np.argsort(self.sizes)])
        centres = points[((np.arange(count) + 0.5) / count * len(points)).astype(int)]
        for _ in range(20):
            nearest = np.square(points[:, None] - centres).sum(2).argmin(1)
            centres = np.array([points[nearest == k].mean(0) if k in nearest else centres[k] for k in range(count)])
        return sorted(
            {(max(round(w), 4), max(round(h), 4)) for w, h in np.exp(centres).tolist()}, key=lambda s: s[0] * s[1]
        )

    @property
    def small_side(self) -> int:
        """The square root of t_main: the median object, within the paper's 32 (TT100K) and 96 (VOC, COCO)."""
        return int(np.clip(round(np.median(self.sizes) / 8) * 8, 32, 96))

    def best_overlaps(self, stride: float, sizes: Sequence[float]) -> np.ndarray:
        """Each object's best IoU with anchors of these sizes and `ratios`, centred on a grid of this stride."""
        centres = (self.boxes[:, :2] + self.boxes[:, 2:]) / 2
        nearest = np.round(centres / stride) * stride
        best = np.zeros(len(self.boxes))
        for shape in (size * np.array([ratio**-0.5, ratio**0.5]) for size in sizes for ratio in self.ratios):
            shared = np.minimum(self.boxes[:, 2:], nearest + shape / 2) - np.maximum(
                self.boxes[:, :2], nearest - shape / 2
            )
            area = shared.clip(0).prod(1)
            best = np.maximum(best, area / (self.sides.prod(1) + shape.prod() - area))
        return best
