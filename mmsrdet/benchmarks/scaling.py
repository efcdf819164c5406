"""How a config's time and memory grow with the boxes in an image, the image's area and the number of images."""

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
from .turns import own_process, peak_bytes


class Load(NamedTuple):
    boxes: int = 10
    area: int = 400 * 300
    images: int = 20


USUAL = Load()
LOADS = {"usual": USUAL} | {
    f"10× {name}": USUAL._replace(**{name: 10 * value}) for name, value in USUAL._asdict().items()
}
LOADS["10× boxes and area"] = USUAL._replace(boxes=10 * USUAL.boxes, area=10 * USUAL.area)


def _write_data(folder: Path, load: Load) -> None:
    rng = np.random.default_rng(0)
    width, height = (round((load.area * shape) ** 0.5) for shape in (4 / 3, 3 / 4))
    (folder / "images").mkdir()
    cv2.imwrite(str(folder / "noise.jpg"), rng.integers(0, 256, (height, width, 3), np.uint8))
    for split in ("train", "val"):
        images = [dict(id=number, file_name=f"{split}{number}.jpg") for number in range(load.images)]
        for image in images:
            os.link(folder / "noise.jpg", folder / "images" / str(image["file_name"]))
        boxes = rng.uniform([0, 0, 8, 8], [width - 48, height - 48, 48, 48], (load.images * load.boxes, 4)).tolist()
        annotations = [dict(id=n, image_id=n // load.boxes, category_id=1, bbox=box) for n, box in enumerate(boxes)]
        write_json(
            folder / f"{split}.json", dict(images=images, annotations=annotations, categories=[dict(id=1, name="a")])
        )


def _measure(config: str, options: Mapping[str, Any], load: Load, steps: int) -> list[float]:
    """A training step's seconds and the peak after it, then the same for validating an image."""
    from .train_speed import Arm, step_times

    with tempfile.TemporaryDirectory() as folder:
        _write_data(Path(folder), load)
        runner, passes = step_times(Arm("", config, None, {**options, "data_root": folder}), 1, Path(folder))
        step, trained = median([next(passes) for _ in range(steps + 1)][1:]), peak_bytes()
        loop = runner.val_loop
        start = time.perf_counter()
        loop.run()
        return [step, trained, (time.perf_counter() - start) / load.images, peak_bytes()]


def scaling_rows(
    config: str, options: Mapping[str, Any], *, steps: int = 3, loads: Mapping[str, Load] = LOADS
) -> list[list[str]]:
    """On images of noise, with the config's first stage as it starts. Each load has its own process."""
    rows = [["Load", "Training step (ms)", "Peak (MB)", "Validation (ms an image)", "Peak after it (MB)"]]
    for name, load in progress(loads.items(), "Loads"):
        with own_process() as worker:
            figures = worker.submit(_measure, config, options, load, steps).result()
        rows.append([name, *(f"{value * unit:.0f}" for value, unit in zip(figures, [1e3, 1e-6] * 2, strict=True))])
    return rows
