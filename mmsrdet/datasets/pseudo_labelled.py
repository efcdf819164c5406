"""A training set of labelled images and of images that a teacher has labelled."""

import math
from typing import Any

from mmdet.registry import DATASETS

from ..errors import raise_all
from .dataset import DetectionDataset
from .source import Source, labels_of


@DATASETS.register_module()
class PseudoLabelledDataset(DetectionDataset):
    """A `DetectionDataset`, followed by the images of the COCO file `pseudo_labels`, which are in `pseudo_images`.

    Its own images are repeated until they are at least `labelled_share` of all.
    """

    def __init__(self, *, pseudo_labels: str, pseudo_images: str, labelled_share: float, **dataset: Any) -> None:
        self.pseudo_labels, self.pseudo_images, self.labelled_share = pseudo_labels, pseudo_images, labelled_share
        super().__init__(**dataset)

    def load_data_list(self) -> list[dict[str, Any]]:
        labelled = super().load_data_list()
        decoding = dict(bands=self.decoding.bands, exif=self.decoding.exif)
        labels = labels_of(Source.from_config(dict(ann_file=self.pseudo_labels, images=self.pseudo_images, **decoding)))
        raise_all(labels.source, labels.errors)
        index = {name: number for number, name in enumerate(self._metainfo["classes"])}
        pseudo = [item for record in labels.records for item in self._items(record, index)]
        repeats = math.ceil(len(pseudo) / len(labelled) * self.labelled_share / (1 - self.labelled_share))
        return labelled * max(repeats, 1) + pseudo
