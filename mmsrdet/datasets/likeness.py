"""Which images are copies of each other, and which show the same scene. Records must have been checked."""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import cv2
import numpy as np

from ..progress import progress
from .images import open_record
from .readers.roles import words_of
from .records import Record
from .windows import size_of, thumbnail

# Correlations of thumbnails. Unrelated images of one data set stay under the first.
_SAME_SCENE, _SAME_ORIGINAL, _NEXT_FRAME = 0.96, 0.9, 0.8
_VIDEO_WORDS = {"frame", "frames", "mp", "avi", "mov", "mkv", "clip", "video", "vid", "seq", "sequence"}
_ROWS = 256  # images that are compared with all others at once
_CANDIDATES = 3  # training images that a validation image is compared with pixel by pixel
_COMPARED_SIDE = 1024
# The grey levels by which saving a copy can move its mean colour, its thumbnail on average, and any 3×3 mean.
_COLOUR_NOISE, _THUMBNAIL_NOISE, _PIXEL_NOISE = 1.5, 5, 24


def _small(record: Record) -> np.ndarray:
    assert record.thumbnail is not None
    return record.thumbnail


def _halved(thumbnails: np.ndarray) -> np.ndarray:
    """(N, 256) from (N, 32, 32)."""
    return thumbnails.reshape(-1, 16, 2, 16, 2).mean((2, 4), np.float32).reshape(len(thumbnails), -1)


def _unit_vectors(thumbnails: np.ndarray) -> np.ndarray:
    """(N, 256) from (N, 32, 32), such that their products are correlations. A blank image's is zero."""
    vectors = _halved(thumbnails)
    vectors -= vectors.mean(1, keepdims=True)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-3)


def original_of(record: Record) -> str | None:
    """For Roboflow's `photo_jpg.rf.HASH.jpg`, one of several augmented copies, `photo_jpg`."""
    original, marker, _ = os.path.basename(record.path).partition(".rf.")
    return original if marker else None


def _same_pixels(first: Record, second: Record) -> bool:
    """Whether one is the other, perhaps saved again in another format or size.

    Two frames of a still camera are not: something small has moved, or their noise differs.
    """
    if np.abs(_small(first).astype(int) - _small(second)).mean() > _THUMBNAIL_NOISE:
        return False
    if filecmp.cmp(first.path, second.path, shallow=False):
        return True
    images = [thumbnail(open_record(record), _COMPARED_SIDE) for record in (first, second)]
    size = np.min([size_of(image) for image in images], axis=0).tolist()
    ours, theirs = (cv2.resize(image, size, interpolation=cv2.INTER_AREA).astype(np.float32) for image in images)
    if np.array_equal(ours, theirs):
        return True
    if np.abs(cv2.mean(ours - theirs)).max() > _COLOUR_NOISE:
        return False
    greys = [cv2.blur(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), (3, 3)) for image in (ours, theirs)]
    if np.abs(greys[0] - greys[1]).max() > _PIXEL_NOISE:
        return False
    our_slopes, their_slopes = (image[:, 3:] - image[:, :-3] for image in greys)
    clear = np.maximum(np.abs(our_slopes), np.abs(their_slopes)) > 1
    agreeing = (our_slopes * their_slopes > 0) & clear
    # Two plain images of one format and size have too little detail to show that they are the same photo.
    converted = len({(os.path.splitext(record.path)[1].lower(), record.width) for record in (first, second)}) > 1
    return bool(agreeing.sum() >= 0.8 * clear.sum() and (converted or clear.sum() >= 0.1 * clear.size))


def _augmented_copy(first: Record, second: Record) -> bool:
    """Whether the two look alike under some flip or quarter turn."""
    turned = [np.rot90(side, turns) for side in (_small(first), _small(first).T) for turns in range(4)]
    return bool((_unit_vectors(np.array(turned)) @ _unit_vectors(_small(second)[None])[0]).max() >= _SAME_ORIGINAL)


def copies_in(scored: Sequence[Record], training: Sequence[Record]) -> Iterator[tuple[Record, Record]]:
    """Each scored image that training also has, under whatever name, with that training image."""
    scored, training = ([one for one in records if one.thumbnail is not None] for records in (scored, training))
    if not scored or not training:
        return
    by_path = {record.path: record for record in training}
    by_original = defaultdict(list)
    for record in training:
        by_original[original_of(record)].append(record)
    by_original.pop(None, None)
    known = _halved(np.array(list(map(_small, training)))) - 128
    lengths = np.square(known).sum(1)
    for start in progress(range(0, len(scored), _ROWS), "Looking for copies of training images"):
        records = scored[start : start + _ROWS]
        own = _halved(np.array(list(map(_small, records)))) - 128
        distances = lengths - 2 * own @ known.T  # squared, but for a constant in each row
        for record, row in zip(records, distances, strict=True):
            nearest = np.argpartition(row, min(_CANDIDATES, len(row)) - 1)[:_CANDIDATES]
            twin = (
                by_path.get(record.path)
                or next((one for one in by_original.get(original_of(record), ()) if _augmented_copy(record, one)), None)
                or next((training[index] for index in nearest if _same_pixels(record, training[index])), None)
            )
            if twin:
                yield record, twin


def _name_of(record: Record) -> str:
    folder, name = os.path.split(record.path)
    return os.path.join(folder, original_of(record) or os.path.splitext(name)[0])


def frame_order(record: Record) -> tuple[str, int]:
    """An image's series, which is its path without its last number, and that number."""
    name = _name_of(record)
    numbered = re.fullmatch(r"(.*?)(\d{1,18})([^\d/\\]*)", name, re.DOTALL)
    return (f"{numbered[1]}#{numbered[3]}", int(numbered[2])) if numbered else (name, 0)


def _are_neighbours(first: Record, second: Record, home: str) -> bool:
    """Whether two images that follow each other in a series are frames of a video, by their names or their looks."""
    # Only names under `home`, the folder of all the images, count: moving the data must not change its holdout.
    if _VIDEO_WORDS.intersection(words_of(_name_of(first).removeprefix(home))):
        return True
    centre = _small(second)[5:-5, 5:-5]  # the camera may have moved
    return centre.std() > 0 and cv2.matchTemplate(_small(first), centre, cv2.TM_CCOEFF_NORMED).max() >= _NEXT_FRAME


class _Groups:
    """A group number for each of `count` things."""

    def __init__(self, count: int) -> None:
        self.numbers = np.arange(count)

    def join(self, members: Sequence[int] | np.ndarray) -> None:
        numbers = self.numbers[members]
        if len(numbers) and numbers.min() != numbers.max():
            self.numbers[np.isin(self.numbers, numbers)] = numbers.min()


def copy_groups(records: Sequence[Record]) -> np.ndarray:
    """(N,) group numbers, shared by images with equal thumbnails and by Roboflow's copies of one photo."""
    groups = _Groups(len(records))
    members: dict[bytes | str | int, list[int]] = defaultdict(list)
    for index, record in enumerate(records):
        members[_small(record).tobytes()].append(index)
        members[original_of(record) or index].append(index)
    for indices in members.values():
        groups.join(indices)
    return groups.numbers


def scene_groups(records: Sequence[Record]) -> np.ndarray:
    """(N,) group numbers, shared by copies, by near-duplicates, mirrored or not, and by the frames of a video."""
    groups = _Groups(len(records))
    groups.numbers = copy_groups(records)
    places = list(map(frame_order, records))
    home = os.path.commonpath({os.path.dirname(record.path) for record in records})
    chain: list[int] = []
    for first, second in pairwise(sorted(range(len(records)), key=places.__getitem__)):
        if places[first][0] == places[second][0] and _are_neighbours(records[first], records[second], home):
            chain += [first, second]
        else:
            groups.join(chain)
            chain = []
    groups.join(chain)
    thumbnails = np.array(list(map(_small, records)))
    vectors, mirrored = _unit_vectors(thumbnails), _unit_vectors(thumbnails[:, :, ::-1])
    for start in progress(range(0, len(records), _ROWS), "Looking for near-duplicates"):
        rows = slice(start, start + _ROWS)
        alike = np.maximum(vectors[rows] @ vectors[start:].T, mirrored[rows] @ vectors[start:].T) >= _SAME_SCENE
        for row in alike[alike.sum(1) > 1]:
            groups.join(start + np.flatnonzero(row))
    return groups.numbers
