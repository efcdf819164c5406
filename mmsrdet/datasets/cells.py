"""Serving a large image to training as many overlapping cells, so that an epoch covers its area."""

import functools
import os
from typing import NamedTuple

import numpy as np

from ..progress import progress
from .images import is_windowed, open_record
from .records import Labels, Record
from .windows import is_blank, tiles_of

SURVEY_SIDE = 5000  # an image of this side squared, or more, is never shown to a network whole
TILE_SIDE = 768  # in the network's pixels, of the cells and tiles that it is then seen in
_UNCUT = 1.5  # an image up to this many cells long stays whole
_KEEP = 0.6  # an object of which a cell has less becomes an ignored region


class Cell(NamedTuple):
    """`window` is in the image's pixels, and `boxes` (N, 4) in the cell's. `places` index `record.visible()`."""

    window: tuple[int, int, int, int]
    boxes: np.ndarray
    places: np.ndarray
    cut: np.ndarray


def is_survey(record: Record) -> bool:
    return record.width * record.height >= SURVEY_SIDE**2


def is_cut(record: Record, side: int) -> bool:
    return max(record.width, record.height) > _UNCUT * side


def _holds(windows: np.ndarray, box: np.ndarray) -> bool:
    return bool(((windows[:, :2] <= box[:2]) & (windows[:, 2:] >= box[2:])).all(1).any())


def _windows(record: Record, objects: np.ndarray, side: int) -> np.ndarray:
    """A grid, and a cell around each object that fits in one but lies across the grid's overlaps."""
    windows = tiles_of(record.width, record.height, side)
    size = windows[0, 2:]
    starts = np.unique(windows[:, 0]), np.unique(windows[:, 1])
    nearest = np.column_stack([starts[k][np.searchsorted(starts[k], objects[:, k], "right") - 1] for k in (0, 1)])
    crossing = (objects[:, 2:] > nearest + size).any(1) & (objects[:, 2:] - objects[:, :2] < size).all(1)
    extra = np.zeros((0, 4), int)
    for box in objects[crossing]:
        if not _holds(extra, box):
            corner = ((box[:2] + box[2:] - size) / 2).round().clip(0, (record.width, record.height) - size).astype(int)
            extra = np.vstack([extra, [*corner, *(corner + size)]])
    return np.vstack([windows, extra])


def cell_at(window: np.ndarray, boxes: np.ndarray) -> Cell:
    """The part of (N, 4) `boxes` that a window (x1, y1, x2, y2) has."""
    x1, y1, x2, y2 = window.tolist()
    places = np.flatnonzero((boxes[:, 0] < x2) & (boxes[:, 2] > x1) & (boxes[:, 1] < y2) & (boxes[:, 3] > y1))
    own = boxes[places]
    clipped = own.clip((x1, y1, x1, y1), (x2, y2, x2, y2)) - (x1, y1, x1, y1)
    before, after = ((one[:, 2:] - one[:, :2]).prod(1) for one in (own, clipped))
    return Cell((x1, y1, x2, y2), clipped, places, after < _KEEP * before)


@functools.lru_cache(4096)
def _blank_windows(path: str, changed: int, bands: tuple[int, int, int] | None, side: int) -> frozenset[tuple]:
    """Takes a pass over the file, which the stages of a run share."""
    image = open_record(Record(0, path, bands=bands))
    windows = progress(tiles_of(image.shape[1], image.shape[0], side).tolist(), "Looking for areas with no data")
    return frozenset((x1, y1, x2, y2) for x1, y1, x2, y2 in windows if is_blank(image[y1:y2, x1:x2]))


def cells_of(record: Record, side: int) -> list[Cell]:
    """Cells of `side` px that cover the image, but for those parts of a large TIFF file that have no data."""
    visible = record.visible()
    boxes = np.array([box.corners for box in visible], float).reshape(-1, 4)
    objects = boxes[np.array([not box.ignore for box in visible], bool)]
    cells = [cell_at(window, boxes) for window in _windows(record, objects, side)]
    if not is_windowed(record.path):
        return cells
    blank = _blank_windows(record.path, os.stat(record.path).st_mtime_ns, record.bands, side)
    return [cell for cell in cells if len(cell.places) or cell.window not in blank]


def count_samples(labels: Labels, side: int | None) -> int:
    """The length of a training `DetectionDataset` with `cell=side`."""
    return sum(len(cells_of(record, side)) if side and is_cut(record, side) else 1 for record in labels.records)
