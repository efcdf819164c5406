"""Detecting in a large image through overlapping tiles. Boxes and tiles are (x1, y1, x2, y2) in pixels.

An object smaller than the overlap is whole in some tile. A larger one is looked for again in the image at a quarter
of the size, and so on until one tile holds it all; failing that, its truncated boxes are joined.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..datasets.windows import OVERLAP, Windowed, is_blank, shrink, size_of, tiles_of
from ..errors import InputError
from ..progress import progress
from .found import Found
from .merging import join_truncated, merge
from .prefetch import prefetch

Detect = Callable[[Sequence[np.ndarray]], list[Found]]

MIN_TILE = 64
_SHRINK = 4
_EDGE = 0.025  # a box this near to a seam, as a share of the tile, may be truncated


class _Level(NamedTuple):
    """The detections at one scale: those that some tile saw whole, and those joined from several tiles."""

    whole: Found
    joined: Found


def check_tile(tile: int) -> None:
    if tile < MIN_TILE:
        raise InputError(f"a tile of {tile} px is too small; the least is {MIN_TILE}")


def _clearance(boxes: np.ndarray, tiles: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """How far each box is inside its tile's seams; negative if it crosses one. The image's border is no seam."""
    inside = (boxes - tiles) * [1, 1, -1, -1]
    return np.where(tiles == (0, 0, *size), np.inf, inside).min(-1)


def _each_tile(detect: Detect, image: Windowed, tiles: np.ndarray, batch: int) -> Iterator[tuple[np.ndarray, Found]]:
    """Each tile that is not blank, and its detections in the image's pixels. One batch is in memory at a time."""
    read = prefetch(lambda tile: (tile, image[tile[1] : tile[3], tile[0] : tile[2]]), tiles)
    results = (future.result() for future in progress(read, "Tiles", len(tiles)))
    with_data = ((tile, pixels) for tile, pixels in results if not is_blank(pixels))
    while group := list(islice(with_data, batch)):
        for (tile, _), found in zip(group, detect([pixels for _, pixels in group]), strict=True):
            yield tile, Found(found.boxes + tile[[0, 1, 0, 1]].astype(np.float32), found.scores, found.labels)


def _detect_level(detect: Detect, image: Windowed, side: int, batch: int) -> _Level:
    size = size_of(image)
    tiles = tiles_of(*size, side)
    whole, truncated, their_tiles = [], [], []
    for tile, found in _each_tile(detect, image, tiles, batch):
        is_whole = _clearance(found.boxes, tile, size) > _EDGE * side
        whole.append(found[is_whole])
        at_seam = found[~is_whole]
        neighbours = tiles[(np.abs(tiles[:, :2] - tile[:2]) < side).all(1)]
        whole_elsewhere = _clearance(at_seam.boxes[:, None], neighbours, size).max(1) > 2 * _EDGE * side
        truncated.append(at_seam[~whole_elsewhere])
        their_tiles += [tile] * len(truncated[-1])
    return _Level(Found.joined(whole), join_truncated(Found.joined(truncated), np.reshape(their_tiles, (-1, 4))))


def _enlarged(found: Found, factors: np.ndarray, least_side: float) -> Found:
    boxes = found.boxes * factors
    return Found(boxes, found.scores, found.labels)[(boxes[:, 2:] - boxes[:, :2]).max(1) >= least_side]


def detect_in_tiles(detect: Detect, image: Windowed, tile: int, *, batch: int = 1) -> Found:
    """`detect` is given up to `batch` tiles at a time. A tile that is all of one grey is skipped."""
    whole, joined = [], []
    view, least_side = image, 0.0
    while True:
        factors = np.tile(np.divide(size_of(image), size_of(view)), 2).astype(np.float32)
        level = _detect_level(detect, view, tile, batch)
        whole.append(_enlarged(level.whole, factors, least_side))
        joined.append(_enlarged(level.joined, factors, least_side))
        if max(size_of(view)) <= tile:
            return merge(Found.joined(whole), Found.joined(joined))
        least_side = OVERLAP * tile * factors.max()  # any smaller object was whole in a tile
        view = shrink(view, min(_SHRINK, max(size_of(view)) / tile))
