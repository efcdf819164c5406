"""Runs that are compared: their names, their seeds, and the labels that they were all scored on."""

import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..datasets.records import Labels
from ..errors import InputError
from ..evaluation.results import without_collector
from ..files import read_json
from ..runs.config_files import walk
from ..runs.folder import RunFolder
from ..runs.stages import BEST

THRESHOLD = "tt100k/score_thr"
_CHECKPOINT_FOLDER = re.compile(rf"{BEST}|(.+)_[0-9a-f]{{6}}")


def is_setting(key: str) -> bool:
    """Whether this entry of a run's metrics says how it was scored, and is not a figure."""
    return key == THRESHOLD or key.endswith("/max_detections")


class SeededName(NamedTuple):
    name: str
    seed: str  # empty if the name states none


def split_seed(name: str) -> SeededName:
    """Takes an ending such as `_seed1` off a name."""
    match = re.fullmatch(r"(.+)[_-]seed(\d+)", name, re.DOTALL)
    return SeededName(match[1], match[2]) if match else SeededName(name, "")


def _run_and_checkpoint(folder: RunFolder) -> tuple[Path, str]:
    """A checkpoint's run, and its place in that run, such as "best" or "train/epoch_7". Else the folder, and ""."""
    path = Path(os.path.abspath(folder.path))
    if folder.recipe.is_file() or not (match := _CHECKPOINT_FOLDER.fullmatch(path.name)):
        return path, ""
    run = next((parent for parent in path.parents[:2] if RunFolder(parent).recipe.is_file()), None)
    return (run, path.with_name(match[1] or BEST).relative_to(run).as_posix()) if run else (path, "")


def names_of(runs: Sequence[RunFolder]) -> dict[str, RunFolder]:
    """Each run once, by its path from the folder that they share. A seed stays at the end of a checkpoint's name."""
    distinct = {os.path.abspath(run.path): run for run in runs}
    if not distinct:
        return {}
    places = list(map(_run_and_checkpoint, distinct.values()))
    root = os.path.commonpath([path.parent for path, _ in places])
    named: dict[str, RunFolder] = {}
    for (path, checkpoint), run in zip(places, distinct.values(), strict=True):
        name = path.relative_to(root).as_posix()
        if checkpoint:
            row, seed = split_seed(name)
            name = f"{row}/{checkpoint}" + (f"_seed{seed}" if seed else "")
        named[str(run.path) if name in named else name] = run
    return named


def first_seeds(runs: Sequence[RunFolder]) -> dict[str, RunFolder]:
    """The first run of each row, by the row's name. Runs whose names differ only in the seed are one row."""
    firsts: dict[str, RunFolder] = {}
    for name, run in names_of(runs).items():
        firsts.setdefault(split_seed(name).name, run)
    return firsts


@without_collector()
def saved_truth(run: RunFolder) -> Labels | None:
    """The labels that the run was scored on. Only `DetectionMetric` saves them."""
    return Labels.from_data(read_json(run.truth), str(run.truth)) if run.truth.is_file() else None


def digest(content: bytes) -> str:
    """A short name for `content`. The letter keeps a spreadsheet from taking it for a number."""
    return "h" + hashlib.sha256(content).hexdigest()[:12]


def labels_digest(labels: Labels, threshold: float | None = None) -> str:
    """Equal for the same images, in the same order and with the same boxes, wherever their files are."""
    images = [
        (str(record.id), [(box.name, [float(edge) for edge in box.corners], bool(box.ignore)) for box in record.boxes])
        for record in labels.records
    ]
    return digest(ascii((images, threshold)).encode())


def _named_data(run: RunFolder) -> list[tuple[str, str | None]]:
    """The path and the split of each validation set in the run's config."""
    named = []
    for _, part in walk(run.config().get("val_dataloader")):
        if path := os.path.join(part.get("data_root") or "", part.get("ann_file") or ""):
            named.append((os.path.normpath(path), part.get("split")))
    return named


def shared_truth(runs: Sequence[RunFolder]) -> Labels | None:
    """The labels that all were scored on, if all saved them. Raises if the data or the threshold differs."""
    truths = [truth for truth in map(saved_truth, runs) if truth is not None]
    all_saved = len(truths) == len(runs)
    data = [labels_digest(truth) for truth in truths] if all_saved else [repr(_named_data(run)) for run in runs]
    first = runs[0]
    for run, own in zip(runs, data, strict=True):
        if own != data[0]:
            raise InputError(f"{run.path} and {first.path} were scored on different data")
        if run.metrics().get(THRESHOLD) != first.metrics().get(THRESHOLD):
            raise InputError(f"{run.path} and {first.path} were scored at different thresholds")
    return truths[0] if all_saved else None


def required_truth(runs: Sequence[RunFolder], purpose: str) -> Labels:
    """`shared_truth`, for a `purpose` that cannot do without it."""
    truth = shared_truth(runs)
    if truth is None:
        lacking = next(run for run in runs if not run.truth.is_file())
        raise InputError(f"{lacking.path}: has no saved labels, which {purpose} needs; DetectionMetric saves them")
    return truth
