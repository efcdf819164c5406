"""What finished runs cost: parameters, FLOPs, latency, throughput and memory."""

import shutil
import tempfile
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import cv2
import numpy as np

from ..datasets.images import check_size
from ..inference.predictor import load_image
from ..inference.run_data import sample_images
from ..progress import progress
from ..runs.folder import RunFolder
from . import runtimes
from .runtimes import Arm
from .turns import own_process, take_turns


class Cost(NamedTuple):
    parameters: int
    flops: float
    latency: float  # seconds
    ratio: float  # the first arm's latency over this one's, as the median over rounds
    throughput: float  # images a second, from files
    peak_bytes: int
    command: float | None = None  # seconds for a whole job, from the start of its process

    def cells(self) -> dict[str, str]:
        sizes = {"Parameters (M)": f"{self.parameters / 1e6:.2f}", "GFLOPs": f"{self.flops / 1e9:.1f}"}
        return sizes | {"Latency (ms)": f"{1000 * self.latency:.1f}"}


def collage(paths: Sequence[Path], width: int, height: int) -> np.ndarray:
    """An image of this size, filled with these in turn, so that objects keep their size."""
    canvas, top, number = np.zeros((height, width, 3), np.uint8), 0, 0
    while top < height:
        left, tallest = 0, 0
        while left < width:
            piece = load_image(paths[number % len(paths)])[: height - top, : width - left]
            canvas[top : top + piece.shape[0], left : left + piece.shape[1]] = piece
            left, tallest, number = left + piece.shape[1], max(tallest, piece.shape[0]), number + 1
        top += tallest
    return canvas


def _images(run: RunFolder, images: Sequence[str], size: Sequence[int] | None, count: int, folder: Path) -> list[Path]:
    if not size:
        return sample_images(images or run, count, split="val")
    check_size("--size", *size)
    paths = sample_images(images or run, 64, split="val")
    made = [folder / f"{number}.jpg" for number in range(int(np.clip(4e6 // np.prod(size), 1, count)))]
    for number, path in enumerate(made):
        start = number * len(paths) // len(made)
        cv2.imwrite(str(path), collage(paths[start:] + paths[:start], *size))
    return made


def _whole_jobs(arms: Sequence[Arm], paths: Sequence[Path], count: int, folder: Path) -> list[float]:
    folder.mkdir()
    for number in range(count):
        path = paths[number % len(paths)]
        shutil.copyfile(path, folder / f"{number}{path.suffix}")
    seconds = []
    for arm in progress(arms, "Commands"):
        start = time.perf_counter()
        with own_process() as worker:
            worker.submit(runtimes.whole_job, arm, folder).result()
        seconds.append(time.perf_counter() - start)
    return seconds


def measure(
    arms: Sequence[Arm],
    *,
    images: Sequence[str] = (),
    size: Sequence[int] | None = None,
    count: int = 12,
    rounds: int = 5,
    scored: bool = False,
    from_files: bool = True,
    command_images: int = 0,
) -> tuple[list[Cost], list[dict]]:
    """Each arm's cost on the same images, by default the first run's validation ones, and its metrics if `scored`."""
    with tempfile.TemporaryDirectory() as folder:
        paths = _images(arms[0].run, images, size, count, Path(folder))
        files = [Path(folder, f"{n}.onnx") if arm.runtime in ("onnx", "int8") else None for n, arm in enumerate(arms)]
        arms = [arm._replace(file=file) for arm, file in zip(arms, files, strict=True)]
        sizes: dict[tuple, tuple[int, float]] = {}
        with own_process() as worker:
            for arm in progress(arms, "Preparing"):
                if arm.file:
                    worker.submit(runtimes.export, arm, images).result()
                if (key := (arm.run, arm.runtime == "sahi")) not in sizes:
                    sizes[key] = worker.submit(runtimes.size_of, arm, paths).result()
            metrics = [worker.submit(runtimes.score, arm).result() for arm in arms if scored]
        timed = take_turns([partial(runtimes.timed_rounds, arm, paths, from_files=from_files) for arm in arms], rounds)
        jobs = _whole_jobs(arms, paths, command_images, Path(folder, "job")) if command_images else [None] * len(arms)
    costs = [
        Cost(
            *sizes[arm.run, arm.runtime == "sahi"],
            latency=median(one.latency for one in own),
            ratio=median(first.latency / one.latency for first, one in zip(timed[0], own, strict=True)),
            throughput=1 / median(one.from_files for one in own),
            peak_bytes=own[-1].peak_bytes,
            command=job,
        )
        for arm, own, job in zip(arms, timed, jobs, strict=True)
    ]
    return costs, metrics


def measure_runs(arms: Mapping[str, list[RunFolder]], *, count: int = 12, rounds: int = 5) -> dict[str, Cost]:
    """The cost of each arm's first run in our PyTorch predictor, without its throughput."""
    firsts = [Arm(name, runs[0], "torch") for name, runs in arms.items()]
    costs, _ = measure(firsts, count=count, rounds=rounds, from_files=False)
    return dict(zip(arms, costs, strict=True))


def speed_rows(arms: Sequence[Arm], costs: Sequence[Cost], metrics: Sequence[dict]) -> list[list[str]]:
    scores = {"AP": "coco/bbox_mAP", "AP_s": "coco/bbox_mAP_s"} if metrics else {}
    rows = [["Run", "Runtime", *costs[0].cells(), "Speed", "Images/s", "Peak memory (MB)", *scores]]
    if first := costs[0].command:
        rows[0] += ["Command (s)", "Its speed"]
    for number, (arm, cost) in enumerate(zip(arms, costs, strict=True)):
        rest = [f"{cost.ratio:.2f}×", f"{cost.throughput:.3g}", f"{cost.peak_bytes / 1e6:.0f}"]
        figures = [metrics[number][key] for key in scores.values()]
        rest += ["n/a" if figure is None else f"{100 * figure:.1f}" for figure in figures]
        if first and cost.command:
            rest += [f"{cost.command:.1f}", f"{first / cost.command:.2f}×"]
        rows.append([arm.name, arm.runtime, *cost.cells().values(), *rest])
    return rows
