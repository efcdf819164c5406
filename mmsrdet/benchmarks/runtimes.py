"""The ways to run a finished run, ours and the peers'. Each function here runs in a process of its own."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..evaluation.boxes import Metrics
from ..inference import Found, Predictor
from ..inference.found import Model
from ..inference.predict_files import predict_files
from ..inference.predictor import load_image
from ..inference.run_data import score_on_validation
from ..inference.sahi_model import SahiModel
from ..runs.folder import RunFolder
from .turns import peak_bytes


class Arm(NamedTuple):
    name: str
    run: RunFolder
    runtime: str
    tile: int | None = None
    file: Path | None = None  # for "onnx" and "int8"


class Round(NamedTuple):
    latency: float  # seconds an image, from pixels to boxes
    from_files: float  # the same with the decoding, which can overlap
    peak_bytes: int


class StockModel(Model):
    """mmdet's `init_detector` and `inference_detector`."""

    def __init__(self, run: RunFolder) -> None:
        from mmcv.transforms import Compose
        from mmdet.apis import init_detector
        from mmengine.device import get_device

        self.classes = run.classes()
        self.model = init_detector(str(run.config_file), str(run.weights), palette="random", device=get_device())
        self.pipeline = Compose([dict(type="mmdet.LoadImageFromNDArray"), *run.test_pipeline()[1:]])

    def __call__(self, images: Sequence[np.ndarray]) -> list[Found]:
        from mmdet.apis import inference_detector

        each = [inference_detector(self.model, image, self.pipeline).pred_instances.numpy() for image in images]
        return [Found(one.bboxes, one.scores, one.labels) for one in each]


def _predictor(arm: Arm) -> Predictor:
    run, loop = arm.run, arm.run.config().get("val_cfg") or {}
    if arm.runtime == "sahi" or (loop.get("sahi") and arm.runtime in ("stock", "torch")):
        if not (tile := arm.tile or loop.get("tile")):
            raise InputError("the sahi runtime needs --tile")
        return Predictor(SahiModel(run.config_file, run.weights, run.classes(), tile=tile, size=loop.get("size")))
    if arm.runtime == "stock":
        return Predictor(StockModel(run), tile=arm.tile)
    return Predictor(arm.file or run.path, tile=arm.tile)


def timed_rounds(arm: Arm, paths: Sequence[Path], *, from_files: bool) -> Iterator[Round]:
    predictor, images = _predictor(arm), [load_image(path) for path in paths]
    while True:
        time.sleep(0.05)  # for the last arm's threads to fall idle
        start = time.perf_counter()
        for image in images:
            predictor(image)
        middle = time.perf_counter()
        if from_files:
            predictor(paths)
        decoded = (time.perf_counter() - middle) / len(paths) if from_files else np.nan
        yield Round((middle - start) / len(paths), decoded, peak_bytes())


def whole_job(arm: Arm, images: Path) -> None:
    """From a folder to results and pictures, as the `predict` command does it, or mmdet's `DetInferencer`."""
    with tempfile.TemporaryDirectory() as out:
        if arm.runtime == "stock":
            from mmdet.apis import DetInferencer

            inferencer = DetInferencer(str(arm.run.config_file), str(arm.run.weights), palette="random")
            inferencer(str(images), out_dir=out, no_save_pred=False)
        elif problems := predict_files(arm.file or arm.run.path, [images], out, tile=arm.tile)[1]:
            raise InputError(problems[0])


def size_of(arm: Arm, paths: Sequence[Path]) -> tuple[int, float]:
    """The parameters, and the mean FLOPs of convolutions and matrix products for an image, at two to a multiply-add."""
    from torch.utils.flop_counter import FlopCounterMode

    from ..engine.models import load_model
    from ..inference.torch_model import TorchModel

    detector = load_model(arm.run)
    parameters = sum(weight.numel() for weight in detector.parameters())
    if arm.runtime == "sahi" or (arm.run.config().get("val_cfg") or {}).get("sahi"):
        predictor = _predictor(arm._replace(runtime="sahi"))
    else:
        model = TorchModel(detector.requires_grad_(False), arm.run.test_pipeline(), {}, arm.run.tile())
        predictor = Predictor(model, tile=arm.tile)
    with FlopCounterMode(display=False) as counter:
        predictor(paths)
    return parameters, counter.get_total_flops() / len(paths)


def export(arm: Arm, images: Sequence[str]) -> None:
    from ..export.onnx_file import export_onnx

    assert arm.file
    export_onnx(arm.run, arm.file, int8=arm.runtime == "int8", images=images, scored=False)


def score(arm: Arm) -> Metrics:
    return score_on_validation(_predictor(arm), arm.run)
