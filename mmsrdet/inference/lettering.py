"""Class names as pixels, in any script."""

import importlib.util
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from anyascii import anyascii
from PIL import Image, ImageDraw, ImageFont, features

_LONGEST = 28
_NO_CHARACTER = "\U0010ffff"


@cache
def _usual_font() -> str:
    """matplotlib's, which has far more letters than Pillow's own."""
    package = importlib.util.find_spec("matplotlib")
    assert package and package.origin
    return str(Path(package.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf")


@cache
def _installed_fonts() -> list[str]:
    from matplotlib.font_manager import findSystemFonts

    return sorted(findSystemFonts(), key=lambda path: ("regular" not in path.lower(), path))


@lru_cache(32)
def _font(path: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size)


def _can_write(path: str, text: str) -> bool:
    if any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in text) and not features.check("raqm"):
        return False  # it would come out backwards
    try:
        font = _font(path, 16)
        missing = bytes(font.getmask(_NO_CHARACTER))
        return all(bytes(font.getmask(letter)) != missing for letter in set(text) if not letter.isascii())
    except OSError:  # such as a font of fixed sizes
        return False


@lru_cache(4096)
def _font_for(letters: frozenset[str]) -> str | None:
    text = "".join(letters)
    if _can_write(_usual_font(), text):
        return _usual_font()
    return next((path for path in _installed_fonts() if _can_write(path, text)), None)


def _foreign(text: str) -> frozenset[str]:
    return frozenset(letter for letter in text if not letter.isascii())


def legible_names(classes: Sequence[str], *, any_font: bool = False) -> list[str]:
    """Each name on one short line, and unlike the others.

    A name that matplotlib's font lacks letters for, or with `any_font` every installed font, is given in Latin letters
    after its class's number, counted from 1.
    """
    names = []
    for number, name in enumerate(classes, 1):
        name = "".join(filter(str.isprintable, " ".join(unicodedata.normalize("NFC", name).split())))
        writable = _font_for(_foreign(name)) if any_font else _can_write(_usual_font(), name)
        name = name if name and writable else f"{number} {anyascii(name)}".strip()
        names.append(name if len(name) <= _LONGEST else name[: _LONGEST - 3] + "...")
    return [name if names.count(name) == 1 else f"{number} {name}" for number, name in enumerate(names, 1)]


@lru_cache(4096)
def plate(text: str, size: int, colour: tuple[int, int, int]) -> np.ndarray:
    """(size + 3, W, 3) pixels of black or white text on the colour, which is BGR."""
    font = _font(_font_for(_foreign(text)) or _usual_font(), size)
    image = Image.new("RGB", (round(font.getlength(text)) + 2, size + 3), colour)
    is_light = np.dot(colour, (0.11, 0.59, 0.3)) > 110
    ImageDraw.Draw(image).text((1, size - 1), text, "black" if is_light else "white", font, anchor="ls")
    return np.asarray(image)
