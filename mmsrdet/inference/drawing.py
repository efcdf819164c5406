"""Drawing detections on an image."""

import colorsys
import importlib.util
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .found import Found


@lru_cache(4096)
def _plate(text: str, size: int, colour: tuple[int, ...]) -> np.ndarray:
    """Black text on the colour, in matplotlib's font, which has far more letters than Pillow's own."""
    package = importlib.util.find_spec("matplotlib")
    assert package and package.origin
    font = ImageFont.truetype(Path(package.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)
    plate = Image.new("RGB", (round(font.getlength(text)) + 2, size + 3), colour)
    ImageDraw.Draw(plate).text((1, 0), text, "black", font)
    return np.asarray(plate)


def draw_found(image: np.ndarray, found: Found, classes: Sequence[str]) -> np.ndarray:
    """A copy with a box around each detection, in its class's colour.

    A label that would hide an object or another label is left out.
    """
    picture, size = image.copy(), int(np.clip(min(image.shape[:2]) / 50, 10, 16))
    corners = found.boxes.round().astype(int).clip(0).tolist()
    taken = np.zeros(image.shape[:2], bool)
    for x1, y1, x2, y2 in corners:
        if (x2 - x1) * (y2 - y1) < 96**2:
            taken[y1:y2, x1:x2] = True
    for (x1, y1, x2, y2), score, label in zip(corners, found.scores.tolist(), found.labels.tolist(), strict=True):
        colour = tuple(round(255 * part) for part in colorsys.hsv_to_rgb((0.33 + label * 0.382) % 1, 0.7, 1))
        cv2.rectangle(picture, (x1 - 1, y1 - 1), (x2, y2), colour, 1 + (size > 12))
        plate = _plate(" ".join([*classes[label].split(), f"{score:.2f}"]), size, colour)
        top, left = y1 - len(plate) if y1 >= len(plate) else y2, max(min(x1, image.shape[1] - plate.shape[1]), 0)
        place = slice(top, top + len(plate)), slice(left, left + plate.shape[1])
        if not taken[place].any():
            picture[place] = plate[: picture[place].shape[0], : picture[place].shape[1]]
            taken[place] = True
    return picture
