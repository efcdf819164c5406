"""What every reader returns. Boxes are (x1, y1, x2, y2) in pixels, from the image's top-left corner."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

Corners = tuple[float, float, float, float]


def upright_around(points: Iterable[float]) -> Corners:
    """The upright box around a polygon, given as x1, y1, x2, y2, ..."""
    values = list(points)
    xs, ys = values[::2], values[1::2]
    if any(map(math.isnan, values)):
        raise ValueError("a coordinate is not a number")
    return min(xs), min(ys), max(xs), max(ys)


def rotated(corners: Corners, degrees: float) -> Corners:
    """The upright box around `corners` once they are turned about their centre."""
    x1, y1, x2, y2 = corners
    if not degrees or x2 < x1 or y2 < y1:
        return corners
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    half_width = ((x2 - x1) * cos + (y2 - y1) * sin) / 2
    half_height = ((x2 - x1) * sin + (y2 - y1) * cos) / 2
    x, y = (x1 + x2) / 2, (y1 + y2) / 2
    return x - half_width, y - half_height, x + half_width, y + half_height


class Box(NamedTuple):
    """An object, or with `ignore` a crowd, difficult or DontCare region."""

    name: str
    corners: Corners
    ignore: bool = False
    area: float | None = None  # COCO's, which is of the mask
    truncation: float = 0.0  # KITTI's
    occlusion: int = 0  # KITTI's
    place: str = ""  # where in its label file, such as ":12"


@dataclass(slots=True)
class Record:
    """One image. Its size is the one that the labels state; 0 where they state none."""

    id: int | str
    path: str
    width: int = 0
    height: int = 0
    label_file: str = ""
    boxes: list[Box] = field(default_factory=list)
    no_image: str = ""  # why no file can be named as its image, if that is so
    size_stated: bool = True  # false if the size came from the image file
    relative: bool = False  # whether the boxes were fractions of that size
    orientation: int = 1  # the file's EXIF tag
    apply_exif: bool = True  # whether the boxes are on the pixels as that tag turns them
    bands: tuple[int, int, int] | None = None
    thumbnail: np.ndarray | None = field(default=None, compare=False, repr=False)  # (32, 32) grey, once checked

    def clipped(self, box: Box) -> Corners:
        x1, y1, x2, y2 = box.corners
        return max(x1, 0.0), max(y1, 0.0), min(x2, self.width), min(y2, self.height)

    def visible(self) -> list[Box]:
        """The boxes that training uses: clipped, without those that lie wholly outside."""
        clipped = ((box, self.clipped(box)) for box in self.boxes)
        return [box._replace(corners=c) for box, c in clipped if c[2] > c[0] and c[3] > c[1]]


class Note(NamedTuple):
    """One thing that was put right, with what a picture of it needs."""

    kind: str
    record: Record
    box: Box | None


@dataclass
class Labels:
    """One split of a data set. `errors` stop its use; `notes` are things put right, as kind → places."""

    source: str
    classes: dict[str, int] = field(default_factory=dict)  # name → the id that results carry
    records: list[Record] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    notes: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    noted: list[Note] = field(default_factory=list)  # those notes that are about one image or box
    format: str = ""
    exif: bool | None = None  # whether the data set's boxes follow EXIF tags; None if no image has one
    unscored_ids: set[int] = field(default_factory=set)  # ids in the label file that are of no class
    # For a model that lacks one of these classes, its objects are ignored regions (True) or background (False).
    optional_classes: dict[str, bool] = field(default_factory=dict)

    @property
    def has_objects(self) -> bool:
        return any(not box.ignore for record in self.records for box in record.visible())

    def note(self, kind: str, record: Record, box: Box | None = None, *, remark: str = "") -> None:
        self.notes[kind].append((record.label_file + box.place if box else record.path) + remark)
        self.noted.append(Note(kind, record, box))

    def with_records(self, records: Iterable[Record]) -> Labels:
        """A copy that holds these records, and to which errors and notes can be added."""
        notes = defaultdict(list, {kind: list(places) for kind, places in self.notes.items()})
        return replace(self, records=list(records), errors=list(self.errors), notes=notes, noted=list(self.noted))

    def add(self, record: Record, box: Box) -> None:
        """Put `box` on `record` unless it is of no size, reversed or not a number."""
        x1, y1, x2, y2 = box.corners
        if 0 < x2 - x1 < math.inf and 0 < y2 - y1 < math.inf:
            record.boxes.append(box)
        elif x2 >= x1 and y2 >= y1 and math.isfinite(x1 + y1 + x2 + y2):
            self.note("boxes of zero size, dropped", record, box)
        else:
            self.errors.append(f"{record.label_file}{box.place}: corners {box.corners} are reversed or not finite")

    def with_classes(self, names: Sequence[str]) -> Labels:
        """The same labels for a model with these classes, in this order. Any other object is an error."""
        spare = max(self.classes.values(), default=0) + 1
        classes = {name: self.classes.get(name, spare + index) for index, name in enumerate(names)}
        labels = self.with_records(self.records)
        labels.classes = classes
        if lacking := {name: ignore for name, ignore in self.optional_classes.items() if name not in classes}:
            labels.records = [labels._without_classes(record, lacking) for record in self.records]
        labels.errors += [
            f"{record.label_file}{box.place}: unknown class {box.name!r}"
            for record in labels.records
            for box in record.boxes
            if box.name not in classes and not box.ignore
        ]
        return labels

    def _without_classes(self, record: Record, lacking: dict[str, bool]) -> Record:
        boxes = []
        for box in record.boxes:
            if box.name not in lacking:
                boxes.append(box)
            elif lacking[box.name]:
                boxes.append(box._replace(ignore=True))
            else:
                self.note("objects outside the benchmark's classes, dropped", record, box)
        return replace(record, boxes=boxes)

    def as_data(self) -> dict[str, Any]:
        """All that scoring reads, as JSON data with no path in it."""

        def row(box: Box) -> list[str | float | None]:
            return [box.name, *box.corners, box.ignore, box.area, box.truncation, box.occlusion]

        images = [{"id": record.id, "boxes": [row(box) for box in record.boxes]} for record in self.records]
        return {"classes": self.classes, "images": images}

    @classmethod
    def from_data(cls, data: dict[str, Any], source: str) -> Labels:
        records = [
            Record(image["id"], "", boxes=[Box(row[0], tuple(row[1:5]), *row[5:]) for row in image["boxes"]])
            for image in data["images"]
        ]
        return cls(source, data["classes"], records)
