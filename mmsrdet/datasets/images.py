"""Image files: their size, whether they are whole, and their pixels as 8-bit BGR."""

from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image

from ..errors import InputError
from ..files import PathLike

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
MAX_PIXELS = 20_000**2
# Pillow's own limit is lower than ours.
Image.MAX_IMAGE_PIXELS = None


class Size(NamedTuple):
    """An image's size as it is shown. `turned` says that its EXIF tag swaps width and height."""

    width: int
    height: int
    turned: bool


def check_size(name: PathLike, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"{name}: {width}×{height} is past the limit of {MAX_PIXELS:,} pixels")


def inspect(path: PathLike, *, whole: bool = True) -> Size:
    """Raise unless the file is an image within the limit and, with `whole`, decodes to its end."""
    try:
        with Image.open(path) as image:
            width, height = image.size
            check_size(path, width, height)
            if image.format == "TIFF" and image.mode in ("F", "I"):
                raise InputError(f"{path}: has floating-point, signed or 32-bit pixels; save it with 8 or 16 bits")
            # Pillow turns a TIFF itself. A PNG's own getexif would decode the file.
            tag = 1 if image.format == "TIFF" else Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
            if whole:
                image.draft("L", (1, 1))
                image.load()
    except FileNotFoundError:
        raise InputError(f"{path}: the image is missing") from None
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"{path}: the image is corrupt ({error})") from None
    return Size(height, width, True) if tag in (5, 6, 7, 8) else Size(width, height, False)


def to_bgr8(pixels: np.ndarray) -> np.ndarray:
    """From grey, BGR or BGRA with 8 or 16 bits."""
    if pixels.dtype == np.uint16:
        # Cameras and radars keep 8 or 12 bits in 16-bit files, which a fixed shift would turn black.
        pixels = (pixels >> next(bits - 8 for bits in (8, 12, 16) if int(pixels.max()) < 2**bits)).astype(np.uint8)
    pixels = np.atleast_3d(pixels)
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or not pixels.size:
        raise InputError(f"pixels of type {pixels.dtype} and shape {pixels.shape} are not an 8-bit or 16-bit image")
    return np.ascontiguousarray(pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels[..., :3])


def read_image(path: PathLike, *, stated: tuple[int, int] | None = None) -> np.ndarray:
    """The (H, W, 3) pixels, turned as the EXIF tag says unless only the stored ones have the `stated` (H, W)."""
    data, flags = np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
    pixels = cv2.imdecode(data, flags) if data.size else None
    if pixels is not None and stated and pixels.shape[:2] != stated:
        pixels = cv2.imdecode(data, flags | cv2.IMREAD_IGNORE_ORIENTATION)
    try:
        if pixels is None:
            raise InputError("the image is corrupt")
        if stated and pixels.shape[:2] != stated:
            raise InputError(f"decodes to {pixels.shape[1]}×{pixels.shape[0]}, not {stated[1]}×{stated[0]}")
        return to_bgr8(pixels)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
