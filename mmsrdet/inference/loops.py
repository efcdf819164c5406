"""Validation and testing through the predictor, so that tiles are scored as they are deployed."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from mmdet.registry import LOOPS
from mmdet.structures import DetDataSample
from mmengine.evaluator import Evaluator
from mmengine.model import is_model_wrapper
from mmengine.runner import Runner, TestLoop, ValLoop
from mmengine.structures import InstanceData
from torch.utils.data import DataLoader

from ..datasets.dataset import DetectionDataset
from ..datasets.decoding import PLAIN
from ..datasets.images import open_record
from ..datasets.records import Record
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
    """Runs `Predictor` on each image file, which is never decoded whole if it is a large TIFF.

    Args:
        tile: the tiles' side in the file's pixels. By default, `Predictor` chooses for each image.
        sahi: lets that package slice instead, and resize each slice to `size`.
    """

    mode: str
    runner: Runner
    evaluator: Evaluator
    dataloader: DataLoader

    def __init__(self, *, tile: int | None = None, sahi: bool = False, size: int | None = None, **loop: Any) -> None:
        if tile is not None or sahi:
            check_tile(tile or 0)
        super().__init__(**loop)
        self.tile, self.sahi, self.size = tile, sahi, size
        self.decoding = PLAIN
        if isinstance(dataset := self.dataloader.dataset, DetectionDataset):
            dataset.with_pixels, self.decoding = False, dataset.decoding

    def _model(self) -> Model:
        model, cfg = self.runner.model, self.runner.cfg
        detector = detector_in(model.module if is_model_wrapper(model) else model)
        if not (self.sahi and self.tile):
            return TorchModel(detector, pipeline_of(cfg[f"{self.mode}_dataloader"]), {}, self.tile)
        with tempfile.TemporaryDirectory() as folder:
            config, weights = Path(folder, "config.py"), Path(folder, "final.pth")
            write_config(config, deployed_run_config(cfg).to_dict(), heading="")
            meta = dict(dataset_meta=self.evaluator.dataset_meta)
            write_checkpoint(weights, dict(meta=meta, state_dict=detector.state_dict()))
            return SahiModel(config, weights, {}, tile=self.tile, size=self.size)

    def _detect(self, sample: DetDataSample) -> InstanceData:
        height, width = sample.ori_shape
        record = sample.get("file") or Record(sample.img_id, sample.img_path, width, height)
        (found,) = self.predictor.detect([open_record(record, self.decoding)])
        boxes, scores, labels = map(torch.from_numpy, (found.boxes, found.scores, found.labels))
        return InstanceData(bboxes=boxes, scores=scores, labels=labels)

    def run_iter(self, idx: int, data_batch: dict[str, Sequence[DetDataSample]]) -> None:
        if idx == 0:
            self.predictor = Predictor(self._model())
        self.runner.call_hook(f"before_{self.mode}_iter", batch_idx=idx, data_batch=data_batch)
        samples = data_batch["data_samples"]
        for sample in samples:
            sample.pred_instances = self._detect(sample)
        self.evaluator.process(data_samples=samples, data_batch=data_batch)
        self.runner.call_hook(f"after_{self.mode}_iter", batch_idx=idx, data_batch=data_batch, outputs=samples)


@LOOPS.register_module()
class TiledValLoop(_Tiled, ValLoop):
    mode = "val"


@LOOPS.register_module()
class TiledTestLoop(_Tiled, TestLoop):
    mode = "test"
