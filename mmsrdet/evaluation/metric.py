"""The protocols as an mmengine metric."""

from collections.abc import Sequence
from dataclasses import replace
from inspect import signature
from pathlib import Path
from typing import Any

from mmdet.registry import METRICS
from mmengine.evaluator import BaseMetric

from ..datasets.source import Source, labels_of
from ..errors import InputError
from ..files import write_json
from .boxes import Detections, Metrics
from .protocols import PROTOCOLS


@METRICS.register_module()
class DetectionMetric(BaseMetric):
    """Scores the images that it is shown. Further options go to the protocol's function.

    Args:
        truth: the `Source` fields of the labels. By default they are those of the loader's `DetectionDataset`.
        protocol: a name in `PROTOCOLS`, such as "coco" or "voc".
        out_dir: where to write `results.json` and `truth.json`.

    Its figures are fractions under flat names, such as "coco/bbox_mAP_s", with None for an empty size bin.
    """

    default_prefix = ""

    def __init__(
        self, *, truth: dict | None = None, protocol: str = "coco", out_dir: str | None = None, **options: Any
    ) -> None:
        super().__init__(prefix="")
        if protocol not in PROTOCOLS:
            raise InputError(f"DetectionMetric: protocol is {protocol!r}; choose from {', '.join(PROTOCOLS)}")
        if unknown := set(options) - set(signature(PROTOCOLS[protocol]).parameters):
            raise InputError(f"DetectionMetric: the {protocol} protocol has no option {', '.join(sorted(unknown))}")
        self.truth = truth
        self.protocol = protocol
        self.out_dir = out_dir
        self.options = options

    @property
    def dataset_meta(self) -> dict:
        return self._dataset_meta

    @dataset_meta.setter
    def dataset_meta(self, meta: dict) -> None:
        """A loop hands this over as it is built, which is before any training."""
        if not (truth := self.truth or meta.get("source")):
            raise InputError(
                "DetectionMetric scores one DetectionDataset with test_mode=True; for others, use mmdet's metrics"
            )
        self._dataset_meta = meta
        self.source = Source.from_config(truth)

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            found = sample["pred_instances"]
            arrays = [found[field].cpu().numpy() for field in ("labels", "bboxes", "scores")]
            self.results.append((sample["img_id"], arrays))

    def compute_metrics(self, results: list) -> Metrics:
        labels = labels_of(self.source).with_classes(self.dataset_meta["classes"])
        seen = dict(results)
        labels = replace(labels, records=[record for record in labels.records if record.id in seen])
        found = Detections.of_images([seen[record.id] for record in labels.records])
        if self.out_dir:
            write_json(Path(self.out_dir, "results.json"), found.as_coco(labels))
            write_json(Path(self.out_dir, "truth.json"), labels.as_data())
        return PROTOCOLS[self.protocol](labels, found, **self.options)
