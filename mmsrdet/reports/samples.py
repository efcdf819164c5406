"""A run's images as its network sees them in validation, but with their boxes."""

from collections.abc import Iterator

from mmdet.datasets.transforms import LoadAnnotations
from mmdet.models import BaseDetector
from mmdet.registry import DATASETS
from mmdet.structures import DetDataSample
from torch import Tensor

from ..progress import progress
from ..runs.folder import RunFolder


def network_inputs(
    model: BaseDetector, run: RunFolder, split: str, count: int | None
) -> Iterator[tuple[Tensor, DetDataSample]]:
    """The first `count` images of the split, each as a batch of one."""
    run.labels(split)  # for its errors
    *steps, pack = run.test_pipeline()
    options = dict(pipeline=[LoadAnnotations(), *steps, pack], test_mode=True)
    dataset = DATASETS.build({**run.config()[f"{split}_dataloader"].dataset, **options})
    for index in progress(range(len(dataset))[:count], "Images"):
        batch = model.data_preprocessor({key: [value] for key, value in dataset[index].items()})
        yield batch["inputs"], batch["data_samples"][0]
