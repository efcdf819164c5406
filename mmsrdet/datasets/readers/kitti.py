"""KITTI's 2D object labels."""

import os
import re
from dataclasses import replace
from pathlib import Path

from ...errors import InputError
from ..images import inspect
from ..records import Box, Labels, Record
from .base import numbered_classes, numbered_lines
from .finding import child, stem_of
from .per_image import NUMBER, PerImageReader

KITTI_CLASSES = ("Car", "Pedestrian", "Cyclist")
# The benchmark's other names, and whether it ignores them or counts them as background.
_OTHERS = {"Van": True, "Person_sitting": True, "Truck": False, "Tram": False, "Misc": False}
_FRAME_WIDTHS, _FRAME_HEIGHTS = range(1224, 1243), range(370, 377)
_HEIGHT_FIELD = 8  # the object's height in metres


def kitti_line(line: str, *, scored: bool = False) -> tuple[Box, float]:
    """A line's box and score. The score is 0 unless the file is `scored`."""
    name, *fields = line.split()
    if len(fields) not in ((15,) if scored else (14, 15)):
        raise ValueError(f"expected {16 if scored else 15} fields, found {len(fields) + 1}")
    truncation, occlusion, _, x1, y1, x2, y2, *rest = map(float, fields)
    box = Box(name, (x1, y1, x2, y2), name == "DontCare", None, truncation, int(occlusion))
    return box, rest[-1] if scored else 0.0


def _is_from_the_benchmark(record: Record) -> bool:
    """Its frames have six-digit names, one size within a few pixels, and objects that were measured in 3D."""
    if not re.fullmatch(r"\d{6}", stem_of(record.label_file)):
        return False
    _, line = next(numbered_lines(record.label_file))
    measured = re.fullmatch(r"[1-9][\d.]*|0\.0*[1-9]\d*", "".join(line.split()[_HEIGHT_FIELD : _HEIGHT_FIELD + 1]))
    if not measured or not os.path.isfile(record.path):
        return bool(measured)
    try:
        size = inspect(record.path, whole=False)
    except InputError:
        return True
    return size.width in _FRAME_WIDTHS and size.height in _FRAME_HEIGHTS


class KittiReader(PerImageReader):
    format = "kitti"
    pattern = re.compile(rf"^[ \t]*[A-Za-z][^\s:]*([ \t]+{NUMBER}){{7,}}[ \t]*$", re.MULTILINE)
    known_classes = (*KITTI_CLASSES, *_OTHERS)

    def find_lists(self) -> dict[str, Path]:
        """The images under `testing/` have no labels, and reuse the names of those that have."""
        lists = super().find_lists()
        if child(self.root, "testing").is_dir() and not child(self.root, "testing", "label_2").is_dir():
            lists.pop("test", None)
        return lists

    def parse_line(self, line: str) -> Box:
        return kitti_line(line)[0]

    def settle_classes(self, labels: Labels, records: list[Record]) -> None:
        """The benchmark has three classes. In any other data set, every name but DontCare is one."""
        objects = [replace(record, boxes=[box for box in record.boxes if not box.ignore]) for record in records]
        super().settle_classes(labels, objects)
        if not labels.classes.keys() <= set(self.known_classes):
            return
        labels.optional_classes = _OTHERS
        sample = next((record for record in records if record.boxes and not record.boxes[0].ignore), None)
        if sample and _is_from_the_benchmark(sample):
            labels.classes = numbered_classes(KITTI_CLASSES)
            benchmark = labels.with_classes(KITTI_CLASSES)
            labels.records, labels.notes, labels.noted = benchmark.records, benchmark.notes, benchmark.noted
