"""KITTI's 2D object labels."""

from collections.abc import Iterator
from pathlib import Path

from ..records import Box, Labels, Record
from .base import child, files_in, numbered_lines
from .per_image import PerImageReader

KITTI_CLASSES = ("Car", "Pedestrian", "Cyclist")
_NEUTRAL = ("Van", "Person_sitting", "DontCare")
_BACKGROUND = ("Truck", "Tram", "Misc")


def kitti_rows(file: Path, errors: list[str], *, scored: bool = False) -> Iterator[tuple[Box, float]]:
    """Each line's box and score. The score is 0 unless the file is `scored`."""
    for number, line in numbered_lines(file):
        name, *fields = line.split()
        try:
            if len(fields) not in ((15,) if scored else (14, 15)):
                raise ValueError(f"expected {15 + scored} fields, found {len(fields) + 1}")
            truncation, occlusion, _, x1, y1, x2, y2, *rest = map(float, fields)
            box = Box(name, (x1, y1, x2, y2), name == "DontCare", None, truncation, int(occlusion), f":{number}")
        except (ValueError, OverflowError) as error:
            errors.append(f"{file}:{number}: {error}")
        else:
            yield box, rest[-1] if scored else 0.0


class KittiReader(PerImageReader):
    """The folder that holds `training/`, the one that holds `label_2/`, or a folder of label files."""

    format = "kitti"

    def __init__(self, path: Path) -> None:
        folders = child(child(path, "training"), "label_2"), child(path, "label_2")
        labels = next((folder for folder in folders if folder.is_dir()), path)
        super().__init__(path, files_in(labels, (".txt",)), child(labels.parent, "image_2"), child(path, "ImageSets"))

    def parse(self, file: Path, record: Record, labels: Labels) -> None:
        for box, _ in kitti_rows(file, labels.errors):
            labels.add(record, box)

    def settle_classes(self, labels: Labels, names: set[str]) -> None:
        """With KITTI's own names, the benchmark's three classes. With any others, every name is a class."""
        benchmark = names <= {*KITTI_CLASSES, *_NEUTRAL, *_BACKGROUND}
        order = KITTI_CLASSES if benchmark else sorted(names - {"DontCare"})
        labels.classes = {name: number for number, name in enumerate(order, 1)}
        for record in labels.records if benchmark else ():
            kept = (box for box in record.boxes if box.name not in _BACKGROUND)
            record.boxes = [box._replace(ignore=box.name in _NEUTRAL) for box in kept]
