"""Scoring a results file against a data set."""

import gc
from inspect import signature
from typing import Any

import numpy as np

from ..datasets.readers import Reader, open_data
from ..datasets.records import Labels
from ..errors import InputError, raise_all
from ..files import PathLike
from .boxes import Detections, Metrics
from .protocols import PROTOCOLS
from .results import read_results


def _read(reader: Reader, results: PathLike, split: str | None) -> tuple[Labels, Detections]:
    labels = reader.read(split or reader.usual_split("val") or next(iter(reader.splits), None))
    held_out = {record.id for record in labels.records}
    # A few of TT100K's test images are filed under train/, so there any image with a detection counts too.
    if split is None and "all" in reader.splits:
        labels = reader.read("all")
    raise_all(labels.source, labels.errors)
    found = read_results(results, labels)
    detected = set(np.unique(found.image).tolist())
    for number, record in enumerate(labels.records):
        if record.id not in held_out and number not in detected:
            record.boxes.clear()
    return labels, found


def evaluate_files(
    protocol: str,
    truth: PathLike,
    results: PathLike,
    *,
    split: str | None = None,
    score_thr: float | None = None,
    **options: Any,
) -> Metrics:
    """Scores the validation split by default. Only YOLO labels, being fractions, need their images."""
    score = PROTOCOLS[protocol]
    accepted = signature(score).parameters
    if unknown := set(options) - set(accepted):
        raise InputError(f"the {protocol} protocol has no {' or '.join(sorted(unknown))} to set")
    # The collector would scan the million small objects of a results file again and again as they are made.
    collecting = gc.isenabled()
    gc.disable()
    try:
        reader = open_data(truth)
        labels, found = _read(reader, results, split)
    finally:
        if collecting:
            gc.enable()
    if score_thr is not None:
        found = found[found.scores >= score_thr]
        options |= {"score_thr": score_thr} if "score_thr" in accepted else {}
    return score(labels, found, **options)
