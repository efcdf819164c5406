"""Image files as cameras and surveys write them, and a stand-in detector that needs no torch."""

import warnings

import cv2
import numpy as np
import rasterio
from PIL import Image

from mmsrdet.datasets.rasters import RasterValues
from mmsrdet.datasets.windows import corners_of
from mmsrdet.evaluation.boxes import overlaps
from mmsrdet.inference.found import Found, Model


def with_orientation(image, tag, path):
    exif = Image.Exif()
    exif[0x0112] = tag
    image.save(path, exif=exif, quality=100)


def new_tiff(path, size, count, dtype, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        return rasterio.open(path, "w", "GTiff", *size, count, dtype=dtype, **options)


def write_tiff(path, values, **options):
    """`values` are (H, W) or (H, W, bands)."""
    values = np.atleast_3d(values)
    with new_tiff(path, values.shape[1::-1], values.shape[2], values.dtype, **options) as file:
        file.write(values.transpose(2, 0, 1))
    return path


def write_survey(path, size, boxes, **options):
    """Five bands of 16 bits, with data only within 100 px of each box. The boxes are bright in band 5."""
    rng = np.random.default_rng(0)
    with new_tiff(path, size, 5, "uint16", nodata=0, tiled=True, sparse_ok=True, **options) as file:
        for x1, y1, x2, y2 in boxes:
            left, top, right, bottom = (
                max(x1 - 100, 0),
                max(y1 - 100, 0),
                min(x2 + 100, size[0]),
                min(y2 + 100, size[1]),
            )
            values = rng.integers(9000, 9010, (5, bottom - top, right - left), np.uint16)
            values[4, y1 - top : y2 - top, x1 - left : x2 - left] = 9500
            values[:4, :20] += 25  # so that the other bands have a range, of which their noise is a small part
            file.write(values, window=((top, bottom), (left, right)))
    return path


def watch_reads(monkeypatch):
    """A list that gains the area of every window that is read from a TIFF file."""
    areas, read = [], RasterValues.read

    def counted(self, window):
        x1, y1, x2, y2 = corners_of(window, self)
        areas.append((x2 - x1) * (y2 - y1))
        return read(self, window)

    monkeypatch.setattr(RasterValues, "read", counted)
    return areas


class Patches(Model):
    """Boxes each patch of one colour, cut or not.

    Blue and green patches are class 0, so that one can lie within another. Red ones are class 1.
    """

    classes, scale, batch_pixels, fixed_caps = {"a": 1, "b": 2}, 1.0, 4 * 256**2, False

    def __init__(self, brightest_only=False, channels=(0, 1, 2), cap=None):
        self.batches, self.brightest_only, self.channels, self.cap = [], brightest_only, channels, cap
        self.fixed_caps = cap is not None

    def __call__(self, images):
        self.batches.append([image.shape[:2] for image in images])
        return [self.find(image) for image in images]

    def find(self, image):
        rows = []
        for channel in self.channels:
            marked = image[..., channel] > (254 if self.brightest_only else 127)
            stats = cv2.connectedComponentsWithStats(marked.astype(np.uint8))[2][1:]
            rows += [(x, y, x + w, y + h, 0.9, channel == 2) for x, y, w, h, _ in stats]
        rows = np.array(rows[: self.cap], np.float32).reshape(-1, 6)
        return Found(rows[:, :4], rows[:, 4], rows[:, 5].astype(int))


def painted(size, *channels):
    image = np.zeros((*size[::-1], 3), np.uint8)
    for channel, boxes in enumerate(channels):
        for x1, y1, x2, y2 in boxes:
            image[y1:y2, x1:x2, channel] = 255
    return image


def assert_each_once(found, boxes, least=0.9):
    assert len(found) == len(boxes)
    assert (overlaps(np.array(boxes, float), found.boxes.astype(float)).max(1) > least).all()
