"""The mmdet data set over our readers."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from mmdet.datasets import BaseDetDataset
from mmdet.registry import DATASETS

from ..errors import raise_all
from .images import read_image
from .source import Source, labels_of


@DATASETS.register_module()
class DetectionDataset(BaseDetDataset):
    """Any supported format. Takes `Source`'s fields and `BaseDetDataset`'s arguments.

    Classes are matched by name to `metainfo["classes"]`, which defaults to the data's own. Images with no
    objects are kept. The data set decodes images itself, in the frame of their labels, so a
    `LoadImageFromFile` at the head of the pipeline is skipped: it is there for mmdet's inference tools.
    """

    def __init__(self, *, pipeline: Sequence[Any] = (), **options: Any) -> None:
        self.source = Source.from_config(options)
        for field in fields(Source):
            options.pop(field.name, None)
        steps = [s for s in pipeline if not (isinstance(s, dict) and s["type"] == "LoadImageFromFile")]
        super().__init__(pipeline=steps, **options)

    def load_data_list(self) -> list[dict[str, Any]]:
        labels = labels_of(self.source)
        names = self._metainfo.setdefault("classes", tuple(labels.classes))
        raise_all(labels.source, labels.with_classes(names).errors)
        index = {name: number for number, name in enumerate(names)}
        return [
            dict(
                img_id=record.id,
                img_path=record.path,
                width=record.width,
                height=record.height,
                instances=[
                    dict(bbox=list(box.corners), bbox_label=index.get(box.name, 0), ignore_flag=int(box.ignore))
                    for box in record.visible()
                ],
            )
            for record in labels.records
        ]

    def prepare_data(self, idx: int) -> Any:
        info = self.get_data_info(idx)
        shape = info["height"], info["width"]
        image = read_image(info["img_path"], stated=shape)
        return self.pipeline(dict(info, img=image, img_shape=shape, ori_shape=shape))
