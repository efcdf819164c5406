"""Scoring a results file against a data set."""

import math
import os
from collections.abc import Callable
from contextlib import suppress
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np

from ..datasets.checks import check_images, note_lines
from ..datasets.frames import check_result_frames, settle_frame
from ..datasets.holdout import by_image, by_scene
from ..datasets.images import SUFFIXES, inspect
from ..datasets.readers import Reader, open_data
from ..datasets.readers.finding import Tree, data_folder
from ..datasets.readers.roles import role_of
from ..datasets.records import Labels
from ..datasets.splits import HOLDOUT, required_split
from ..errors import InputError, raise_all
from ..files import PathLike, read_json
from .boxes import Detections, Metrics
from .image_names import NOT_SCORED, match_images
from .other_splits import POOR, agreement, best_other_split, images_in
from .protocols import PROTOCOLS
from .results import Results, as_detections, load_results, without_collector

_COINCIDENCE = 0.03  # results are a holdout's only if they would lie within it by chance less often than this
Say = Callable[[str], None]


def _saved_truth(results: Path) -> Labels | None:
    """What a run or a test was scored on, if `results` is its file."""
    file = results.with_name("truth.json")
    data = read_json(file) if results.name == "results.json" and file.is_file() else None
    if isinstance(data, dict) and data.keys() == {"classes", "images"}:
        return Labels.from_data(data, str(file))
    return None


def _split_of_run(reader: Reader, saved: Labels) -> str | None:
    """The split that has a run's images. Several may have its ids, and then most boxes must agree too."""
    boxes = {record.id: {box.corners for box in record.boxes} for record in saved.records}
    agreeing = {}
    for split in reader.splits:
        with suppress(InputError):
            records = [record for record in reader.read(split, find_images=False).records if record.id in boxes]
            if len(records) == len(boxes):
                agreeing[split] = sum({box.corners for box in record.boxes} == boxes[record.id] for record in records)
                if agreeing[split] == len(boxes):
                    break
    return max(agreeing, key=agreeing.__getitem__, default=None)


def _settle_frame(labels: Labels, exif: bool | None) -> None:
    """Only fractions depend on the frame that the labels are in, so other formats need no images."""
    if exif is None and not any(record.relative for record in labels.records):
        return
    for record in labels.records:
        if os.path.isfile(record.path):
            record.orientation = inspect(record.path, whole=False).orientation
    settle_frame(labels, exif)


def _holdout_with(reader: Reader, split: str | None, labels: Labels, detected: set[int]) -> set[int] | None:
    """The holdout that `new_config` draws by default, if the results are plainly of just those images."""

    def fits(held: set[int]) -> bool:
        chance = math.comb(len(held), len(detected)) / math.comb(len(labels.records), len(detected))
        return detected <= held and chance < _COINCIDENCE

    if not 0 < 2 * len(detected) <= len(labels.records):
        return None
    candidates = [by_image(labels, HOLDOUT, 0).held]
    checked = reader.read(split)
    check_images(checked)
    if not checked.errors:
        candidates.insert(0, by_scene(checked, HOLDOUT, 0).held)
    return min(filter(fits, candidates), key=len, default=None)


def _only(labels: Labels, found: Detections, places: set[int]) -> tuple[Labels, Detections]:
    kept = np.array(sorted(places), int)
    found = found[np.isin(found.image, kept)]
    found.image = np.searchsorted(kept, found.image)
    return labels.with_records(labels.records[place] for place in kept), found


def _matched(reader: Reader, split: str | None, labels: Labels, path: Path, results: Results, say: Say) -> Detections:
    folder = reader.path if reader.path.is_dir() else reader.path.parent
    has_images = results.by_file_name and any(os.path.isfile(record.path) for record in labels.records)
    others = Tree(data_folder(folder)).files(*SUFFIXES) if has_images else []
    images = match_images(labels, set(results.images), others=others, role=role_of(split or reader.path.stem))
    found = as_detections(path, results, labels, images)
    if elsewhere := sorted(str(key) for key, number in images.items() if number == NOT_SCORED):
        say(f"The results of {len(elsewhere)} images that are not in this split are left out (first: {elsewhere[0]}).")
    frames = {images[key]: frame for key, frame in results.frames.items() if images[key] != NOT_SCORED}
    check_result_frames(labels, frames)
    return found


def _doubt(reader: Reader, split: str | None, labels: Labels, results: Results, found: Detections) -> str | None:
    """Ids and file names often repeat from split to split, so only the boxes can show that this is the wrong one."""
    if (own := agreement(labels, found)) >= POOR:
        return None
    fit = best_other_split(reader, split, results, with_training=False)
    if fit is None or fit.agreement < 2 * own + 0.1:
        return None
    return (
        f"the results seem to be of the split {fit.split!r}, where {fit.agreement:.0%} of the best detections are "
        f"right, against {own:.0%} here. Give {fit.advice}"
    )


def _read(reader: Reader, path: Path, asked: str | None, exif: bool | None, say: Say) -> tuple[Labels, Detections]:
    """The images to score, and their detections."""
    results = load_results(path)
    saved = None if asked else _saved_truth(path)
    if asked:
        split = None if asked == "all" and len(reader.splits) < 2 and "all" not in reader.splits else asked
        split = reader.split_named(split)
    else:
        split = (saved and _split_of_run(reader, saved)) or required_split(reader, "val")
    labels = reader.read(split, find_images=results.by_file_name)
    own = {record.id for record in labels.records}
    # A few of TT100K's test images are filed under train/, so there any image with a detection counts too.
    strays_count = reader.format == "tt100k" and "all" in reader.splits and not asked and not results.by_file_name
    if strays_count:
        labels = reader.read("all", find_images=False)
    _settle_frame(labels, exif)
    raise_all(labels.source, labels.errors)
    for line in note_lines(labels.notes):
        say(line)
    try:
        found = _matched(reader, split, labels, path, results, say)
    except InputError as error:
        if images_in(labels, results, split) or not (fit := best_other_split(reader, split, results)):
            raise
        heading_and_first = "\n".join(str(error).splitlines()[:2])
        raise InputError(f"{heading_and_first}\nIts images are of the split {fit.split!r}. Give {fit.advice}") from None
    if doubt := _doubt(reader, split, labels, results, found):
        if not asked and reader.splits:
            raise InputError(f"{path}: {doubt}, or --split {split} to score them here all the same")
        say(f"{path}: {doubt}.")
    detected = set(np.unique(found.image).tolist())

    places = {place for place, record in enumerate(labels.records) if record.id in own or place in detected}
    which = f"of the split {split!r}" if split else f"of {reader.path.name}"
    is_for_scoring = reader.usual_split("val") or role_of(reader.path.stem) in ("val", "test")
    may_be_holdout = not (asked or is_for_scoring or strays_count)
    if saved and (ids := {record.id for record in saved.records}) <= own:
        places = {place for place, record in enumerate(labels.records) if record.id in ids}
        which = f"that {saved.source} lists"
    elif may_be_holdout and (held := _holdout_with(reader, split, labels, detected)):
        places, which = held, "that new_config holds out, as the results are of no others (--split all scores all)"
    say(f"Scoring the {len(places)} images {which}; {len(places - detected)} have no results.")
    return _only(labels, found, places)


def evaluate_files(
    protocol: str,
    truth: PathLike,
    results: PathLike,
    *,
    split: str | None = None,
    score_thr: float | None = None,
    exif: bool | None = None,
    say: Say = lambda line: None,
    **options: Any,
) -> Metrics:
    """Scores the validation images by default. Only YOLO labels, being fractions, need their images.

    Args:
        say: is given a line for each choice that is made.
        options: go to the protocol's function.
    """
    score = PROTOCOLS[protocol]
    accepted = signature(score).parameters
    if unknown := set(options) - set(accepted):
        raise InputError(f"the {protocol} protocol has no {' or '.join(sorted(unknown))} to set")
    with without_collector():
        labels, found = _read(open_data(truth), Path(results).expanduser(), split, exif, say)
    if score_thr is not None:
        found = found[found.scores >= score_thr]
        if "score_thr" in accepted:
            options["score_thr"] = score_thr
    return score(labels, found, **options)
