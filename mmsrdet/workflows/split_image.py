"""Cutting a data set of one labelled image, such as an orthomosaic, into a training and a validation image."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning
from rasterio.windows import Window

from ..datasets.cells import Cell, cell_at
from ..datasets.checks import note_lines
from ..datasets.images import is_tiff
from ..datasets.rasters import open_raster
from ..datasets.records import Box, Labels, Record
from ..datasets.splits import HOLDOUT, source_for
from ..errors import InputError, raise_all
from ..files import PathLike, filling, write_json
from ..outputs import check_new_folder
from ..progress import progress

_DRIVERS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
_SHARES = [HOLDOUT + step / 100 for step in sorted(range(-5, 6), key=abs)]  # of the objects, for validation
_BLOCK = 256
_CACHE_BYTES = 128 << 20


class _Parts(NamedTuple):
    train: Cell
    val: Cell


def _cuts(record: Record, boxes: np.ndarray, objects: np.ndarray) -> list[_Parts]:
    """The straight cuts that leave about a fifth of `objects` at one end of the image."""
    centres = (boxes[objects, :2] + boxes[objects, 2:]) / 2
    cuts = []
    for share in _SHARES:
        count = max(round(share * len(centres)), 1)
        for axis in (0, 1) if record.width >= record.height else (1, 0):
            ordered = np.sort(centres[:, axis])
            for before in (len(centres) - count, count):
                first, second = np.array([[0, 0, record.width, record.height]] * 2)
                first[axis + 2] = second[axis] = round((ordered[before - 1] + ordered[before]) / 2)
                windows = (second, first) if before == count else (first, second)
                cuts.append(_Parts(*(cell_at(window, boxes) for window in windows)))
    return cuts


def _kept(part: Cell, visible: list[Box]) -> list[Box]:
    """The part's boxes in its own pixels. An object that is mostly on the other side is an ignored region."""
    own = zip(part.places, part.boxes.tolist(), part.cut, strict=True)
    return [Box(visible[place].name, tuple(box), bool(cut or visible[place].ignore)) for place, box, cut in own]


def _best_cut(record: Record) -> _Parts:
    """The cut that leaves training the most classes, and then goes through the fewest boxes."""
    visible = record.visible()
    objects = np.array([not box.ignore for box in visible], bool)
    _, classes = np.unique([box.name for box in visible], return_inverse=True)

    def classes_in(part: Cell) -> int:
        return len(set(classes[part.places[~part.cut & objects[part.places]]]))

    cuts = _cuts(record, np.array([box.corners for box in visible]), objects) if objects.sum() > 1 else []
    usable = [cut for cut in cuts if all(map(classes_in, cut))]
    if not usable:
        raise InputError(f"{record.path}: no straight cut leaves an object on each side; label more of them")
    return min(usable, key=lambda cut: (-classes_in(cut.train), len(cut.train.places) + len(cut.val.places)))


def _copy_window(source: rasterio.DatasetReader, corners: tuple[int, int, int, int], out: Path) -> None:
    """Write those pixels as a tiled GeoTIFF, with every band, value and mask as it is."""
    x1, y1, x2, y2 = corners
    width, height = x2 - x1, y2 - y1
    pixels = dict(width=width, height=height, count=source.count, dtype=source.dtypes[0], nodata=source.nodata)
    place = dict(crs=source.crs, transform=source.window_transform(Window(x1, y1, width, height)))
    storage: dict[str, Any] = dict(
        tiled=True, sparse_ok=True, compress="deflate", bigtiff="if_safer", photometric="minisblack"
    )
    if bits := source.tags(1, "IMAGE_STRUCTURE").get("NBITS"):
        storage["nbits"] = bits
    has_palette = source.colorinterp[0] == ColorInterp.palette
    if has_palette:
        storage["photometric"] = "palette"
    elif source.colorinterp[:3] == (ColorInterp.red, ColorInterp.green, ColorInterp.blue):
        storage["photometric"] = "rgb"
    with rasterio.open(out, "w", driver="GTiff", **pixels, **place, **storage) as target:
        if has_palette:
            target.write_colormap(1, source.colormap(1))
        else:
            target.colorinterp = source.colorinterp
        for top in progress(range(0, height, _BLOCK), f"Writing {out.name}"):
            rows = min(_BLOCK, height - top)
            stored, written = Window(x1, y1 + top, width, rows), Window(0, top, width, rows)
            target.write(source.read(window=stored), window=written)
            if source.mask_flag_enums[0] == [MaskFlags.per_dataset]:
                target.write_mask(source.read_masks(1, window=stored), window=written)


def _coco(file_name: str, part: Cell, boxes: list[Box], classes: dict[str, int]) -> dict[str, Any]:
    if not all(box.name in classes for box in boxes):  # ignored regions of no class
        classes = classes | {"DontCare": max(classes.values()) + 1}
    annotations = []
    for number, box in enumerate(boxes, 1):
        x1, y1, x2, y2 = box.corners
        category = classes[box.name if box.name in classes else "DontCare"]
        shape = dict(bbox=[x1, y1, x2 - x1, y2 - y1], area=(x2 - x1) * (y2 - y1))
        annotations.append(dict(id=number, image_id=1, category_id=category, iscrowd=int(box.ignore), **shape))
    left, top, right, bottom = part.window
    return dict(
        images=[dict(id=1, file_name=file_name, width=right - left, height=bottom - top)],
        annotations=annotations,
        categories=[dict(id=number, name=name) for name, number in classes.items()],
    )


def _one_image(data: PathLike, images: PathLike | None) -> tuple[Labels, str]:
    """The checked labels, and GDAL's name for their image's format."""
    labels = replace(source_for(data, "train", images), bands=(1, 1, 1)).read()  # all bands are copied, so any will do
    raise_all("The data cannot be used", labels.errors)
    if len(labels.records) > 1:
        raise InputError(f"{data}: has {len(labels.records)} images, so new_config can hold some out as they are")
    record = labels.records[0]
    driver = "GTiff" if is_tiff(record.path) else _DRIVERS.get(Path(record.path).suffix.lower())
    if driver is None or (record.orientation != 1 and record.apply_exif):
        raise InputError(f"{record.path}: only an upright TIFF, PNG or JPEG image can be cut; save it as one")
    return labels, driver


def split_image(data: PathLike, out: PathLike, *, images: PathLike | None = None) -> list[str]:
    """Write both parts as a COCO data set in the new folder `out`. Returns lines that say what each has."""
    out = check_new_folder(out)
    if (name := str(out.resolve())) != name.encode(errors="replace").decode():
        raise InputError(f"{out}: rasterio can write only to a path that is UTF-8; choose another")
    labels, driver = _one_image(data, images)
    record, lines = labels.records[0], []
    parts = _best_cut(record)
    with filling(out) as folder, warnings.catch_warnings(), rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES):
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        (folder / "images").mkdir()
        for split, part in parts._asdict().items():
            boxes = _kept(part, record.visible())
            with open_raster(record.path, driver) as source:
                _copy_window(source, part.window, folder / "images" / f"{split}.tif")
            write_json(folder / f"{split}.json", _coco(f"{split}.tif", part, boxes, labels.classes))
            x1, y1, x2, y2 = part.window
            objects, ignored = sum(not box.ignore for box in boxes), sum(box.ignore for box in boxes)
            lines.append(f"{split}: x {x1} to {x2}, y {y1} to {y2}; {objects} objects, {ignored} ignored regions")
    return lines + note_lines(labels.notes)
