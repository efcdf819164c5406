"""Image files: their size, whether they are whole, and their pixels as 8-bit BGR.

TIFF files go through rasterio, and large ones are read in windows. OpenCV decodes the rest whole.
"""

import io
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, TiffImagePlugin

from ..errors import InputError
from ..files import PathLike
from .decoding import PLAIN, Bands, Decoding, check_bands
from .rasters import Raster, RasterValues
from .records import Record
from .stretch import ranges_for, to_bgr8
from .windows import Windowed, size_of, thumbnail

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
MAX_PIXELS = 20_000**2  # of an image that is decoded whole
MAX_WINDOWED_PIXELS = 200_000**2
_WINDOWED_ABOVE = 2560**2
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "PPM", "GIF", "JPEG2000", "AVIF")
_JPEG_START, _JPEG_SCAN, _JPEG_END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
_THUMBNAIL = 32, 32


@dataclass(frozen=True)
class Header:
    """An image's size as it is shown, its EXIF orientation (1 to 8), and a 32×32 grey copy if it was decoded."""

    width: int
    height: int
    orientation: int = 1
    thumbnail: np.ndarray | None = None

    @property
    def turned(self) -> bool:
        """Whether the orientation swaps width and height."""
        return self.orientation > 4


def check_size(name: PathLike, width: int, height: int, limit: int = MAX_PIXELS) -> None:
    if width * height > limit:
        advice = "; a larger image must be an unrotated TIFF file" if limit == MAX_PIXELS else ""
        raise InputError(f"{name}: {width}×{height} is past the limit of {limit:,} pixels{advice}")


def oriented(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Stored pixels as they are shown under this EXIF orientation."""
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    rows = -1 if orientation in (3, 4, 7, 8) else 1
    columns = -1 if orientation in (2, 3, 6, 7) else 1
    return np.ascontiguousarray(pixels[::rows, ::columns])


@contextmanager
def _naming(path: PathLike) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path}: the image is missing") from None
    except (PermissionError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: the image cannot be read ({error})") from None
    except (OSError, SyntaxError, ValueError, struct.error) as error:
        raise InputError(f"{path}: the image is corrupt ({error})") from None


def _open_with_pillow(file: IO[bytes]) -> ImageFile.ImageFile:
    """`Image.open` without its size limit, which is lower than ours and can be lifted only for the whole process."""
    start = file.read(16)
    for name in _FORMATS:
        if name not in Image.OPEN:
            Image.init()
        factory, accepts = Image.OPEN.get(name, (None, None))
        if factory and accepts and accepts(start) is True:
            file.seek(0)
            return factory(file, "")
    raise OSError("it is in no format that can be read")


def is_tiff(path: PathLike) -> bool:
    with open(path, "rb") as file:
        return file.read(4) in TiffImagePlugin.PREFIXES


def _tiff_orientation(file: IO[bytes]) -> object:
    start = file.read(8)
    if start[:3] == b"MM\0" and start[3] == 43:  # Pillow does not read big-endian BigTIFF
        return 1
    tags = TiffImagePlugin.ImageFileDirectory_v2(start + file.read(8) if start[2] == 43 else start)
    file.seek(tags.next)
    tags.load(file)
    return tags.get(ExifTags.Base.Orientation)


def _header(path: PathLike) -> Header:
    with open(path, "rb") as file:
        if tiff := is_tiff(path):
            (width, height), tag = size_of(RasterValues(path)), _tiff_orientation(file)
        else:
            image, exif = _open_with_pillow(file), Image.Exif()
            with suppress(SyntaxError, ValueError, struct.error):  # damaged tags leave the pixels usable
                exif.load(image.info.get("exif", b""))
            (width, height), tag = image.size, exif.get(ExifTags.Base.Orientation)
    orientation = tag if isinstance(tag, int) and 1 <= tag <= 8 else 1
    check_size(path, width, height, MAX_WINDOWED_PIXELS if tiff and orientation == 1 else MAX_PIXELS)
    return Header(height, width, orientation) if orientation > 4 else Header(width, height, orientation)


def _whole_bytes(path: PathLike) -> bytes:
    """The file's bytes. Some cameras leave the end marker off a JPEG that has every pixel; it is put back."""
    data = Path(path).read_bytes()
    if not data.startswith(_JPEG_START) or data.endswith(_JPEG_END) or data.rfind(_JPEG_END) > data.rfind(_JPEG_SCAN):
        return data
    data = data.removesuffix(b"\xff")
    # If no pixel is missing, the decoder reads nothing that follows.
    plain, padded = (_open_with_pillow(io.BytesIO(data + tail + _JPEG_END)).tobytes() for tail in (b"", b"\x5a" * 256))
    if plain != padded:
        raise OSError("the file is truncated")
    return data + _JPEG_END


def _three_bands(pixels: np.ndarray, bands: Bands | None, name: PathLike) -> np.ndarray:
    """Red, green and blue, from grey, BGR or BGRA as OpenCV orders them, or from more bands in their own order."""
    count = pixels.shape[2]
    if bands is None and count not in (1, 3, 4):
        raise InputError(f"{name}: has {count} bands; choose three with --bands R G B, counted from 1")
    bands = bands or ((1, 1, 1) if count == 1 else (1, 2, 3))
    check_bands(name, bands, count)
    order = [2, 1, 0, 3] if count in (3, 4) else range(count)
    return pixels[..., [order[band - 1] for band in bands]]


def from_array(pixels: np.ndarray, decoding: Decoding = PLAIN, name: PathLike = "the array") -> np.ndarray:
    """(H, W, 3) 8-bit BGR from (H, W) or (H, W, bands) numbers."""
    if pixels.ndim not in (2, 3) or not pixels.size or pixels.dtype.kind not in "uif":
        raise InputError(f"{name}: pixels of type {pixels.dtype} and shape {pixels.shape} are not an image")
    check_size(name, *size_of(pixels))
    pixels = np.atleast_3d(pixels)
    if pixels.dtype == np.uint8 and pixels.shape[2] == 3 and decoding.bands is None:
        return np.ascontiguousarray(pixels)
    values = _three_bands(pixels, decoding.bands, name)
    if values.dtype == np.uint8:
        return np.ascontiguousarray(values[..., ::-1])
    return to_bgr8(values, ranges_for(values, decoding, unsigned_16=values.dtype == np.uint16))


def _decode(path: PathLike, bands: Bands | None) -> np.ndarray:
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    data = np.frombuffer(_whole_bytes(path), np.uint8)
    pixels = cv2.imdecode(data, cv2.IMREAD_UNCHANGED if bands and max(bands) > 3 else flags)
    if pixels is None:
        raise InputError(f"{path}: the image is corrupt")
    return np.atleast_3d(pixels)


def deep_values(path: PathLike, bands: Bands | None) -> Windowed | None:
    """An image's red, green and blue values before any stretch, or None if it is 8-bit and needs none."""
    with _naming(path):
        if is_tiff(path):
            values = RasterValues(path, bands)
            return None if values.is_8_bit else values
        if os.fspath(path).lower().endswith((".jpg", ".jpeg")):
            return None
        pixels = _decode(path, bands)
        return None if pixels.dtype == np.uint8 else _three_bands(pixels, bands, path)


def is_windowed(path: PathLike) -> bool:
    """Whether `open_image` gives a `Raster`."""
    with _naming(path):
        header = _header(path)
        return is_tiff(path) and header.orientation == 1 and header.width * header.height > _WINDOWED_ABOVE


def open_image(path: PathLike, decoding: Decoding = PLAIN) -> Windowed:
    """The (H, W, 3) pixels: an array, or for a large TIFF file a `Raster`, which decodes what is sliced from it."""
    with _naming(path):
        header = _header(path)
        if not is_tiff(path):
            pixels = from_array(_decode(path, decoding.bands), decoding, path)
        elif is_windowed(path):
            return Raster(path, decoding)
        else:
            pixels = Raster(path, decoding)[:, :]
    return oriented(pixels, header.orientation if decoding.exif else 1)


def read_image(path: PathLike, decoding: Decoding = PLAIN) -> np.ndarray:
    """The whole image as an (H, W, 3) array."""
    image = open_image(path, decoding)
    check_size(path, *size_of(image))
    return image[:, :]


def open_record(record: Record, decoding: Decoding | None = None) -> Windowed:
    """`open_image` in the frame of the record's labels, and with its data set's bands."""
    decoding = decoding or PLAIN
    image = open_image(record.path, replace(decoding, exif=record.apply_exif, bands=record.bands or decoding.bands))
    if record.width and size_of(image) != (record.width, record.height):
        width, height = size_of(image)
        raise InputError(f"{record.path}: decodes to {width}×{height}, not {record.width}×{record.height}")
    return image


def _small_grey(path: PathLike, bands: Bands | None) -> np.ndarray:
    """Decodes every pixel, or for a JPEG file all that it takes to show that they are there."""
    if not is_tiff(path):
        image = _open_with_pillow(io.BytesIO(_whole_bytes(path)))
        image.draft("L", _THUMBNAIL)
        image.load()
        if bands is None and image.mode in ("L", "RGB"):
            return np.asarray(image.convert("L"))
    small = thumbnail(open_image(path, Decoding(exif=False, bands=bands)), 1024)
    return cv2.cvtColor(small, cv2.COLOR_BGR2GRAY)


def inspect(path: PathLike, *, whole: bool = True, bands: Bands | None = None) -> Header:
    """Raise unless the file is an image within the limits and, with `whole`, has these bands and decodes to its end."""
    with _naming(path):
        header = _header(path)
        if not whole:
            return header
        small = cv2.resize(_small_grey(path, bands), _THUMBNAIL, interpolation=cv2.INTER_AREA)
    return replace(header, thumbnail=oriented(small, header.orientation))
