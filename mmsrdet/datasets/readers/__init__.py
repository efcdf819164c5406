"""Reading a data set's labels, whichever its format."""

from pathlib import Path

from ...errors import InputError
from ...files import PathLike, read_json
from ..records import Labels
from .coco import read_coco


def read_labels(data: PathLike, split: str | None = None, images: PathLike | None = None) -> Labels:
    path = Path(data).expanduser()
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_dir():
        path = path / f"{split or 'train'}.json"
    return read_coco(path, read_json(path), Path(images) if images else None)
