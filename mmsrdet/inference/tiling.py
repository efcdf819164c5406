"""Detecting in a large image through tiles. Boxes and tiles are (x1, y1, x2, y2) in pixels.

Tiles overlap only a little, and an object that a seam cuts gets a small tile of its own. A large object is also looked
for in the image at a quarter of the size, and so on until one tile holds it all. Failing both, its truncated boxes are
joined.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice, product
from typing import NamedTuple

import numpy as np

from ..datasets.windows import OVERLAP, Windowed, is_blank, shrink, size_of, tiles_of
from ..errors import InputError
from ..progress import progress
from .found import Found, Model
from .merging import join_truncated, merge
from .prefetch import prefetch
from .ranks import ALONE, Ranks

MIN_TILE = 64
_SHRINK = 4
_LEAST_SCORE = 0.1  # of a truncated box that is worth a tile of its own
_FAINTEST_SIGN = 0.05  # the score, in a tile at half its size, that earns it a look at its full size
# In the network's pixels:
_STEP = 32  # the least overlap, the ground that is kept around an object, and what detectors pad their input to
_EDGE = 8  # a box this near to a seam may be truncated

Size = tuple[int, int]


class _Piece(NamedTuple):
    number: int  # its tile's place
    pixels: np.ndarray


class _Seen(NamedTuple):
    """A tile, and its detections in the image's pixels."""

    tile: np.ndarray
    found: Found


class _Level(NamedTuple):
    """The detections at one scale: those that some tile saw whole, and those joined from several tiles."""

    whole: Found
    joined: Found


def check_tile(tile: int) -> None:
    if tile < MIN_TILE:
        raise InputError(f"a tile of {tile} px is too small; the least is {MIN_TILE}")


def least_tiles(size: Size, tile: int, step: float) -> np.ndarray:
    """The fewest tiles of at most `tile` px that overlap by `step`, as small as whole steps allow. Row by row."""

    def spans(length: int) -> list[tuple[int, int]]:
        count = max(math.ceil((length - step) / (tile - step)), 1)
        steps = math.ceil(((length - step) / count + step) / step)
        side = min(int(steps * step), tile, length)
        return [(start, start + side) for start in np.linspace(0, length - side, count).round().astype(int)]

    return np.array([(x1, y1, x2, y2) for (y1, y2), (x1, x2) in product(spans(size[1]), spans(size[0]))])


def _clearance(boxes: np.ndarray, tiles: np.ndarray, size: Size) -> np.ndarray:
    """How far each box is inside its tile's seams; negative if it crosses one. The image's border is no seam."""
    inside = (boxes - tiles) * [1, 1, -1, -1]
    return np.where(tiles == (0, 0, *size), np.inf, inside).min(-1)


def _tiles_around(boxes: np.ndarray, size: Size, tile: int, step: float) -> np.ndarray:
    """Tiles that between them hold each box with ground around it, unless that takes more than `tile` px.

    They have few shapes and are sorted by shape, so that they can share batches.
    """
    tiles, count = np.zeros((len(boxes), 4), int), 0
    for box in boxes:
        sides = np.ceil((box[2:] - box[:2]) / (2 * step) + 1) * (2 * step)
        sides = np.minimum(sides.astype(int), size)
        if sides.max() > tile or (_clearance(box, tiles[:count], size) > step / 2).any():
            continue
        corner = ((box[:2] + box[2:] - sides) / 2).round().clip(0, size - sides)
        tiles[count] = *corner, *(corner + sides)
        count += 1
    return tiles[np.lexsort((tiles[:count, 2:] - tiles[:count, :2]).T)]


def _sorted_out(seen: Sequence[_Seen], size: Size, edge: float) -> _Level:
    tiles = np.reshape([one.tile for one in seen], (-1, 4))
    whole, truncated, their_tiles = [], [], []
    for tile, found in seen:
        is_whole = _clearance(found.boxes, tile, size) > edge
        whole.append(found[is_whole])
        at_seam = found[~is_whole]
        neighbours = tiles[((tiles[:, :2] < tile[2:]) & (tiles[:, 2:] > tile[:2])).all(1)]
        whole_elsewhere = _clearance(at_seam.boxes[:, None], neighbours, size).max(1) > 1.5 * edge
        truncated.append(at_seam[~whole_elsewhere])
        their_tiles += [tile] * len(truncated[-1])
    return _Level(Found.joined(whole), join_truncated(Found.joined(truncated), np.reshape(their_tiles, (-1, 4))))


def _enlarged(found: Found, factors: np.ndarray, least_side: float) -> Found:
    boxes = found.boxes * factors
    return Found(boxes, found.scores, found.labels)[(boxes[:, 2:] - boxes[:, :2]).max(1) >= least_side]


@dataclass(frozen=True)
class Tiler:
    """Gives `model` up to `batch` tiles at a time, of at most `tile` px. A tile that is all of one grey is skipped.

    With `sparse`, so is a tile in which the model finds nothing at half the size, which takes a quarter of the time.
    Every one of the `ranks` must be given the same image, and each gets the whole result.
    """

    model: Model
    tile: int
    batch: int = 1
    sparse: bool = False
    ranks: Ranks = ALONE

    def __call__(self, image: Windowed) -> Found:
        whole, joined = [], []
        view, least_side = image, 0.0
        while True:
            factors = np.tile(np.divide(size_of(image), size_of(view)), 2).astype(np.float32)
            level = self._detect_level(view)
            whole.append(_enlarged(level.whole, factors, least_side))
            joined.append(_enlarged(level.joined, factors, least_side))
            if max(size_of(view)) <= self.tile:
                return merge(Found.joined(whole), Found.joined(joined))
            least_side = OVERLAP * self.tile * float(factors.max())  # any smaller object was whole in a tile
            view = shrink(view, min(_SHRINK, max(size_of(view)) / self.tile))

    def _detect_level(self, image: Windowed) -> _Level:
        size, scale = size_of(image), self.model.scale
        if not scale or _STEP / scale > OVERLAP * self.tile:
            # The model would enlarge a smaller tile to its one size, or the tiles are tiny already.
            return _sorted_out(self._see(image, tiles_of(*size, self.tile)), size, OVERLAP * self.tile / 7)
        step, edge = _STEP / scale, _EDGE / scale
        tiles = least_tiles(size, self.tile, step)
        seen = self._see(image, tiles, scouting=self.sparse and len(tiles) > 1)
        cut = _sorted_out(seen, size, edge).joined.above(_LEAST_SCORE).ranked()
        seen += self._see(image, _tiles_around(cut.boxes, size, self.tile, step))
        return _sorted_out(seen, size, edge)

    def _see(self, image: Windowed, tiles: np.ndarray, *, scouting: bool = False) -> list[_Seen]:
        topic = f"{len(tiles)} tiles of an image of {size_of(image)} px"
        with self.ranks.agreeing(topic):
            own = dict(self._each_tile(image, tiles, scouting))
        shares = self.ranks.gather(own, topic)
        found = {number: one for share in shares for number, one in share.items()}
        return [_Seen(tiles[number], found[number]) for number in sorted(found)]

    def _each_tile(self, image: Windowed, tiles: np.ndarray, scouting: bool) -> Iterator[tuple[int, Found]]:
        """The place and detections of each of this rank's tiles that is not skipped, one batch at a time."""
        numbers = list(self.ranks.share(range(len(tiles))))

        def read(number: int) -> _Piece:
            x1, y1, x2, y2 = tiles[number]
            return _Piece(number, image[y1:y2, x1:x2])

        pieces = (future.result() for future in progress(prefetch(read, numbers), "Tiles", len(numbers)))
        with_data = (piece for piece in pieces if not is_blank(piece.pixels))
        if scouting:
            scouted = self._detect(with_data, lambda pixels: shrink(pixels, 2)[:, :])
            with_data = (piece for piece, found in scouted if len(found.above(_FAINTEST_SIGN)))
        for (number, _), found in self._detect(with_data, lambda pixels: pixels):
            corner = tiles[number, [0, 1, 0, 1]].astype(np.float32)
            yield number, Found(found.boxes + corner, found.scores, found.labels)

    def _detect(
        self, pieces: Iterable[_Piece], view: Callable[[np.ndarray], np.ndarray]
    ) -> Iterator[tuple[_Piece, Found]]:
        for _, alike in groupby(pieces, lambda piece: piece.pixels.shape):
            while batch := list(islice(alike, self.batch)):
                yield from zip(batch, self.model([view(piece.pixels) for piece in batch]), strict=True)
