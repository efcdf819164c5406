"""Reading a data set's labels, whichever its format."""

from pathlib import Path

from ...errors import InputError
from ...files import PathLike, read_json
from .base import Reader, child, files_in
from .coco import CocoFile, CocoFolder
from .kitti import KittiReader
from .tt100k import TT100KReader
from .voc import VocReader
from .yolo import YoloReader

_YAML = (".yaml", ".yml")


def _open_file(path: Path) -> Reader:
    if path.suffix.lower() in _YAML:
        return YoloReader(path)
    if path.suffix.lower() != ".json":
        raise InputError(f"{path}: expected a COCO or TT100K .json, a YOLO .yaml, or a VOC or KITTI folder")
    data = read_json(path)
    if isinstance(data, dict) and isinstance(data.get("imgs"), dict):
        return TT100KReader(path, data)
    if isinstance(data, dict) and all(isinstance(data.get(key), list) for key in ("images", "categories")):
        return CocoFile(path, data)
    raise InputError(f'{path}: has neither the "images" and "categories" of COCO nor the "imgs" of TT100K')


def open_data(data: PathLike) -> Reader:
    """The reader for a file or folder."""
    path = Path(data).expanduser()
    if path.is_file():
        return _open_file(path)
    if not path.is_dir():
        raise InputError(f"{path}: no such file or folder")
    if (coco := CocoFolder(path)).splits:
        return coco
    for name in ("annotations.json", "annotations_all.json"):
        if (file := child(path, name)).is_file():
            return _open_file(file)
    if (voc := VocReader(path)).label_files:
        return voc
    if len(yamls := files_in(path, _YAML)) == 1:
        return YoloReader(yamls[0])
    if (kitti := KittiReader(path)).label_files:
        return kitti
    raise InputError(
        f"{path}: found no labels. Expected train.json (COCO), annotations.json (TT100K), one .yaml (YOLO), "
        "Annotations/*.xml (VOC) or training/label_2/*.txt (KITTI)"
    )
