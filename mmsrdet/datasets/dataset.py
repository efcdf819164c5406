"""The mmdet data set over our readers."""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
from mmdet.datasets import BaseDetDataset
from mmdet.registry import DATASETS
from mmdet.structures import DetDataSample
from torch.utils.data import get_worker_info

from ..errors import InputError, raise_all
from ..progress import progress
from .cells import TILE_SIDE, cells_of, is_cut, is_survey
from .decoding import Decoding
from .image_cache import ImageCache
from .images import check_size, is_windowed, open_record
from .rasters import Raster
from .records import Record
from .source import Source, labels_of

_LEAST_CELL = 64
_SCALING = ("Resize", "CropMosaic")


def _input_scale(pipeline: Sequence[Any]) -> float:
    factors = (step.get("scale_factor") for step in pipeline if isinstance(step, dict) and step["type"] in _SCALING)
    return float(np.max(next(factors, None) or 1.0))


def instances_of(record: Record, index: dict[str, int]) -> list[dict[str, Any]]:
    """The record's boxes as mmdet's `LoadAnnotations` reads them. `index` gives each class's label."""
    return [
        dict(bbox=list(box.corners), bbox_label=index.get(box.name, 0), ignore_flag=int(box.ignore))
        for box in record.visible()
    ]


@DATASETS.register_module()
class DetectionDataset(BaseDetDataset):
    """Any supported format. Takes `Source`'s fields and `BaseDetDataset`'s arguments.

    Classes are matched by name to `metainfo["classes"]`, which defaults to the data's own. Images with no
    objects are kept. The data set decodes images itself, in the frame of their labels, so a
    `LoadImageFromFile` at the head of the pipeline is skipped: it is there for mmdet's inference tools.

    Args:
        cell: for training, the side in the files' pixels of the overlapping cells that larger images are served as.
            Each cell is one item, with its own boxes. By default only images of 5,000² px or more are cut.
        cache_mb: how much of the decoded training images to keep in memory.
    """

    with_pixels = True  # the tiled loops turn this off, as they read the images themselves

    def __init__(
        self, *, pipeline: Sequence[Any] = (), cell: int | None = None, cache_mb: float = 1024, **options: Any
    ) -> None:
        self.source = Source.from_config(options)
        if not (self.source.data_root or self.source.ann_file):
            raise InputError(
                "DetectionDataset: give it data_root; a config's top-level data_root reaches it only under "
                "`mim train mmsrdet`"
            )
        if cell is not None and cell < _LEAST_CELL:
            raise InputError(f"DetectionDataset: a cell of {cell} px is too small; the least is {_LEAST_CELL}")
        for field in fields(Source):
            options.pop(field.name, None)
        metainfo = dict(options.pop("metainfo", None) or {})
        metainfo.setdefault("decoding", Decoding(self.source.exif is not False, self.source.bands).as_data())
        if options.get("test_mode"):
            metainfo["source"] = self.source.as_config()
        self.decoding = Decoding.from_data(metainfo["decoding"])
        metainfo["decoding"] = self.decoding.as_data()  # plain data, as a stock Runner pickles it into checkpoints
        self.cell, self.survey_cell = cell, round(TILE_SIDE / _input_scale(pipeline))
        self.cache = ImageCache(0 if options.get("test_mode") else cache_mb)
        self.cache_owner: int | None = None
        steps = [s for s in pipeline if not (isinstance(s, dict) and s["type"] == "LoadImageFromFile")]
        super().__init__(pipeline=steps, metainfo=metainfo, **options)

    def load_data_list(self) -> list[dict[str, Any]]:
        labels = labels_of(self.source)
        names = self._metainfo.setdefault("classes", tuple(labels.classes))
        labels = labels.with_classes(names)
        raise_all(labels.source, labels.errors)
        index = {name: number for number, name in enumerate(names)}
        return [item for record in labels.records for item in self._items(record, index)]

    def _items(self, record: Record, index: dict[str, int]) -> Iterator[dict[str, Any]]:
        instances = instances_of(record, index)
        file = Record(record.id, record.path, record.width, record.height)
        file.apply_exif, file.bands = record.apply_exif, record.bands
        item: dict[str, Any] = dict(img_id=record.id, img_path=record.path, file=file)
        side = self.cell or (self.survey_cell if is_survey(record) else None)
        if self.test_mode or not side or not is_cut(record, side):
            yield dict(item, width=record.width, height=record.height, instances=instances)
            return
        raster = open_record(record, self.decoding) if is_windowed(record.path) else None
        if isinstance(raster, Raster):
            item["ranges"] = raster.ranges
        for cell in cells_of(record, side):
            x1, y1, x2, y2 = cell.window
            own = [
                dict(instances[place], bbox=box, ignore_flag=int(cut or instances[place]["ignore_flag"]))
                for place, box, cut in zip(cell.places, cell.boxes.tolist(), cell.cut, strict=True)
            ]
            yield dict(item, window=cell.window, width=x2 - x1, height=y2 - y1, instances=own)

    def get_cat_ids(self, idx: int) -> list[int]:
        """The label of each object in this image or cell, without the ignored regions."""
        return [one["bbox_label"] for one in self.get_data_info(idx)["instances"] if not one["ignore_flag"]]

    def _pixels(self, info: dict[str, Any]) -> np.ndarray:
        worker = get_worker_info()
        if worker and self.cache_owner != worker.id:
            self.cache, self.cache_owner = self.cache.for_worker(worker.num_workers), worker.id
        file: Record = info["file"]

        def whole() -> np.ndarray:
            check_size(file.path, file.width, file.height)
            return open_record(file, self.decoding)[:, :]

        if "window" not in info:
            return self.cache.get(file.path, whole)
        x1, y1, x2, y2 = info["window"]
        window = slice(y1, y2), slice(x1, x2)
        if "ranges" not in info:
            return self.cache.get(file.path, whole, window)
        bands = Decoding(bands=file.bands or self.decoding.bands)
        return self.cache.get((file.path, info["window"]), lambda: Raster(file.path, bands, info["ranges"])[window])

    def get_pixels(self, idx: int) -> np.ndarray:
        """The (H, W, 3) BGR pixels of this image or cell."""
        return self._pixels(self.get_data_info(idx))

    def fill_cache(self) -> None:
        """Decode as many images as the cache's memory holds, for loader workers to share."""
        for idx in progress(range(len(self)), "Decoding images"):
            info = self.get_data_info(idx)
            file: Record = info["file"]
            area = info["width"] * info["height"] if "ranges" in info else file.width * file.height
            if 3 * area > self.cache.free:
                return
            self._pixels(info)

    def prepare_data(self, idx: int) -> Any:
        info = self.get_data_info(idx)
        shape = info["height"], info["width"]
        if not self.with_pixels:
            known = dict(img_id=info["img_id"], img_path=info["img_path"], ori_shape=shape, file=info["file"])
            return dict(data_samples=DetDataSample(metainfo=known))
        if any(getattr(step, "draws_on_dataset", False) for step in self.pipeline.transforms):
            info["dataset"] = self
        return self.pipeline(dict(info, img=self._pixels(info), img_shape=shape, ori_shape=shape))
