"""What detectors cost: parameters, FLOPs, latency, throughput and memory."""

import shutil
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from ..datasets.images import check_size
from ..errors import InputError
from ..inference.run_data import sample_images
from ..progress import progress
from ..reports.costs import Cost, Size
from ..reports.run_sets import first_seeds, split_seed
from ..reports.tables import percent_cell, rows_of_cells
from ..runs.folder import RunFolder
from .collages import collages
from .peers import Peer
from .runtimes import EXPORTED, Arm, PeerArm, RunArm, Stopwatch, cost_of
from .turns import Turns, megabytes_cell, own_process, taking_turns

ImageSource = RunFolder | Sequence[str]  # a run's validation images, or files and folders

_ROUNDS = 30
_SECONDS_EACH = 15  # an arm's share of the time after which no further round begins
_THROUGHPUT_ROUNDS = 3
_COLLAGE_PIXELS = 4e6  # in all the collages together, unless one alone has more
_COLLAGE_SOURCES = 64
_SCORES = {"AP": "coco/bbox_mAP", "AP_s": "coco/bbox_mAP_s"}


def _write_collages(source: ImageSource, width: int, height: int, count: int, folder: Path) -> list[Path]:
    check_size("--size", width, height)
    paths = sample_images(source, _COLLAGE_SOURCES, split="val")
    count = int(np.clip(_COLLAGE_PIXELS // (width * height), 1, count))
    files = [folder / f"{number}.jpg" for number in range(count)]
    for file, pixels in zip(files, collages(paths, width, height, count), strict=True):
        cv2.imwrite(str(file), pixels)
    return files


def _prepare(
    arms: Sequence[Arm], paths: Sequence[Path], images: Sequence[str], folder: Path
) -> tuple[list[Arm], list[Size]]:
    """The arms with their exports made in `folder`, and their sizes. `images` stand in for the runs' own data."""
    for arm in arms:
        if isinstance(arm, PeerArm):
            arm.peer.model()  # so that a file is refused before any long work
    ready: list[Arm] = []
    sizes: list[Size] = []
    counted: dict[object, Size] = {}
    with own_process() as worker:
        for number, arm in enumerate(progress(arms, "Preparing")):
            if isinstance(arm, RunArm) and arm.runtime in EXPORTED:
                arm = arm._replace(exported=folder / f"{number}.onnx")
                worker.submit(arm.export, images).result()
            network = (arm.run, arm.uses_sahi) if isinstance(arm, RunArm) else arm.peer
            if network not in counted:
                counted[network] = worker.submit(arm.size, paths).result()
            ready.append(arm)
            sizes.append(counted[network])
    return ready, sizes


def _costs(arms: Sequence[Arm], sizes: Sequence[Size], turns: Turns[Stopwatch], rounds: int) -> list[Cost]:
    timings = turns.rounds(Stopwatch.latencies, rounds, _SECONDS_EACH * len(arms))
    return [cost_of(arm.runtime, size, own, timings[0]) for arm, size, own in zip(arms, sizes, timings, strict=True)]


def measure_rows(
    runs: Sequence[RunFolder],
    peers: Sequence[Peer] = (),
    *,
    runtime: str = "torch",
    images_of: RunFolder | None = None,
    count: int = 12,
    rounds: int = _ROUNDS,
) -> dict[str, Cost]:
    """The cost of each row's first seed, by the row's name, from one timing run.

    The images are validation images of the run `images_of`, which by default is the first.
    """
    rows: dict[str, Arm] = {name: RunArm(name, run, runtime) for name, run in first_seeds(runs).items()}
    for peer in peers:
        name = split_seed(peer.name).name
        if peer.onnx:
            rows.setdefault(name, PeerArm(name, peer))
    if not rows:
        raise InputError("--speed needs a run folder, or a peer with an ONNX file")
    paths = sample_images(images_of or runs[0], count, split="val")
    with tempfile.TemporaryDirectory() as folder:
        arms, sizes = _prepare(list(rows.values()), paths, (), Path(folder))
        with taking_turns([partial(Stopwatch, arm, paths) for arm in arms]) as turns:
            return dict(zip(rows, _costs(arms, sizes, turns, rounds), strict=True))


def _score_cells(arms: Sequence[Arm], size: Sequence[int] | None) -> list[dict[str, str]]:
    with own_process() as worker:
        each = [worker.submit(arm.figures, size).result() for arm in arms]
    return [{heading: percent_cell(figures[key] / 100) for heading, key in _SCORES.items()} for figures in each]


def _command_cells(arms: Sequence[Arm], paths: Sequence[Path], count: int, folder: Path) -> list[dict[str, str]]:
    """For `count` copies of the images, from the start of a new process."""
    folder.mkdir()
    for number in range(count):
        path = paths[number % len(paths)]
        shutil.copyfile(path, folder / f"{number}{path.suffix}")
    seconds = []
    for arm in progress(arms, "Commands"):
        assert isinstance(arm, RunArm)
        start = time.perf_counter()
        with own_process() as worker:
            worker.submit(arm.run_command, folder).result()
        seconds.append(time.perf_counter() - start)
    return [{"Command (s)": f"{own:.1f}", "Its speed": f"{seconds[0] / own:.2f}×"} for own in seconds]


def _timing_cells(arms: Sequence[Arm], sizes: Sequence[Size], paths: Sequence[Path], rounds: int) -> list[dict]:
    with taking_turns([partial(Stopwatch, arm, paths) for arm in arms]) as turns:
        costs = _costs(arms, sizes, turns, rounds)
        throughputs = turns.rounds(Stopwatch.throughput, min(rounds, _THROUGHPUT_ROUNDS), _SECONDS_EACH * len(arms) / 3)
        peaks = turns.once(Stopwatch.peak_bytes)
    return [
        {
            "Run": arm.name,
            "Runtime": arm.runtime,
            **cost.cells(),
            "Speed": f"{cost.speed:.2f}×",
            "Images/s": f"{max(throughput):.3g}",
            "Peak memory (MB)": megabytes_cell(peak),
        }
        for arm, cost, throughput, peak in zip(arms, costs, throughputs, peaks, strict=True)
    ]


def speed_rows(
    arms: Sequence[Arm],
    source: ImageSource,
    *,
    size: Sequence[int] | None = None,
    count: int = 12,
    rounds: int = _ROUNDS,
    scored: bool = False,
    command_images: int | None = None,
) -> list[list[str]]:
    """A row for each arm, all timed in turn on the same images.

    Args:
        size: the width and height of collages that are timed and scored in place of the images.
        scored: adds AP and AP_s.
        command_images: adds the time of a whole command on this many images. The arms must all be runs.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if size:
            paths = _write_collages(source, size[0], size[1], count, folder)
        else:
            paths = sample_images(source, count, split="val")
        arms, sizes = _prepare(arms, paths, () if isinstance(source, RunFolder) else source, folder)
        more = [_score_cells(arms, size)] if scored else []
        rows = _timing_cells(arms, sizes, paths, rounds)
        if command_images:
            more.append(_command_cells(arms, paths, command_images, folder / "command"))
    for columns in more:
        for row, cells in zip(rows, columns, strict=True):
            row.update(cells)
    return rows_of_cells(rows)
