"""A PIL image as the array that OpenCV would have read from its file."""

import struct
from contextlib import suppress

import numpy as np
from PIL import ExifTags, Image

from ..datasets.images import check_size, oriented
from ..errors import InputError


def _values(image: Image.Image) -> np.ndarray:
    if image.mode in ("L", "I", "F") or image.mode.startswith("I;16"):
        grey = np.asarray(image)
        return grey.astype(grey.dtype.newbyteorder("="))
    if image.mode == "La":  # Pillow has no direct way from this mode to colour
        image = image.convert("LA")
    if image.has_transparency_data:
        return np.asarray(image.convert("RGBA"))[..., [2, 1, 0, 3]]
    return np.asarray(image.convert("RGB"))[..., ::-1]


def _orientation(image: Image.Image) -> int:
    with suppress(SyntaxError, ValueError, struct.error):  # damaged tags leave the pixels usable
        tag = image.getexif().get(ExifTags.Base.Orientation)
        if isinstance(tag, int) and 1 <= tag <= 8:
            return tag
    return 1


def pixels_of_pil(image: Image.Image, *, exif: bool) -> np.ndarray:
    """(H, W) grey of the image's own depth, or (H, W, 3) BGR or (H, W, 4) BGRA. `exif` turns it as its tag says."""
    name = getattr(image, "filename", "") or "the PIL image"
    check_size(name, *image.size)
    try:
        image.load()  # first, as it turns a TIFF file and drops its tag
        values = _values(image)
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"{name}: the image cannot be read ({error})") from None
    return oriented(values, _orientation(image) if exif else 1)
