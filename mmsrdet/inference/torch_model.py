"""A detector in PyTorch, as the predictor calls it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmcv.transforms import Compose
from mmdet.models import SingleRoIExtractor
from mmdet.structures import DetDataSample
from mmengine.device import get_device
from mmengine.structures import InstanceData

from ..engine.models import load_model
from ..errors import InputError
from ..models.pooling import PyramidPool
from ..models.stock_heads import inherits
from ..optimize.accelerate import accelerate, keep_compiled_kernels
from ..optimize.folding import fold_batch_norm, replace_modules
from ..runs.folder import RunFolder
from .found import Found, Model
from .graph import DetectionGraph, steps_of, why_no_graph


def streamline(detector: Any) -> None:
    """Make a detector on the CPU quicker, for inference alone. Its results change only by rounding."""
    replace_modules(detector, lambda part: PyramidPool(part) if inherits(part, SingleRoIExtractor, "forward") else None)
    shape = 128, 128
    sample = DetDataSample(
        metainfo=dict(img_shape=shape, ori_shape=shape, batch_input_shape=shape, scale_factor=(1, 1))
    )
    # One small and one large RoI, so that every layer runs.
    sample.proposals = InstanceData(bboxes=torch.tensor([[8.0, 8, 12, 12], [0, 0, 128, 128]]))
    fold_batch_norm(detector, lambda: detector.predict(torch.zeros(1, 3, *shape), [sample]))
    if rpn := getattr(detector, "rpn_head", None):  # it was passed over, as the proposals were given
        fold_batch_norm(rpn, lambda: rpn(detector.extract_feat(torch.zeros(1, 3, *shape))))
    accelerate(detector)


class TorchModel(Model):
    """Any MMDetection detector in eval mode. It uses its own `predict` if `DetectionGraph` cannot express it."""

    def __init__(
        self, detector: Any, pipeline: Sequence[dict], classes: dict[str, int], tile: int | None = None
    ) -> None:
        self.detector, self.classes, self.tile = detector, classes, tile
        self.device = next(detector.parameters()).device
        self.batch_pixels = 0 if self.device.type == "cpu" else 1 << 23
        resizes = [step for step in steps_of(pipeline) if "Resize" in step["type"]]
        factor = 1.0 if not resizes else None if resizes[0].get("scale") else resizes[0].get("scale_factor")
        self.scale = factor and float(np.max(factor))
        self.no_graph = why_no_graph(detector, pipeline)
        self.graph = None if self.no_graph else DetectionGraph(detector, pipeline).eval()
        self.pipeline = Compose([*steps_of(pipeline), dict(type="mmdet.PackDetInputs")]) if self.no_graph else None

    @classmethod
    def of_run(cls, run: RunFolder, device: str | None = None) -> "TorchModel":
        keep_compiled_kernels()
        detector = load_model(run)
        streamline(detector)
        try:
            detector.to(device or get_device())
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"the device {device!r} cannot be used: {error}") from None
        return cls(detector, run.test_pipeline(), run.classes(), run.tile())

    @torch.inference_mode()
    def __call__(self, images: Sequence[np.ndarray]) -> list[Found]:
        if self.graph is not None:
            results = self.graph.batch(torch.from_numpy(np.stack(images)).to(self.device), len(images))
        else:
            assert self.pipeline is not None
            each = [
                dict(img=image, img_shape=image.shape[:2], ori_shape=image.shape[:2], scale_factor=(1, 1))
                for image in images
            ]
            packed = [self.pipeline(one) for one in each]
            samples = self.detector.test_step({key: [one[key] for one in packed] for key in packed[0]})
            ranked = [one.pred_instances[one.pred_instances.scores.argsort(descending=True)] for one in samples]
            results = [(one.bboxes, one.scores, one.labels) for one in ranked]
        return [Found(*(part.cpu().numpy() for part in result)) for result in results]
