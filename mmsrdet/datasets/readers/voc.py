"""PASCAL VOC XML, with any class names."""

import codecs
import math
import os
import re
from pathlib import Path
from xml.etree import ElementTree

from ...errors import InputError
from ..records import Box, Corners, Labels, Record, rotated
from .finding import LABEL_FOLDER
from .label_files import start_of
from .per_image import PerImageReader

VOC_CLASSES = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow", "diningtable"),
    *("dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
)


def _text(node: ElementTree.Element, path: str) -> str:
    return (node.findtext(path) or "").strip()


def _number(node: ElementTree.Element, path: str) -> float:
    try:
        return float(_text(node, path))
    except ValueError:
        raise ValueError(f"{path} is {_text(node, path)!r}, not a number") from None


def _corners(node: ElementTree.Element) -> Corners | None:
    """None for an object with no shape, by which some tools mark an image as background."""
    if node.find("robndbox") is not None:  # roLabelImg's
        x, y, w, h, angle = (_number(node, f"robndbox/{key}") for key in ("cx", "cy", "w", "h", "angle"))
        return rotated((x - w / 2, y - h / 2, x + w / 2, y + h / 2), math.degrees(angle))
    if not node.findall("bndbox/*"):
        if shapes := [part.tag for part in node if (len(part) and part.tag != "attributes") or part.tag == "xmin"]:
            raise ValueError(f"the object has <{shapes[0]}>, but no <bndbox>")
        return None
    x1, y1, x2, y2 = (_number(node, f"bndbox/{key}") for key in ("xmin", "ymin", "xmax", "ymax"))
    if x2 > x1 and y2 > y1:
        # VOC counts pixels from 1 and includes both ends. Many tools write 0 for the border all the same.
        x1, y1 = (start - 1 if start >= 1 else min(start, 0) for start in (x1, y1))
    rotation = "attributes/attribute[name='rotation']/value"  # CVAT's
    return rotated((x1, y1, x2, y2), _number(node, rotation) if _text(node, rotation) else 0)


class VocReader(PerImageReader):
    format = "voc"
    suffix = ".xml"
    pattern = re.compile(r"<annotation[\s>/]")
    known_classes = VOC_CLASSES

    @classmethod
    def may_be_labels(cls, file: str) -> bool:
        """Among images, an XML file may be a GIS program's own."""
        if LABEL_FOLDER.fullmatch(os.path.basename(os.path.dirname(file))):
            return True
        start = start_of(file)
        return bool(cls.pattern.search(start)) or not re.search(r"<\w+[\s>]", start)

    def parse(self, record: Record, labels: Labels) -> None:
        text = Path(record.label_file).read_bytes()
        try:
            root = ElementTree.fromstring(text.removeprefix(codecs.BOM_UTF8).lstrip())
            if root.tag != "annotation":
                raise ValueError(f"the root element is <{root.tag}>, not <annotation>")
            if _text(root, "size/width"):
                record.width, record.height = int(_number(root, "size/width")), int(_number(root, "size/height"))
        except (ElementTree.ParseError, ValueError, OverflowError, LookupError) as error:
            raise InputError(f"{record.label_file}: {error}") from None
        record.path = _text(root, "filename").replace("\\", "/").rpartition("/")[2]
        rows = enumerate(text.splitlines(), 1)
        lines = (number for number, row in rows if b"<object" in row for _ in re.findall(rb"<object[\s>]", row + b" "))
        for node in root.iterfind("object"):
            name, place = _text(node, "name"), f":{next(lines, 1)}"
            try:
                if (corners := _corners(node)) is None:
                    labels.note("objects with no box, dropped", record, Box(name, (0, 0, 0, 0), place=place))
                elif not name:
                    raise ValueError("the object has no name")
                else:
                    difficult = _text(node, "difficult").lower() in ("1", "true")
                    labels.add(record, Box(name, corners, difficult, place=place))
            except ValueError as error:
                labels.errors.append(f"{record.label_file}{place}: {error}")
