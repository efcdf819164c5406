"""Telling that results belong to another split than the one that they are scored on."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..datasets.readers import Reader, open_data
from ..datasets.readers.roles import role_of
from ..datasets.records import Labels
from ..errors import InputError
from .boxes import Detections, Truth
from .image_names import NOT_SCORED, ImageKey, match_images
from .matching import Matching
from .results import Results, as_detections

POOR = 0.2  # under this agreement, other splits are worth a look


class Fit(NamedTuple):
    """How well results fit a split that has all their images."""

    agreement: float
    split: str
    advice: str  # how to score on it


def agreement(labels: Labels, found: Detections) -> float:
    """The share of hits among the best detections, of which there are at most as many as their images have objects."""
    truth = Truth.of(labels)
    count = np.count_nonzero(~truth.ignore & np.isin(truth.image, found.image))
    best = found[np.argsort(-found.scores)[:count]]
    return float(Matching(truth, best).hit.mean()) if len(best) else 0.0


def _others(reader: Reader, taken: str | None) -> Iterator[tuple[Reader, str, str]]:
    """Each other split, with its reader and how to name it. For a single label file, those of its folder."""
    if reader.splits or reader.path.is_dir():
        yield from ((reader, split, f"--split {split}") for split in reader.splits if split not in (taken, "all"))
        return
    with suppress(InputError):
        folder = open_data(reader.path.parent)
        yield from ((folder, split, f"{folder.path} as TRUTH, with --split {split}") for split in folder.splits)


def images_in(labels: Labels, results: Results, split: str | None) -> dict[ImageKey, int]:
    """What `match_images` gives if the split has every image of the results, and else nothing."""
    keys = set(results.images)
    with suppress(InputError):
        images = match_images(labels, keys, role=role_of(split or ""))
        if len(images) == len(keys) and NOT_SCORED not in images.values():
            return images
    return {}


def best_other_split(reader: Reader, taken: str | None, results: Results, *, with_training: bool = True) -> Fit | None:
    """Of the splits but `taken` that have all the results' images, the one whose boxes they agree with most."""
    fits = []
    for own, split, advice in _others(reader, taken):
        if role_of(split) in ("train", "trainval") and not with_training:
            continue
        with suppress(InputError):
            labels = own.read(split, find_images=results.by_file_name)
            if images := images_in(labels, results, split):
                fits.append(Fit(agreement(labels, as_detections("", results, labels, images)), split, advice))
    return max(fits, key=lambda fit: fit.agreement, default=None)
