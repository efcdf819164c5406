"""What runs cost as `predict` runs them, measured in this process and in a few seconds."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import psutil

from ..datasets.images import inspect
from ..inference.onnx_model import OnnxModel
from ..inference.run_data import sample_images
from ..reports.costs import Cost
from ..reports.page import counted
from ..reports.run_sets import first_seeds
from ..runs.folder import RunFolder
from .runtimes import RunArm, Stopwatch, cost_of
from .turns import in_rounds

_IMAGES, _PIXELS = 6, 8e6  # at most, but for one image
_ROUNDS, _SECONDS_EACH = 5, 3  # at most, but for one round
_BUSY_PERCENT = 40


def _few_images(run: RunFolder) -> list[Path]:
    paths = sample_images(run, _IMAGES, split="val")
    headers = [inspect(path, whole=False) for path in paths]
    pixels = np.cumsum([header.width * header.height for header in headers])
    return paths[: max(int((pixels <= _PIXELS).sum()), 1)]


def _conditions(images: Sequence[np.ndarray]) -> str:
    height, width = sorted(image.shape[:2] for image in images)[len(images) // 2]
    text = f"Timed on {counted(len(images), 'image')} of about {width}×{height} px, one at a time."
    time.sleep(0.1)  # for our own threads to fall idle
    if psutil.cpu_percent(0.2) > _BUSY_PERCENT:
        text += " Other programs kept the machine busy, so the model is quicker than this."
    return text


def quick_costs(runs: Sequence[RunFolder]) -> dict[str, Cost]:
    """The cost of each row's first seed, by the row's name. They take turns on the first run's validation images."""
    paths = _few_images(runs[0])
    arms = [RunArm(name, run, "auto") for name, run in first_seeds(runs).items()]
    watches = [Stopwatch(arm, paths) for arm in arms]
    timings = in_rounds(lambda: [watch.latencies() for watch in watches], _ROUNDS, _SECONDS_EACH * len(arms))
    costs, conditions = {}, _conditions(watches[0].images)
    for arm, watch, own in zip(arms, watches, timings, strict=True):
        runtime = "onnx" if isinstance(watch.predictor.model, OnnxModel) else "torch"
        costs[arm.name] = cost_of(runtime, arm.size(paths), own, timings[0])._replace(conditions=conditions)
    return costs
