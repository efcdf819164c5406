"""VisDrone-DET. A line is `left,top,width,height,score,category,truncation,occlusion`."""

import re

from ..records import Box, Labels, Record
from .base import numbered_classes
from .per_image import PerImageReader

VISDRONE_CLASSES = (
    *("pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle", "awning-tricycle", "bus", "motor"),
)
IGNORED_REGION, OTHERS = "ignored region", "others"
_NAMES = (IGNORED_REGION, *VISDRONE_CLASSES, OTHERS)


class VisDroneReader(PerImageReader):
    format = "visdrone"
    pattern = re.compile(r"^[ \t]*([-+\d.eE]+[ \t]*,[ \t]*){7}[-+\d.eE]+[ \t,]*$", re.MULTILINE)
    parses_all_splits = False

    def parse_line(self, line: str) -> Box:
        fields = line.rstrip(", ").split(",")
        if len(fields) != 8:
            raise ValueError(f"expected 8 fields, found {len(fields)}")
        x, y, w, h, scored, category, _, _ = map(float, fields)
        if category not in range(len(_NAMES)):
            raise ValueError(f"unknown class {category:g}; VisDrone's are 0 to {len(_NAMES) - 1}")
        name = _NAMES[int(category)]
        return Box(name, (x, y, x + w, y + h), ignore=not scored or name not in VISDRONE_CLASSES)

    def settle_classes(self, labels: Labels, records: list[Record]) -> None:
        labels.classes = numbered_classes(VISDRONE_CLASSES)
        labels.unscored_ids = {_NAMES.index(IGNORED_REGION), _NAMES.index(OTHERS)}
