"""Drawing labelled boxes on an image. Boxes are (x1, y1, x2, y2) in its pixels, and colours are BGR."""

import colorsys
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from ..datasets.windows import Windowed, size_of, thumbnail
from .found import Found
from .lettering import legible_names, plate

__all__ = ["class_colour", "draw_boxes", "draw_found", "legible_names"]

Colour = tuple[int, int, int]

_SMALL = 96**2  # no label covers an object under this area
_LEAST_SIDE = 4  # a box is drawn at least this large
_LABELLED = 3000  # boxes


def class_colour(label: int) -> Colour:
    blue, green, red = (round(255 * part) for part in colorsys.hsv_to_rgb((0.33 + label * 0.382) % 1, 0.7, 1))
    return blue, green, red


@lru_cache(8)
def _names(classes: tuple[str, ...]) -> list[str]:
    return legible_names(classes, any_font=True)


class _Canvas:
    """A picture that knows which of its pixels a label may not cover."""

    def __init__(self, picture: np.ndarray, corners: list[list[int]]) -> None:
        self.picture = picture
        self.taken = np.zeros(picture.shape[:2], bool)
        for x1, y1, x2, y2 in corners:
            if (x2 - x1) * (y2 - y1) < _SMALL:
                self.taken[max(y1, 0) : y2, max(x1, 0) : x2] = True

    def put(self, pixels: np.ndarray, left: int, top: int) -> bool:
        """Paste `pixels` if they fit there whole and cover nothing."""
        place = slice(top, top + pixels.shape[0]), slice(left, left + pixels.shape[1])
        if min(left, top) < 0 or self.taken[place].shape != pixels.shape[:2] or self.taken[place].any():
            return False
        self.picture[place] = pixels
        self.taken[place] = True
        return True

    def put_beside(self, pixels: np.ndarray, box: list[int]) -> bool:
        """Above the box, or else below it, to its right, to its left or inside it."""
        (x1, y1, x2, y2), (height, width) = box, pixels.shape[:2]
        left = max(min(x1 - 1, self.picture.shape[1] - width), 0)
        places = (left, y1 - height), (left, y2), (x2, y1), (x1 - width, y1), (left, max(y1, 0))
        return any(self.put(pixels, *place) for place in places)

    def put_key(self, entries: Sequence[np.ndarray]) -> None:
        """As a column, at the border where it covers least. It takes half the height at most."""
        entries = entries[: max(self.picture.shape[0] // 2 // len(entries[0]), 1)]
        height, width = sum(map(len, entries)), max(entry.shape[1] for entry in entries)
        right, bottom = max(self.picture.shape[1] - width, 0), max(self.picture.shape[0] - height, 0)
        places = [(x, y) for y in (0, bottom) for x in np.linspace(0, right, 9).astype(int)]
        places += [(x, y) for x in (0, right) for y in np.linspace(0, bottom, 9).astype(int)]
        left, top = min(places, key=lambda at: self.taken[at[1] : at[1] + height, at[0] : at[0] + width].sum())
        for entry in entries:
            place = slice(top, top + len(entry)), slice(left, left + entry.shape[1])
            rows, columns = self.taken[place].shape
            self.picture[place], self.taken[place] = entry[:rows, :columns], True
            top += len(entry)


def _layout(
    picture: np.ndarray, corners: list[list[int]], plates: Sequence[Sequence[np.ndarray]], key: Sequence[np.ndarray]
) -> tuple[np.ndarray, bool]:
    """Gives each box the first of its plates that there is room for. Also says whether all got their first."""
    canvas = _Canvas(picture.copy(), corners)
    if key:
        canvas.put_key(key)
    placed = [any(canvas.put_beside(one, box) for one in own) for box, own in zip(corners, plates, strict=False)]
    return canvas.picture, all(placed)


def draw_boxes(
    image: Windowed,
    boxes: np.ndarray | Sequence[Sequence[float]],
    labels: np.ndarray | Sequence[int],
    classes: Sequence[str],
    *,
    scores: np.ndarray | Sequence[float] | None = None,
    colours: Sequence[Colour] | None = None,
    max_side: int | None = None,
) -> np.ndarray:
    """A BGR copy with each box drawn and labelled. Earlier boxes get their labels first.

    No label hides a small object or another label. In a crowd that leaves no room for names, boxes get their
    classes' numbers where those fit, and a key gives each number's name and colour.

    Args:
        labels: places in `classes`.
        colours: one for each box. By default, its class's.
        max_side: a larger image is shrunk to this first, so that the text keeps its size.
    """
    picture = np.array(thumbnail(image, max_side or max(size_of(image))), order="C")
    scaled = np.reshape(boxes, (-1, 4)) * np.tile(np.divide(size_of(picture), size_of(image)), 2)
    padding = (_LEAST_SIDE - (scaled[:, 2:] - scaled[:, :2])).clip(0) / 2
    scaled = (scaled + np.hstack([-padding, padding])).clip(-1, np.tile(size_of(picture), 2) + 1)
    corners, numbers = scaled.round().astype(int).tolist(), [int(label) for label in labels]
    size = int(np.clip(min(size_of(picture)) / 50, 11, 16))
    own_colours = colours or [class_colour(label) for label in numbers]
    for (x1, y1, x2, y2), colour in zip(corners[::-1], own_colours[::-1], strict=True):
        cv2.rectangle(picture, (x1 - 1, y1 - 1), (x2, y2), colour, 2 if size > 12 else 1)

    names = _names(tuple(classes))
    endings = [""] * len(numbers) if scores is None else [f" {score:.2f}" for score in scores]
    shown = list(zip(numbers, endings, own_colours, strict=True))[:_LABELLED]
    full = [[plate(names[label] + ending, size, colour)] for label, ending, colour in shown]
    labelled, has_room = _layout(picture, corners, full, key=())
    if has_room and len(numbers) <= _LABELLED:
        return labelled

    short = [
        [plate(f"{label + 1}:{ending}", size, colour)] * bool(ending) + [plate(str(label + 1), size, colour)]
        for label, ending, colour in shown
    ]
    common_first = np.argsort(-np.bincount(numbers), kind="stable")[: len(set(numbers))].tolist()
    key = [
        plate(
            f"{label + 1}: {names[label].removeprefix(f'{label + 1} ')}",
            size,
            class_colour(label) if colours is None else (255, 255, 255),
        )
        for label in common_first
    ]
    return _layout(picture, corners, short, key)[0]


def draw_found(image: Windowed, found: Found, classes: Sequence[str], *, max_side: int | None = None) -> np.ndarray:
    return draw_boxes(image, found.boxes, found.labels, classes, scores=found.scores, max_side=max_side)
