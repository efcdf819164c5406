"""A detector in PyTorch, as the predictor calls it."""

from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
import torch
from mmcv.transforms import Compose
from mmdet.models.detectors import BaseDetector

from ..engine.device import default_device
from ..engine.models import load_model
from ..errors import InputError
from ..models.caps import cap_area_of, grow_caps_in_predict
from ..models.detections import ScoredBoxes
from ..optimize.accelerate import accelerate, streamline
from ..optimize.cores import sharing_cores
from ..optimize.process import warming_up
from ..runs.cap_area import area_of_run, settle_cap_area
from ..runs.folder import RunFolder
from .found import Found, Model
from .graph import DetectionGraph, steps_of, why_no_graph


def _scale_of(pipeline: Sequence[dict]) -> float | None:
    """By how much the pipeline resizes, or None if it resizes every image to one size."""
    resize = next((step for step in steps_of(pipeline) if "Resize" in step["type"]), None)
    if resize is None:
        return 1.0
    if resize.get("scale") or not resize.get("scale_factor"):
        return None
    return float(np.max(resize["scale_factor"]))


class TorchModel(Model):
    """Any MMDetection detector in eval mode. It uses its own `predict` if `DetectionGraph` cannot express it."""

    def __init__(
        self, detector: BaseDetector, pipeline: Sequence[dict], classes: dict[str, int], tile: int | None = None
    ) -> None:
        self.detector, self.classes, self.tile = detector, classes, tile
        self.device = next(detector.parameters()).device
        self.batch_pixels = 0 if self.device.type == "cpu" else 1 << 23
        self.scale = _scale_of(pipeline)
        self.fixed_caps = cap_area_of(detector) is None
        self.no_graph = why_no_graph(detector, pipeline)
        self.graph = None if self.no_graph else DetectionGraph(detector, pipeline).eval()
        if self.graph is None:
            self.pipeline = Compose([*steps_of(pipeline), dict(type="mmdet.PackDetInputs")])
            grow_caps_in_predict(detector)

    @classmethod
    def of_run(cls, run: RunFolder, device: str | None = None) -> TorchModel:
        """A run's model, made as quick as it can be for inference."""
        cfg = run.config()
        with warming_up() if cfg.get("accelerate") else nullcontext():
            detector = load_model(run)
            streamline(detector)
        if cfg.get("accelerate", True):
            accelerate(detector)
        settle_cap_area(cfg, lambda: area_of_run(run))
        if "cap_area" in (cfg.model.get("test_cfg") or {}):
            detector.test_cfg["cap_area"] = cfg.model.test_cfg.cap_area
        try:
            detector.to(device or default_device())
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"the device {device!r} cannot be used: {error}") from None
        model = cls(detector, run.test_pipeline(), run.classes(), run.tile())
        model.decoding, model.thresholds = run.decoding(), run.thresholds()
        return model

    @sharing_cores()
    @torch.inference_mode()
    def __call__(self, images: Sequence[np.ndarray]) -> list[Found]:
        if self.graph is None:
            results = self._by_its_own_predict(images)
        else:
            results = self.graph.batch(torch.from_numpy(np.stack(images)).to(self.device), len(images))
        return [Found(*(field.cpu().numpy() for field in found)) for found in results]

    def _by_its_own_predict(self, images: Sequence[np.ndarray]) -> list[ScoredBoxes]:
        packed = [
            self.pipeline(dict(img=image, img_shape=image.shape[:2], ori_shape=image.shape[:2], scale_factor=(1, 1)))
            for image in images
        ]
        samples = self.detector.test_step({key: [one[key] for one in packed] for key in packed[0]})
        each = [ScoredBoxes.from_instances(sample.pred_instances) for sample in samples]
        return [found.take(found.scores.argsort(descending=True)) for found in each]
