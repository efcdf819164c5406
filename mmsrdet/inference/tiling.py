"""Detecting in a large image through overlapping tiles. Boxes and tiles are (x1, y1, x2, y2) in pixels.

An object smaller than the overlap is whole in some tile. A larger one is looked for again in the image at a quarter
of the size, and so on until one tile holds it all; failing that, its pieces are joined.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import product

import cv2
import numpy as np

from ..errors import InputError
from ..evaluation.boxes import overlaps
from .found import Found

Detect = Callable[[Sequence[np.ndarray]], list[Found]]

MIN_TILE = 64
_OVERLAP = 0.2  # the least share of a tile that its neighbour also sees
_SHRINK = 4
_EDGE = 0.025  # a box this near to a seam, as a share of the tile, may be cut


def check_tile(tile: int) -> None:
    if tile < MIN_TILE:
        raise InputError(f"a tile of {tile} px is too small; the least is {MIN_TILE}")


def tiles_of(width: int, height: int, tile: int) -> np.ndarray:
    """The fewest tiles, of one size and evenly spread, that cover the image with enough overlap."""

    def starts(side: int) -> np.ndarray:
        spare = max(side - tile, 0)
        return np.linspace(0, spare, math.ceil(spare / (tile * (1 - _OVERLAP))) + 1).round().astype(int)

    size = min(tile, width), min(tile, height)
    return np.array([(x, y, x + size[0], y + size[1]) for y, x in product(starts(height), starts(width))])


def _clearance(boxes: np.ndarray, tiles: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """How far each box is inside its tile's seams; negative if it crosses one. The image's border is no seam."""
    inside = (boxes - tiles) * [1, 1, -1, -1]
    return np.where(tiles == (0, 0, *size), np.inf, inside).min(-1)


def _near_pairs(boxes: np.ndarray, labels: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of places (rows, columns) that between them hold every overlapping pair of one class."""
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        own = own[boxes[own, 0].argsort(stable=True)]
        for rows in np.array_split(own, math.ceil(len(own) / 128)):
            yield rows, own[(boxes[own, 0] < boxes[rows, 2].max()) & (boxes[own, 2] > boxes[rows[0], 0])]


def _pairs(found: Found, test: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
    """(P, 2) places of overlapping boxes of one class for which `test(rows, columns)` holds."""
    pairs = [np.zeros((0, 2), int)]
    for rows, columns in _near_pairs(found.boxes, found.labels):
        row, column = test(rows, columns).nonzero()
        pairs.append(np.column_stack([rows[row], columns[column]]))
    return np.concatenate(pairs)


def _join_pieces(pieces: Found, tiles: np.ndarray) -> Found:
    """Pieces that agree on the ground that their tiles share become one box, with the best piece's score."""

    def agree(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        first = pieces.boxes[rows, None].clip(tiles[columns][:, [0, 1, 0, 1]], tiles[columns][:, [2, 3, 2, 3]])
        second = pieces.boxes[columns].clip(tiles[rows, None][..., [0, 1, 0, 1]], tiles[rows, None][..., [2, 3, 2, 3]])
        shared = (np.minimum(first, second)[..., 2:] - np.maximum(first, second)[..., :2]).clip(0).prod(-1)
        areas = sum((one[..., 2:] - one[..., :2]).prod(-1) for one in (first, second))
        # A faint piece would only spoil a good box.
        ratio = pieces.scores[rows, None] / pieces.scores[columns]
        return (shared > 0.5 * (areas - shared)) & (ratio > 1 / 3) & (ratio < 3)

    group, (first, second) = np.arange(len(pieces)), _pairs(pieces, agree).T
    while (group[first] != group[second]).any():
        np.minimum.at(group, first, group[second])
    boxes, scores = pieces.boxes.copy(), pieces.scores.copy()
    np.minimum.at(boxes[:, :2], group, pieces.boxes[:, :2])
    np.maximum.at(boxes[:, 2:], group, pieces.boxes[:, 2:])
    np.maximum.at(scores, group, pieces.scores)
    return Found(boxes, scores, pieces.labels)[np.unique(group)]


def _one_scale(detect: Detect, image: np.ndarray, tile: int) -> tuple[Found, Found]:
    """The boxes that some tile saw whole, and the joined pieces of those that none could."""
    size = image.shape[1], image.shape[0]
    tiles = tiles_of(*size, tile)
    whole, pieces, their_tiles = [], [], []
    for own, found in zip(tiles, detect([image[y1:y2, x1:x2] for x1, y1, x2, y2 in tiles]), strict=True):
        found = Found(found.boxes + own[[0, 1, 0, 1]].astype(np.float32), found.scores, found.labels)
        clear = _clearance(found.boxes, own, size) > _EDGE * tile
        whole.append(found[clear])
        cut = found[~clear]
        pieces.append(cut[_clearance(cut.boxes[:, None], tiles, size).max(1) <= 2 * _EDGE * tile])
        their_tiles += [own] * len(pieces[-1])
    return Found.joined(whole), _join_pieces(Found.joined(pieces), np.reshape(their_tiles, (-1, 4)))


def _merge(found: Found, pieced: np.ndarray) -> Found:
    """NMS, after dropping each pieced box that lies within a whole one of a like score."""

    def covered(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        within = overlaps(found.boxes[rows], found.boxes[columns], over_first=True) > 0.7
        return within & pieced[rows, None] & ~pieced[columns] & (2 * found.scores[columns] > found.scores[rows, None])

    found = found[np.setdiff1d(np.arange(len(found)), _pairs(found, covered)[:, 0])]
    found = found[np.argsort(-found.scores, stable=True)]
    pairs = _pairs(found, lambda r, c: (overlaps(found.boxes[r], found.boxes[c]) > 0.5) & (r[:, None] < c))
    kept = np.ones(len(found), bool)
    for better, worse in pairs[pairs[:, 0].argsort(stable=True)].tolist():
        kept[worse] &= not kept[better]
    return found[kept]


def detect_in_tiles(detect: Detect, image: np.ndarray, tile: int) -> Found:
    """An image that fits in one tile is detected as it is."""
    if max(image.shape[:2]) <= tile:
        return detect([image])[0]
    parts: list[Found] = []
    view, least = image, 0.0
    while True:
        back = np.tile(np.divide(image.shape[1::-1], view.shape[1::-1]), 2).astype(np.float32)
        for part in _one_scale(detect, view, tile):
            boxes = part.boxes * back
            parts.append(Found(boxes, part.scores, part.labels)[(boxes[:, 2:] - boxes[:, :2]).max(1) >= least])
        if max(view.shape[:2]) <= tile:
            return _merge(Found.joined(parts), np.repeat(np.arange(len(parts)) % 2 == 1, list(map(len, parts))))
        least = _OVERLAP * tile * back.max()  # any smaller object was whole in a tile
        shrink = min(_SHRINK, max(view.shape[:2]) / tile)
        size = [max(round(side / shrink), 1) for side in view.shape[1::-1]]
        view = cv2.resize(view, size, interpolation=cv2.INTER_AREA)
