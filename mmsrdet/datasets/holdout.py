"""Drawing validation images from data that has none. Configs store only a rule's name, so a rule must not change."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from .likeness import copy_groups, frame_order, scene_groups
from .records import Labels, Record

_LONGEST_GAP = 10


class Holdout(NamedTuple):
    """Places among the records. Training has those that are in neither set."""

    held: set[int]
    unused: set[int]


def _draw(record: Record, seed: int) -> bytes:
    return hashlib.sha256(f"{seed}/{record.id}".encode(errors="surrogateescape")).digest()


def _size(share: float, count: int) -> int:
    return min(max(round(share * count), 1), count - 1)


def by_image(labels: Labels, share: float, seed: int) -> Holdout:
    """Each image is drawn by itself. Label files in subfolders of a VOC or KITTI data set are not drawn."""
    records = labels.records
    places = list(range(len(records)))
    if labels.format in ("voc", "kitti"):
        at_the_top = [place for place in places if "/" not in str(records[place].id)]
        places = at_the_top if len(at_the_top) > 1 else places
    drawn = sorted(places, key=lambda place: _draw(records[place], seed))
    return Holdout(set(drawn[: _size(share, len(places))]), set())


def _members(numbers: Sequence[int]) -> list[list[int]]:
    groups = defaultdict(list)
    for place, number in enumerate(numbers):
        groups[number].append(place)
    return list(groups.values())


def _classes_in(records: Sequence[Record], places: Sequence[int]) -> Counter[str]:
    return Counter(box.name for place in places for box in records[place].boxes if not box.ignore)


def _end_of(records: Sequence[Record], scene: list[int], wanted: int) -> Holdout:
    """The last frames of a scene that is too large to hold out whole. Those just before them are used by neither."""
    ordered = sorted(scene, key=lambda place: frame_order(records[place]), reverse=True)
    copies = _members(copy_groups([records[place] for place in ordered]).tolist())
    if len(copies) == 1:
        copies = [[index] for index in range(len(ordered))]
    held: set[int] = set()
    while len(copies) > 1 and len(held) < wanted:
        held |= {ordered[index] for index in copies.pop(0)}
    gap = copies[: min(len(copies) // 20, _LONGEST_GAP)]
    return Holdout(held, {ordered[index] for indices in gap for index in indices})


def by_scene(labels: Labels, share: float, seed: int) -> Holdout:
    """Whole scenes are drawn. Validation gets objects if it can, and training keeps every class."""
    records, wanted = labels.records, _size(share, len(labels.records))
    scenes = _members(scene_groups(records).tolist())
    scenes.sort(key=lambda scene: min(_draw(records[place], seed) for place in scene))
    left = _classes_in(records, range(len(records)))
    held: list[int] = []

    def hold(scene: list[int], most: float) -> bool:
        own = _classes_in(records, scene)
        if len(held) + len(scene) > most or any(left[name] == count for name, count in own.items()):
            return False
        left.subtract(own)
        held.extend(scene)
        scenes.remove(scene)
        return True

    with_objects = [scene for scene in scenes if _classes_in(records, scene)]
    for scene in with_objects:
        if hold(scene, 1.25 * wanted):
            break
    for scene in list(scenes):
        if len(held) < wanted:
            hold(scene, 1.25 * wanted)
    if 2 * len(held) >= wanted and (_classes_in(records, held) or len(with_objects) < 2):
        return Holdout(set(held), set())
    # What is left is a few long videos. The shortest is held out whole if training keeps half of the images.
    for scene in sorted(scenes, key=len):
        if _classes_in(records, scene) and hold(scene, len(records) / 2):
            return Holdout(set(held), set())
    largest = max(scenes, key=len)
    if len(largest) == 1:
        return Holdout(set(held or largest), set())
    end = _end_of(records, largest, max(wanted - len(held), 1))
    return Holdout(end.held.union(held), end.unused)
