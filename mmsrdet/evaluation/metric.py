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
        truth: the `Source` fields of the data set. `mim train` and `mim test` copy them from the loader.
        out_dir: where to write `results.json` and `truth.json`.
    """

    default_prefix = ""

    def __init__(self, *, truth: dict, protocol: str = "coco", out_dir: str | None = None, **options: Any) -> None:
        super().__init__(prefix="")
        if protocol not in PROTOCOLS:
            raise InputError(f"DetectionMetric: protocol is {protocol!r}; choose from {', '.join(PROTOCOLS)}")
        if unknown := set(options) - set(signature(PROTOCOLS[protocol]).parameters):
            raise InputError(f"DetectionMetric: the {protocol} protocol has no option {', '.join(sorted(unknown))}")
        self.source, self.protocol, self.out_dir, self.options = (Source.from_config(truth), protocol, out_dir, options)

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            found = sample["pred_instances"]
            self.results.append((sample["img_id"], *(found[k].cpu().numpy() for k in ("labels", "bboxes", "scores"))))

    def compute_metrics(self, results: list) -> Metrics:
        labels = labels_of(self.source).with_classes(self.dataset_meta["classes"])
        seen = {image_id: rest for image_id, *rest in results}
        labels = replace(labels, records=[record for record in labels.records if record.id in seen])
        found = Detections.of_images([seen[record.id] for record in labels.records])
        if self.out_dir:
            write_json(Path(self.out_dir, "results.json"), found.as_coco(labels))
            write_json(Path(self.out_dir, "truth.json"), labels.as_data())
        return PROTOCOLS[self.protocol](labels, found, **self.options)
