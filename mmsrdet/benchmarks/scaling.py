"""How a config's time and memory grow with the boxes in an image, the image's area and the number of images."""

import math
import os
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import cv2
import numpy as np

from ..files import write_json
from ..progress import progress
from ..reports.tables import rows_of_cells
from .train_speed import Arm, StepTimer
from .turns import megabytes_cell, own_process, peak_bytes


class Load(NamedTuple):
    boxes: int = 10
    area: int = 400 * 300
    images: int = 20


USUAL = Load()
LOADS = {
    "usual": USUAL,
    "10× boxes": Load(boxes=10 * USUAL.boxes),
    "10× area": Load(area=10 * USUAL.area),
    "10× images": Load(images=10 * USUAL.images),
    "10× boxes and area": Load(boxes=10 * USUAL.boxes, area=10 * USUAL.area),
}
_SMALLEST_BOX, _LARGEST_BOX = 8, 48


def write_load(folder: Path, load: Load) -> None:
    """A COCO data set of 4:3 images. Those of a split are links to one image of noise."""
    rng = np.random.default_rng(0)
    width, height = round(math.sqrt(load.area * 4 / 3)), round(math.sqrt(load.area * 3 / 4))
    (folder / "images").mkdir()
    for split in ("train", "val"):
        noise = folder / f"{split}.jpg"
        cv2.imwrite(str(noise), rng.integers(0, 256, (height, width, 3), np.uint8))
        names = [f"{split}{number}.jpg" for number in range(load.images)]
        for name in names:
            os.link(noise, folder / "images" / name)
        corners = rng.uniform(0, [width - _LARGEST_BOX, height - _LARGEST_BOX], (load.images * load.boxes, 2))
        boxes = np.hstack([corners, rng.uniform(_SMALLEST_BOX, _LARGEST_BOX, corners.shape)]).tolist()
        labels = dict(
            images=[dict(id=number, file_name=name) for number, name in enumerate(names)],
            annotations=[dict(id=n, image_id=n // load.boxes, category_id=1, bbox=box) for n, box in enumerate(boxes)],
            categories=[dict(id=1, name="a")],
        )
        write_json(folder / f"{split}.json", labels)


def _measure(config: str, options: Mapping[str, Any], load: Load, steps: int) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        write_load(Path(folder), load)
        timer = StepTimer(Arm("", config, None, {**options, "data_root": folder}), 1, Path(folder))
        timer.seconds_a_step()  # to warm up
        step = median(timer.seconds_a_step() for _ in range(steps))
        training_peak = peak_bytes()
        loop = timer.runner.val_loop
        start = time.perf_counter()
        loop.run()
        validation = (time.perf_counter() - start) / load.images
    return {
        "Training step (ms)": f"{1000 * step:.0f}",
        "Peak (MB)": megabytes_cell(training_peak),
        "Validation (ms an image)": f"{1000 * validation:.0f}",
        "Peak after it (MB)": megabytes_cell(peak_bytes()),
    }


def scaling_rows(
    config: str, options: Mapping[str, Any], *, steps: int = 3, loads: Mapping[str, Load] = LOADS
) -> list[list[str]]:
    """On images of noise, with the config's first stage as it starts. Each load has its own process."""
    rows = []
    for name, load in progress(loads.items(), "Loads"):
        with own_process() as worker:
            rows.append({"Load": name, **worker.submit(_measure, config, options, load, steps).result()})
    return rows_of_cells(rows)
