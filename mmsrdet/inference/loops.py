"""Validation and testing through the predictor, so that tiles are scored as they are deployed."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from mmdet.registry import LOOPS
from mmengine.runner import TestLoop, ValLoop
from mmengine.structures import InstanceData

from ..datasets.images import read_image
from ..engine.models import detector_in
from ..engine.training import deployed_run_config
from ..runs.checkpoints import write_checkpoint
from ..runs.config_files import pipeline_of, write_config
from .found import Model
from .predictor import Predictor
from .sahi_model import SahiModel
from .tiling import check_tile
from .torch_model import TorchModel


class _Tiled:
    """`tile` is in the pixels of the image file. With `sahi`, that package slices and resizes each slice to `size`."""

    mode: str
    runner: Any
    evaluator: Any

    def __init__(self, *, tile: int, sahi: bool = False, size: int | None = None, **loop: Any) -> None:
        check_tile(tile)
        super().__init__(**loop)
        self.tile, self.sahi, self.size = tile, sahi, size

    def _model(self) -> Model:
        detector, cfg = detector_in(self.runner.bare_model), self.runner.cfg
        if not self.sahi:
            return TorchModel(detector, pipeline_of(cfg[f"{self.mode}_dataloader"]), {}, self.tile)
        with tempfile.TemporaryDirectory() as folder:
            config, weights = Path(folder, "config.py"), Path(folder, "final.pth")
            write_config(config, deployed_run_config(cfg).to_dict(), heading="")
            meta = dict(dataset_meta=self.evaluator.dataset_meta)
            write_checkpoint(weights, dict(meta=meta, state_dict=detector.state_dict()))
            return SahiModel(config, weights, {}, tile=self.tile, size=self.size)

    def run_iter(self, idx: int, data_batch: dict[str, Sequence]) -> None:
        if idx == 0:
            self.predictor = Predictor(self._model())
        self.runner.call_hook(f"before_{self.mode}_iter", batch_idx=idx, data_batch=data_batch)
        samples = data_batch["data_samples"]
        for sample in samples:
            found = self.predictor(read_image(sample.img_path, stated=tuple(sample.ori_shape)))
            boxes, scores, labels = map(torch.from_numpy, (found.boxes, found.scores, found.labels))
            sample.pred_instances = InstanceData(bboxes=boxes, scores=scores, labels=labels)
        self.evaluator.process(data_samples=samples, data_batch=data_batch)
        self.runner.call_hook(f"after_{self.mode}_iter", batch_idx=idx, data_batch=data_batch, outputs=samples)


@LOOPS.register_module()
class TiledValLoop(_Tiled, ValLoop):
    mode = "val"


@LOOPS.register_module()
class TiledTestLoop(_Tiled, TestLoop):
    mode = "test"
