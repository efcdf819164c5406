"""How long a config would train on this machine, from a few timed steps."""

import tempfile
import time
from itertools import islice
from pathlib import Path
from statistics import median
from typing import NamedTuple

from torch.utils.data import DataLoader

from ..benchmarks.train_speed import Arm, StepTimer
from ..datasets.dataset import DetectionDataset
from ..engine.config import load_config, stage_configs
from ..engine.validation import VALIDATED_PIXELS, VALIDATIONS
from ..progress import progress

_STEPS, _ROUNDS = 8, 3
_START_SECONDS = 15  # for importing, building and saving, roughly
_VALIDATION_SHARE = 0.4  # what a pixel costs in validation, against training


class Duration(NamedTuple):
    """In seconds."""

    training: float  # grows with the schedule
    fixed: float


def _loading_seconds(loader: DataLoader) -> float:
    """For one batch, once the data set's cache is as full as it will get."""
    dataset = loader.dataset
    assert isinstance(dataset, DetectionDataset)
    dataset.fill_cache()
    batches = iter(loader)
    skipped = min(loader.num_workers, len(loader) - 1)  # these wait for the workers to start
    list(islice(batches, skipped))
    start = time.perf_counter()
    count = len(list(islice(batches, _STEPS)))
    return (time.perf_counter() - start) / count


def duration_of(config: Path, validation_pixels: float) -> Duration:
    """`validation_pixels` is the area of all the validation images as the network sees them."""
    training, fixed = 0.0, _START_SECONDS + 0.0
    with tempfile.TemporaryDirectory() as folder:
        for name, stage in stage_configs(load_config(config)).items():
            timer = StepTimer(Arm(name, str(config), name, {}), _STEPS, Path(folder, name))
            _, *rounds = (timer.seconds_a_step() for _ in progress(range(1 + _ROUNDS), "Timing training steps"))
            step, loader = median(rounds), timer.runner.train_dataloader
            steps = len(loader) * stage.train_cfg.max_epochs
            pixels = sum(image[0].numel() for batch in timer.batches for image in batch["inputs"]) / len(timer.batches)
            validation = _VALIDATION_SHARE * step * validation_pixels / pixels
            interim = min(_VALIDATION_SHARE * VALIDATED_PIXELS * step * steps, (VALIDATIONS - 1) * validation)
            loading = _loading_seconds(loader)
            training += (max(step, loading) if loader.num_workers else step + loading) * steps + interim
            fixed += validation
    return Duration(training, fixed)
