"""Images that are read a window at a time. A window is (x1, y1, x2, y2) in pixels, and a size is (width, height)."""

import math
from itertools import product
from typing import Protocol

import cv2
import numpy as np

from ..progress import progress

OVERLAP = 0.2  # the least share of a tile that its neighbour also sees
_READ_SIDE = 1024  # of the windows that a shrunk image is made from


class Windowed(Protocol):
    """An (H, W, 3) array, or something that gives such an array for `[y1:y2, x1:x2]`."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, window: tuple[slice, slice], /) -> np.ndarray: ...


def size_of(image: Windowed) -> tuple[int, int]:
    return image.shape[1], image.shape[0]


def corners_of(window: tuple[slice, slice], image: Windowed) -> tuple[int, int, int, int]:
    (y1, y2, _), (x1, x2, _) = window[0].indices(image.shape[0]), window[1].indices(image.shape[1])
    return x1, y1, x2, y2


def is_blank(pixels: np.ndarray) -> bool:
    """Whether all of it is one grey, as where a survey has no data."""
    return bool(pixels.min() == pixels.max())


def blocks_of(width: int, height: int, side: int) -> list[tuple[slice, slice]]:
    """Squares that cover the image without overlap, row by row."""
    corners = product(range(0, height, side), range(0, width, side))
    return [(slice(y, min(y + side, height)), slice(x, min(x + side, width))) for y, x in corners]


def tiles_of(width: int, height: int, tile: int) -> np.ndarray:
    """The fewest windows, of one size and evenly spread, that cover the image with enough overlap. Row by row."""

    def starts(side: int) -> np.ndarray:
        spare = max(side - tile, 0)
        return np.linspace(0, spare, math.ceil(spare / (tile * (1 - OVERLAP))) + 1).round().astype(int)

    size = min(tile, width), min(tile, height)
    return np.array([(x, y, x + size[0], y + size[1]) for y, x in product(starts(height), starts(width))])


class _Shrunk:
    """A smaller view of `source`, which holds no pixels. A window of it is right to half a pixel of the source."""

    def __init__(self, source: Windowed, size: tuple[int, int]) -> None:
        self.source, self.shape = source, (size[1], size[0], 3)
        self.factors = np.tile(np.divide(size_of(source), size), 2)

    def __getitem__(self, window: tuple[slice, slice]) -> np.ndarray:
        x1, y1, x2, y2 = corners_of(window, self)
        pixels = np.empty((y2 - y1, x2 - x1, 3), np.uint8)
        for rows, columns in progress(
            blocks_of(x2 - x1, y2 - y1, math.ceil(_READ_SIDE / self.factors.max())), "Reading"
        ):
            corners = x1 + columns.start, y1 + rows.start, x1 + columns.stop, y1 + rows.stop
            left, top, right, bottom = (self.factors * corners).round().astype(int).tolist()
            size = columns.stop - columns.start, rows.stop - rows.start
            block = self.source[top:bottom, left:right]
            if is_blank(block):
                pixels[rows, columns] = block[0, 0, 0]
            else:
                pixels[rows, columns] = cv2.resize(block, size, interpolation=cv2.INTER_AREA)
        return pixels


def shrink(image: Windowed, factor: float) -> Windowed:
    """`image` with its sides divided by `factor`. The result is an array unless that would take much memory."""
    width, height = (max(round(side / factor), 1) for side in size_of(image))
    if isinstance(image, np.ndarray):
        return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    view = _Shrunk(image, (width, height))
    return view[:, :] if width * height <= 4096**2 else view


def thumbnail(image: Windowed, side: int) -> np.ndarray:
    """The image with no side over `side`. An array that is small enough is returned as it is."""
    longest = max(size_of(image))
    return (image if longest <= side else shrink(image, longest / side))[:, :]
