"""A run's images as its network sees them in validation, but with their boxes."""

from collections.abc import Iterator

from mmcv.transforms import Compose
from mmdet.datasets.transforms import LoadAnnotations
from mmdet.models import BaseDetector
from mmdet.structures import DetDataSample
from torch import Tensor

from ..datasets.dataset import instances_of
from ..datasets.images import check_size, open_record
from ..inference.graph import steps_of
from ..inference.run_data import labels_in
from ..progress import progress
from ..runs.folder import RunFolder


def network_inputs(
    model: BaseDetector, run: RunFolder, split: str, count: int | None
) -> Iterator[tuple[Tensor, DetDataSample]]:
    """The first `count` images of the split, each as a batch of one."""
    labels, decoding = labels_in(run, split), run.decoding()
    index = {name: number for number, name in enumerate(labels.classes)}
    pipeline = Compose([LoadAnnotations(), *steps_of(run.test_pipeline()), dict(type="mmdet.PackDetInputs")])
    for record in progress(labels.records[:count], "Images"):
        check_size(record.path, record.width, record.height)
        pixels = open_record(record, decoding)[:, :]
        shapes = dict.fromkeys(["img_shape", "ori_shape"], pixels.shape[:2])
        packed = pipeline(dict(shapes, img=pixels, scale_factor=(1, 1), instances=instances_of(record, index)))
        batch = model.data_preprocessor({key: [value] for key, value in packed.items()})
        yield batch["inputs"], batch["data_samples"][0]
