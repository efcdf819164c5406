"""What every reader returns. Boxes are (x1, y1, x2, y2) in pixels, from the image's top-left corner."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

Corners = tuple[float, float, float, float]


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

    def clipped(self, box: Box) -> Corners:
        x1, y1, x2, y2 = box.corners
        return max(x1, 0.0), max(y1, 0.0), min(x2, self.width), min(y2, self.height)

    def visible(self) -> list[Box]:
        """The boxes that training uses: clipped, without those that lie wholly outside."""
        clipped = ((box, self.clipped(box)) for box in self.boxes)
        return [box._replace(corners=c) for box, c in clipped if c[2] > c[0] and c[3] > c[1]]


@dataclass
class Labels:
    """One split of a data set. `errors` stop its use; `notes` are things put right, as kind → places."""

    source: str
    classes: dict[str, int] = field(default_factory=dict)  # name → the id that results carry
    records: list[Record] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    notes: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    @property
    def has_objects(self) -> bool:
        return any(not box.ignore for record in self.records for box in record.visible())

    def add(self, record: Record, box: Box) -> None:
        """Put `box` on `record` unless it is of no size, reversed or not a number."""
        x1, y1, x2, y2 = box.corners
        if 0 < x2 - x1 < math.inf and 0 < y2 - y1 < math.inf:
            record.boxes.append(box)
        elif x2 >= x1 and y2 >= y1 and math.isfinite(x1 + y1 + x2 + y2):
            self.notes["boxes of zero size, dropped"].append(record.label_file + box.place)
        else:
            self.errors.append(f"{record.label_file}{box.place}: corners {box.corners} are reversed or not finite")

    def with_classes(self, names: Sequence[str]) -> "Labels":
        """The same labels for a model with these classes, in this order. Any other object is an error."""
        spare = max(self.classes.values(), default=0) + 1
        classes = {name: self.classes.get(name, spare + index) for index, name in enumerate(names)}
        unknown = [
            f"{record.label_file}{box.place}: unknown class {box.name!r}"
            for record in self.records
            for box in record.boxes
            if box.name not in classes and not box.ignore
        ]
        return replace(self, classes=classes, errors=self.errors + unknown)

    def as_data(self) -> dict[str, Any]:
        """All that scoring reads, as JSON data with no path in it."""
        images = [
            {"id": record.id, "boxes": [[box.name, *box.corners, *box[2:6]] for box in record.boxes]}
            for record in self.records
        ]
        return {"classes": self.classes, "images": images}

    @classmethod
    def from_data(cls, data: dict[str, Any], source: str) -> "Labels":
        records = [
            Record(image["id"], "", boxes=[Box(row[0], tuple(row[1:5]), *row[5:]) for row in image["boxes"]])
            for image in data["images"]
        ]
        return cls(source, data["classes"], records)
