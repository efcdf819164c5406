"""Drawing labelled boxes on an image. Boxes are (x1, y1, x2, y2) in its pixels, and colours are BGR."""

import colorsys
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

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


class _Layout:
    """Places for labels and the key, which cover no small object and no other label."""

    def __init__(self, size: tuple[int, int], corners: list[list[int]]) -> None:
        self.width, self.height = size
        self.placed: list[tuple[np.ndarray, int, int]] = []
        self.taken = np.zeros((self.height, self.width), bool)
        for x1, y1, x2, y2 in corners:
            if (x2 - x1) * (y2 - y1) < _SMALL:
                self.taken[max(y1, 0) : y2, max(x1, 0) : x2] = True

    def _area(self, left: int, top: int, shape: tuple[int, ...]) -> np.ndarray:
        return self.taken[top : top + shape[0], left : left + shape[1]]

    def _place(self, pixels: np.ndarray, left: int, top: int) -> None:
        area = self._area(left, top, pixels.shape)
        area[:] = True
        self.placed.append((pixels[: area.shape[0], : area.shape[1]], left, top))

    def add_label(self, pixels: np.ndarray, box: list[int]) -> bool:
        """Above the box, or else below it, to its right, to its left or inside it. Says whether there was room."""
        (x1, y1, x2, y2), (height, width) = box, pixels.shape[:2]
        flush = max(min(x1 - 1, self.width - width), 0)
        for left, top in (flush, y1 - height), (flush, y2), (x2, y1), (x1 - width, y1), (flush, max(y1, 0)):
            is_inside = 0 <= left <= self.width - width and 0 <= top <= self.height - height
            if is_inside and not self._area(left, top, pixels.shape).any():
                self._place(pixels, left, top)
                return True
        return False

    def add_key(self, entries: Sequence[np.ndarray]) -> None:
        """As a column, at the border where it covers least. It takes half the height at most."""
        entries = entries[: max(self.height // 2 // len(entries[0]), 1)]
        shape = sum(map(len, entries)), max(entry.shape[1] for entry in entries)
        right, bottom = max(self.width - shape[1], 0), max(self.height - shape[0], 0)
        places = [(x, y) for y in (0, bottom) for x in np.linspace(0, right, 9).astype(int)]
        places += [(x, y) for x in (0, right) for y in np.linspace(0, bottom, 9).astype(int)]
        left, top = min(places, key=lambda place: self._area(place[0], place[1], shape).sum())
        for row, entry in enumerate(entries):
            self._place(entry, left, top + row * len(entry))

    def paste(self, picture: np.ndarray) -> None:
        for pixels, left, top in self.placed:
            picture[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels


class _Mark(NamedTuple):
    corners: list[int]
    label: int
    score: str  # empty, or with a space before it
    colour: Colour


def _with_names(size: tuple[int, int], marks: Sequence[_Mark], names: Sequence[str], font: int) -> _Layout | None:
    """None unless every name has room."""
    layout = _Layout(size, [mark.corners for mark in marks])
    placed = (layout.add_label(plate(names[m.label] + m.score, font, m.colour), m.corners) for m in marks)
    return layout if all(placed) else None


def _with_numbers(size: tuple[int, int], marks: Sequence[_Mark], names: Sequence[str], font: int) -> _Layout:
    layout, key = _Layout(size, [mark.corners for mark in marks]), []
    for label, _ in Counter(mark.label for mark in marks).most_common():
        colours = {mark.colour for mark in marks if mark.label == label}
        name = names[label].removeprefix(f"{label + 1} ")
        key.append(plate(f"{label + 1}: {name}", font, colours.pop() if len(colours) == 1 else (255, 255, 255)))
    layout.add_key(key)
    for mark in marks[:_LABELLED]:
        x1, y1, x2, y2 = mark.corners
        if max(x2 - x1, y2 - y1) <= _LEAST_SIDE:  # among dots, no one could tell whose a label is
            continue
        number = str(mark.label + 1)
        if not (mark.score and layout.add_label(plate(f"{number}:{mark.score}", font, mark.colour), mark.corners)):
            layout.add_label(plate(number, font, mark.colour), mark.corners)
    return layout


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
    picture = thumbnail(image, max_side or max(size_of(image)))
    if isinstance(image, np.ndarray):
        picture = picture.copy()
    size = size_of(picture)
    scaled = np.reshape(boxes, (-1, 4)) * np.tile(np.divide(size, size_of(image)), 2)
    padding = (_LEAST_SIDE - (scaled[:, 2:] - scaled[:, :2])).clip(0) / 2
    corners = (scaled + np.hstack([-padding, padding])).clip(-1, np.tile(size, 2) + 1).round().astype(int).tolist()
    marks = [
        _Mark(
            corners[place],
            int(label),
            "" if scores is None else f" {scores[place]:.2f}",
            class_colour(int(label)) if colours is None else colours[place],
        )
        for place, label in enumerate(labels)
    ]
    font = int(np.clip(min(size) / 50, 11, 16))
    for mark in reversed(marks):
        x1, y1, x2, y2 = mark.corners
        cv2.rectangle(picture, (x1 - 1, y1 - 1), (x2, y2), mark.colour, 2 if font > 12 else 1)
    names = _names(tuple(classes))
    (_with_names(size, marks, names, font) or _with_numbers(size, marks, names, font)).paste(picture)
    return picture


def draw_found(image: Windowed, found: Found, classes: Sequence[str], *, max_side: int | None = None) -> np.ndarray:
    return draw_boxes(image, found.boxes, found.labels, classes, scores=found.scores, max_side=max_side)
