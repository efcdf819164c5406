"""Which images are copies of each other, and which show the same scene. Records must have been checked."""

import filecmp
import functools
import os
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from operator import itemgetter

import cv2
import numpy as np

from ..progress import progress
from .images import open_record
from .readers.roles import words_of
from .records import Record
from .windows import size_of, thumbnail

# Correlations of thumbnails. Unrelated images of one data set stay under the first.
_SAME_SCENE, _SAME_ORIGINAL, _NEXT_FRAME = 0.96, 0.9, 0.8
_LIKENESS_NOISE = 2e-4  # by which saving an image again moves such a correlation
_CUTS = (0, 0), (1, 1), (2, 2), (0, 2), (2, 0)  # of a thumbnail's 32 pixels, from the two ends of a side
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


def _turned(small: np.ndarray) -> list[np.ndarray]:
    """Under each of the eight flips and quarter turns."""
    return [np.rot90(side, turns) for side in (small, small.T) for turns in range(4)]


def _augmented_copy(first: Record, second: Record) -> bool:
    """Whether the two look alike under some flip or quarter turn."""
    turned = np.array(_turned(_small(first)))
    return bool((_unit_vectors(turned) @ _unit_vectors(_small(second)[None])[0]).max() >= _SAME_ORIGINAL)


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
    return _look_like_neighbours(first, second)


def _look_like_neighbours(first: Record, second: Record) -> bool:
    centre = _small(second)[5:-5, 5:-5]  # the camera may have moved
    return bool(centre.std() and cv2.matchTemplate(_small(first), centre, cv2.TM_CCOEFF_NORMED).max() >= _NEXT_FRAME)


def _altered(record: Record) -> list[np.ndarray]:
    """Its thumbnail flipped and turned, and with a little cut from its edges."""
    small = _small(record)
    cuts = [slice(start, 32 - end) for start, end in _CUTS]
    cut = [cv2.resize(small[rows, columns], small.shape) for rows, columns in product(cuts, cuts)]
    return [*_turned(small), *cut]


def _best_likeness(vectors: np.ndarray, others: Sequence[Record]) -> np.ndarray:
    """(N,) each unit vector's highest correlation with the thumbnail of any of `others`."""
    best = np.full(len(vectors), -1.0)
    for start in range(0, len(others), _ROWS):
        known = _unit_vectors(np.array(list(map(_small, others[start : start + _ROWS]))))
        best = np.maximum(best, (vectors @ known.T).max(1))
    return best


def _look_alikes(
    records: Sequence[Record], held_out: Sequence[Record], training: Sequence[Record]
) -> Iterator[tuple[Record, Record]]:
    vectors = _unit_vectors(np.array(list(map(_small, records))))
    for start in progress(range(0, len(held_out), _ROWS), "Looking for near-duplicates"):
        some = held_out[start : start + _ROWS]
        altered = np.array(list(map(_altered, some)))
        forms = _unit_vectors(altered.reshape(-1, 32, 32)).reshape(*altered.shape[:2], -1).swapaxes(0, 1)
        likeness = functools.reduce(np.maximum, (vectors @ form.T for form in forms))
        # All the frames of a still camera are alike. Those that are less so than a training image give nothing away.
        least = np.maximum(_best_likeness(forms[0], training) - _LIKENESS_NOISE, _SAME_SCENE)
        for place in np.flatnonzero((likeness >= least).any(1)).tolist():
            yield records[place], some[int((likeness[place] - least).argmax())]


def _neighbouring_frames(
    records: Sequence[Record], held_out: Sequence[Record], training: Sequence[Record]
) -> Iterator[tuple[Record, Record]]:
    """Those whose nearest labelled frame by name, in whatever folder, is a held-out one that looks much the same."""
    series: dict[str, list[tuple[int, bool, Record]]] = defaultdict(list)
    for is_trained_on, labelled in enumerate((held_out, training)):
        for record in labelled:
            name, number = frame_order(record)
            series[os.path.basename(name)].append((number, bool(is_trained_on), record))
    for frames in series.values():
        frames.sort(key=itemgetter(0))
    for record in records:
        name, number = frame_order(record)
        frames = series[os.path.basename(name)]
        first, last = (bisect(frames, number, key=itemgetter(0)) for bisect in (bisect_left, bisect_right))
        if around := frames[max(first - 1, 0) : last + 1]:
            _, is_trained_on, nearest = min(around, key=lambda frame: (abs(frame[0] - number), frame[1]))
            if not is_trained_on and _look_like_neighbours(record, nearest):
                yield record, nearest


def near_duplicates_in(
    records: Sequence[Record], held_out: Sequence[Record], training: Sequence[Record]
) -> Iterator[tuple[Record, Record]]:
    """Those of `records` that would show training a `held_out` image, each with that image and perhaps repeatedly.

    They are its copies, also flipped, turned, toned or trimmed, and the frames next to it in a video.
    """
    held_out, training = ([one for one in known if one.thumbnail is not None] for known in (held_out, training))
    if records:
        yield from copies_in(records, held_out)
        yield from _look_alikes(records, held_out, training)
        yield from _neighbouring_frames(records, held_out, training)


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
