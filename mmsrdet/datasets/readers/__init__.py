"""Reading a data set's labels, whichever its format."""

import os
from pathlib import Path

from ...errors import InputError
from ...files import PathLike, read_json
from .base import Reader, two_data_sets
from .coco import CocoFile, CocoFolder, coco_files
from .dota import DotaReader
from .finding import Tree, child, files_in, stem_of
from .kitti import KittiReader
from .label_files import are_surely_labels
from .per_image import PerImageReader
from .tt100k import TT100KReader
from .visdrone import VisDroneReader
from .voc import VocReader
from .yolo import YAML, YoloFolder, YoloReader, describes_a_data_set

# The formats with a label file for each image. A folder is tried against every one.
PER_IMAGE_READERS: list[type[PerImageReader]] = [VocReader, KittiReader, VisDroneReader, DotaReader, YoloFolder]
_TT100K_FILES = ("annotations", "annotations_all")


def _open_file(path: Path) -> Reader:
    suffix = path.suffix.lower()
    if suffix in YAML:
        return YoloReader(path)
    if suffix in (".data", ".names"):  # Darknet's
        return _open_folder(path.parent)
    if suffix != ".json":
        raise InputError(f"{path}: expected a COCO or TT100K .json, a YOLO .yaml, or the folder of a data set")
    data = read_json(path)
    if isinstance(data, dict) and isinstance(data.get("imgs"), dict):
        return TT100KReader(path, data)
    return CocoFile(path, data)


def _open_folder(path: Path) -> Reader:
    tree = Tree(path)
    coco = coco_files(tree)
    tt100k = [file for file in tree.files(".json") if stem_of(file).lower() in _TT100K_FILES and file not in coco]
    yamls = [file for file in tree.files(*YAML) if describes_a_data_set(file)]
    per_image = {
        reader: files
        for reader in PER_IMAGE_READERS
        if not (reader is YoloFolder and yamls) and (files := reader.label_files_in(tree))
    }
    if len(per_image) + bool(coco or tt100k or yamls) > 1:
        per_image = {reader: files for reader, files in per_image.items() if are_surely_labels(tree, files)}
    found = [*coco[:1], *tt100k, *yamls]
    found += [os.path.join(os.path.dirname(files[0]), f"*{reader.suffix}") for reader, files in per_image.items()]
    if len(found) > 1:
        raise two_data_sets(path, found[0], found[1])
    if not found:
        raise InputError(
            f"{path}: found no labels. Expected COCO or TT100K JSON, VOC XML, or the text files of YOLO, KITTI, "
            "VisDrone or DOTA"
        )
    if per_image:
        reader, files = per_image.popitem()
        return reader(tree, files)
    if len(coco) > 1 or (coco and stem_of(coco[0]).lower() not in _TT100K_FILES):
        return CocoFolder(tree, coco)
    return _open_file(Path(found[0]))


def open_topmost(folder: Path) -> Reader | None:
    """Of several data sets in a folder, the one that a config of version 0.2 means by it, if there is one."""
    coco = [file for file in files_in(folder, (".json",)) if file.stem.lower() in ("train", "val", "valid", "test")]
    coco += child(folder, "annotations").glob("instances_*.json")
    if coco:
        return CocoFolder(Tree(folder), list(map(str, coco)))
    for name in _TT100K_FILES:
        if (file := child(folder, f"{name}.json")).is_file():
            return _open_file(file)
    if voc := files_in(child(folder, "Annotations"), (".xml",)) or files_in(folder, (".xml",)):
        return VocReader(Tree(folder), list(map(str, voc)))
    yamls = files_in(folder, YAML)
    return YoloReader(yamls[0]) if len(yamls) == 1 else None


def open_data(data: PathLike) -> Reader:
    """The reader for a label file, or for the one data set in a folder or anywhere under it."""
    path = Path(os.path.abspath(Path(data).expanduser()))
    if path.is_file():
        return _open_file(path)
    if not path.is_dir():
        raise InputError(f"{data}: no such file or folder")
    return _open_folder(path)
