"""The ways to run a detector, ours and the peers'. All that is here runs in a worker's process."""

import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..datasets.decoding import PLAIN
from ..datasets.records import Labels
from ..errors import InputError
from ..evaluation.boxes import Detections
from ..evaluation.coco import score_coco
from ..inference import Found, Predictor
from ..inference.found import Model
from ..inference.predict_files import predict_files
from ..inference.predictor import load_image
from ..inference.run_data import detect_all, score_on_validation
from ..inference.sahi_model import SahiModel
from ..reports.costs import Cost, Size
from ..reports.results import Scorer, in_percent
from ..runs.folder import RunFolder
from .collages import labelled_collages
from .peers import Peer, detect_with, peer_result
from .turns import median_speed, peak_bytes
from .yolo_model import YoloModel

_OPENVINO = {"openvino": "f32", "openvino-bf16": "bf16"}
EXPORTED = "onnx", "int8", *_OPENVINO


class StockModel(Model):
    """mmdet's `init_detector` and `inference_detector`."""

    fixed_caps = False  # stock MMDetection tiles nothing

    def __init__(self, run: RunFolder) -> None:
        from mmcv.transforms import Compose
        from mmdet.apis import init_detector

        from ..engine.device import default_device

        self.classes, self.decoding = run.classes(), run.decoding()
        self.model = init_detector(str(run.config_file), str(run.weights), palette="random", device=default_device())
        self.pipeline = Compose([dict(type="mmdet.LoadImageFromNDArray"), *run.test_pipeline()[1:]])

    def __call__(self, images: Sequence[np.ndarray]) -> list[Found]:
        from mmdet.apis import inference_detector

        each = [inference_detector(self.model, image, self.pipeline).pred_instances.numpy() for image in images]
        return [Found(one.bboxes, one.scores, one.labels) for one in each]


def _on_collages(run: RunFolder, size: Sequence[int], detect: Callable[[Labels], Detections]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        labels = labelled_collages(run.labels("val"), run.decoding(), size[0], size[1], Path(folder))
        return in_percent(score_coco(labels, detect(labels)))


class RunArm(NamedTuple):
    """A run in one runtime: "stock", "torch", "auto", "sahi", or one of `EXPORTED`."""

    name: str
    run: RunFolder
    runtime: str
    tile: int | None = None
    exported: Path | None = None  # the file, for a runtime that needs one

    def _validation_loop(self) -> dict:
        return self.run.config().get("val_cfg") or {}

    def _sahi_predictor(self) -> Predictor:
        run, loop = self.run, self._validation_loop()
        tile = self.tile or loop.get("tile")
        if not tile:
            raise InputError("the sahi runtime needs --tile")
        return Predictor(SahiModel(run.config_file, run.weights, run.classes(), tile=tile, size=loop.get("size")))

    @property
    def uses_sahi(self) -> bool:
        """A run that was validated through SAHI is run through it, unless it has been exported."""
        return self.runtime == "sahi" or (not self.exported and bool(self._validation_loop().get("sahi")))

    def predictor(self) -> Predictor:
        if self.uses_sahi:
            return self._sahi_predictor()
        if self.runtime in _OPENVINO and self.exported:
            from .openvino_model import OpenVinoModel

            return Predictor(OpenVinoModel(self.exported, _OPENVINO[self.runtime]), tile=self.tile)
        if self.runtime == "stock":
            return Predictor(StockModel(self.run), tile=self.tile)
        return Predictor(
            self.exported or self.run.path, tile=self.tile, runtime="auto" if self.exported else self.runtime
        )

    def export(self, images: Sequence[str]) -> None:
        from ..export.onnx_file import export_onnx

        assert self.exported
        export_onnx(self.run, self.exported, int8=self.runtime == "int8", images=images)

    def size(self, paths: Sequence[Path]) -> Size:
        """The FLOPs are those of convolutions and matrix products in PyTorch, as the mean over the images."""
        from torch.utils.flop_counter import FlopCounterMode

        from ..engine.models import load_model

        parameters = sum(weight.numel() for weight in load_model(self.run).parameters())
        predictor = (
            self._sahi_predictor() if self.uses_sahi else Predictor(self.run.path, tile=self.tile, runtime="torch")
        )
        with FlopCounterMode(display=False) as counter:
            predictor(paths)
        return Size(parameters, counter.get_total_flops() / len(paths))

    def figures(self, size: Sequence[int] | None = None) -> dict[str, float]:
        """COCO's figures in this runtime, in percent, on the run's validation images or on collages of them."""
        predictor = self.predictor()
        if size:
            predictor.decoding = PLAIN  # the collages have been decoded as the run does it
            return _on_collages(self.run, size, partial(detect_all, predictor))
        return in_percent(score_on_validation(predictor, self.run))

    def run_command(self, images: Path) -> None:
        """From a folder to results and pictures, as the `predict` command does it, or mmdet's `DetInferencer`."""
        with tempfile.TemporaryDirectory() as out:
            if self.runtime == "stock":
                from mmdet.apis import DetInferencer

                inferencer = DetInferencer(str(self.run.config_file), str(self.run.weights), palette="random")
                inferencer(str(images), out_dir=out, no_save_pred=False)
                return
            _, problems = predict_files(self.predictor().model, [images], out, tile=self.tile)
            if problems:
                raise InputError(problems[0])


class PeerArm(NamedTuple):
    """A peer's ONNX file. It is scored like the run `scored_like`."""

    name: str
    peer: Peer
    scored_like: RunFolder | None = None
    tile: int | None = None
    runtime: str = "onnx"

    def predictor(self) -> Predictor:
        return Predictor(self.peer.model(), tile=self.tile)

    def size(self, paths: Sequence[Path]) -> Size:
        from .onnx_size import onnx_size

        model = self.peer.model()
        if not isinstance(model, YoloModel):
            return Size(None, None)
        size = onnx_size(model, [load_image(path) for path in paths])
        return size._replace(flops=None) if self.tile else size

    def figures(self, size: Sequence[int] | None = None) -> dict[str, float]:
        assert self.scored_like
        if size:
            return _on_collages(self.scored_like, size, partial(detect_with, self.peer, tile=self.tile))
        scorer = Scorer(self.scored_like)
        scorer.options = {"coco": {}}  # as for the runs beside it
        result = peer_result(self.peer, scorer, tile=self.tile)
        return {key: float(figure) for key, figure in result.figures.items()}


Arm = RunArm | PeerArm
Timings = Sequence[Sequence[float]]  # seconds, by round and image


def cost_of(runtime: str, size: Size, own: Timings, reference: Timings) -> Cost:
    """The latency is the mean of each image's best time, as other work on the machine or its host only adds to it."""
    speed = median_speed([sum(turn) for turn in reference], [sum(turn) for turn in own])
    return Cost(runtime, size, float(np.min(own, axis=0).mean()), speed)


class Stopwatch:
    """An arm's predictor, and the images that it is timed on."""

    def __init__(self, arm: Arm, paths: Sequence[Path]) -> None:
        self.predictor, self.paths = arm.predictor(), paths
        self.images = [load_image(path, self.predictor.model.decoding) for path in paths]

    def _start(self) -> float:
        time.sleep(0.05)  # for the last arm's threads to fall idle
        return time.perf_counter()

    def latencies(self) -> list[float]:
        """Each image's seconds, from decoded pixels to boxes."""
        marks = [self._start()]
        for image in self.images:
            self.predictor(image)
            marks.append(time.perf_counter())
        return np.diff(marks).tolist()

    def throughput(self) -> float:
        """Images a second from files, whose decoding can overlap the detection."""
        start = self._start()
        self.predictor(self.paths)
        return len(self.paths) / (time.perf_counter() - start)

    def peak_bytes(self) -> int:
        return peak_bytes()
