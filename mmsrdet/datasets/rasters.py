"""TIFF and GeoTIFF files of any size, depth and number of bands, read in windows through rasterio."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import rasterio
import rasterio.transform
import rasterio.warp
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from ..errors import InputError
from ..files import PathLike
from .decoding import Bands, Decoding, check_bands
from .stretch import ranges_for, to_bgr8
from .windows import Windowed, corners_of

_COLOURS = ColorInterp.red, ColorInterp.green, ColorInterp.blue
_CACHE_BYTES = 16 << 20, 640 << 20  # the least and the most that GDAL may keep; left alone, it takes 5% of memory
_CACHED_ROWS = 1300  # of a file in strips, so that a row of tiles decodes each strip once
_CACHED_BLOCKS = 9
_GDAL = threading.RLock()  # its cache's size is the whole process's, and is ours only while we read


def open_raster(path: PathLike, driver: str = "GTiff") -> rasterio.DatasetReader:
    """Only `driver` is tried, as some of GDAL's formats can name other files and hosts."""
    name = os.path.abspath(path)
    with open(name, "rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        if name != name.encode(errors="replace").decode():  # rasterio takes only UTF-8 names
            name = f"/dev/fd/{file.fileno()}"
        return rasterio.open(Path(name), driver=driver)


class RasterValues:
    """Three bands of a TIFF file as it stores them. `[y1:y2, x1:x2]` is (H, W, 3) in the order red, green, blue.

    Values that are not 8-bit come as float32, with NaN for no data. A band that is marked as alpha is never
    applied, as writers mark near-infrared so.
    """

    def __init__(self, path: PathLike, bands: Bands | None = None) -> None:
        self.path, self.chosen, self.cache_bytes = path, bands, _CACHE_BYTES[0]
        with self._reading():
            self.file = open_raster(path)
        self.shape = self.file.height, self.file.width, 3
        if self.file.dtypes[0].startswith("complex"):
            raise InputError(f"{path}: has complex pixels; save their magnitude")
        self.dtype = np.dtype(self.file.dtypes[0])
        self.palette = None
        if self.file.colorinterp[0] == ColorInterp.palette:
            colours = self.file.colormap(1)
            self.palette = np.array([colours[index][:3] for index in range(len(colours))], np.uint8)
        packed = "NBITS" in self.file.tags(1, "IMAGE_STRUCTURE")
        self.is_8_bit = self.palette is not None or (self.dtype == np.uint8 and not packed)
        block_height, block_width = self.file.block_shapes[0]
        in_strips = block_width == self.file.width
        cached = _CACHED_ROWS * self.file.width if in_strips else _CACHED_BLOCKS * block_height * block_width
        self.cache_bytes = int(np.clip(cached * self.file.count * self.dtype.itemsize, *_CACHE_BYTES))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with _GDAL, rasterio.Env(GDAL_CACHEMAX=self.cache_bytes, GDAL_DISABLE_READDIR_ON_OPEN="TRUE"):
                yield
        except RasterioError as error:
            raise InputError(f"{self.path}: the image is corrupt ({error.__cause__ or error})") from None

    @cached_property
    def bands(self) -> Bands:
        roles = self.file.colorinterp
        if self.chosen:
            check_bands(self.path, self.chosen, len(roles))
            return self.chosen
        if all(colour in roles for colour in _COLOURS):
            red, green, blue = (roles.index(colour) + 1 for colour in _COLOURS)
            return red, green, blue
        if len(roles) == 1 or roles[1:] == (ColorInterp.alpha,):
            return 1, 1, 1
        if len(roles) not in (3, 4):
            raise InputError(f"{self.path}: has {len(roles)} bands; choose three with --bands R G B, counted from 1")
        return 1, 2, 3

    @property
    def is_georeferenced(self) -> bool:
        """Whether a transform or control points place it on the Earth."""
        crs = self.file.crs if not self.file.transform.is_identity else self.file.gcps[1]
        return bool(crs and (crs.is_geographic or crs.is_projected))

    def longitudes_and_latitudes(self, points: np.ndarray) -> np.ndarray:
        """(N, 2) in WGS 84, from (N, 2) as x and y in pixels from the image's top-left corner."""
        if not len(points):
            return np.zeros((0, 2))
        placing, crs = self.file.gcps if self.file.transform.is_identity else (self.file.transform, self.file.crs)
        with self._reading():
            xs, ys = rasterio.transform.xy(placing, points[:, 1], points[:, 0], offset="ul")
            return np.column_stack(rasterio.warp.transform(crs, "EPSG:4326", xs, ys))

    def _stored(self, window: tuple[slice, slice]) -> tuple[np.ndarray, np.ndarray | None]:
        """The (3, H, W) values, and where they are no data, if the file marks any."""
        x1, y1, x2, y2 = corners_of(window, self)
        place, missing = ((y1, y2), (x1, x2)), None
        with self._reading():
            planes = self.file.read(self.bands, window=place)
            if self.file.mask_flag_enums[0] == [MaskFlags.per_dataset]:
                missing = np.broadcast_to(self.file.read_masks(1, window=place) == 0, planes.shape)
        # An 8-bit file's no-data value is often 0 or 255, which objects have too.
        if missing is None and self.file.nodata is not None and not self.is_8_bit:
            missing = planes == np.array(self.file.nodata).astype(planes.dtype)
        return planes, missing

    def read(self, window: tuple[slice, slice]) -> np.ndarray | None:
        """`self[window]`, or None if the file marks all of it as no data."""
        planes, missing = self._stored(window)
        if missing is not None and missing.all():
            return None
        if self.palette is not None:
            return self.palette[planes[0]]
        if not self.is_8_bit:
            with np.errstate(over="ignore"):
                planes = planes.astype(np.float32, copy=False)
        if missing is not None:
            planes[missing] = 0 if self.is_8_bit else np.nan
        return np.moveaxis(planes, 0, 2)

    def __getitem__(self, window: tuple[slice, slice]) -> np.ndarray:
        values = self.read(window)
        return _filled(window, self, np.float32(np.nan)) if values is None else values


def _filled(window: tuple[slice, slice], image: Windowed, value: np.generic) -> np.ndarray:
    x1, y1, x2, y2 = corners_of(window, image)
    return np.full((y2 - y1, x2 - x1, 3), value)


class Raster:
    """A TIFF file as 8-bit BGR. `[y1:y2, x1:x2]` decodes that window alone, with one stretch for the whole file.

    Args:
        ranges: the `ranges` of an earlier `Raster` of this file, which saves sampling it again.
    """

    def __init__(self, path: PathLike, decoding: Decoding, ranges: np.ndarray | None = None) -> None:
        self.values = RasterValues(path, decoding.bands)
        self.shape, self.ranges = self.values.shape, ranges
        if ranges is None and not self.values.is_8_bit:
            self.ranges = ranges_for(self.values, decoding, unsigned_16=self.values.dtype == np.uint16)

    def __getitem__(self, window: tuple[slice, slice]) -> np.ndarray:
        values = self.values.read(window)
        if values is None:
            return _filled(window, self, np.uint8(0))
        if self.ranges is None:
            return cv2.merge([values[..., 2], values[..., 1], values[..., 0]])
        return to_bgr8(values, self.ranges)
