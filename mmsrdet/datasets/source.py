"""Where one split's labels come from."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal

from ..errors import InputError
from .checks import check_images
from .readers import open_data
from .records import Labels


@dataclass(frozen=True)
class Source:
    """One split of a data set, as a config names it.

    Attributes:
        data_root: a folder. `ann_file` and `images` are relative to it, unless they are absolute.
        ann_file: the data set, in any format, if it is not `data_root` itself.
        split: which split to read. It is not needed for an `ann_file` that is all of one piece.
        holdout: the share of images, drawn with `holdout_seed`, that `part` "val" has and "train" lacks.
    """

    data_root: str = ""
    ann_file: str = ""
    images: str | None = None
    split: str | None = None
    holdout: float = 0.0
    holdout_seed: int = 0
    holdout_by: Literal["image", "scene"] = "image"
    part: Literal["train", "val"] = "train"
    bands: tuple[int, int, int] | None = None
    exif: bool | None = None
    apart_from: tuple["Source", ...] = ()
    keep_copies: bool = False

    @classmethod
    def from_config(cls, cfg: Mapping[str, Any]) -> "Source":
        values = {field.name: cfg[field.name] for field in fields(cls) if cfg.get(field.name) is not None}
        if "bands" in values:
            values["bands"] = tuple(values["bands"])
        values["apart_from"] = tuple(map(cls.from_config, values.get("apart_from", ())))
        return cls(**values)

    def as_config(self) -> dict[str, Any]:
        """The fields that differ from their defaults, as plain data."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        changed = {field.name: values[field.name] for field in fields(self) if values[field.name] != field.default}
        if self.apart_from:
            changed["apart_from"] = [source.as_config() for source in self.apart_from]
        return changed

    def read(self) -> Labels:
        """The labels, with their images checked."""
        root = Path(self.data_root).expanduser()
        reader = open_data(root / self.ann_file)
        split = None if self.ann_file and not reader.splits else self.split
        labels = reader.read(split, root / self.images if self.images else None)
        if not labels.records and not labels.errors:
            raise InputError(f"{labels.source}: holds no images")
        if self.holdout:
            labels = self._part(labels)
        check_images(labels)
        return labels

    def _part(self, labels: Labels) -> Labels:
        def draw(index: int) -> bytes:
            return hashlib.sha256(f"{self.holdout_seed}/{labels.records[index].id}".encode()).digest()

        count = len(labels.records)
        if count < 2:
            raise InputError(f"{labels.source}: one image cannot be split for training and validation")
        held = set(sorted(range(count), key=draw)[: min(max(round(self.holdout * count), 1), count - 1)])
        return replace(labels, records=[r for i, r in enumerate(labels.records) if (i in held) == (self.part == "val")])


def keep_apart(training: Sequence[Mapping[str, Any]], scored: Sequence[dict[str, Any]]) -> None:
    """Tell the configs of validation and test data sets which data is trained on. Nothing is read."""
    for dataset in scored if training else ():
        dataset["apart_from"] = [Source.from_config(one).as_config() for one in training]


_read: dict[Source, Labels] = {}


def labels_of(source: Source) -> Labels:
    """`source.read()`, once for all the stages, loaders and metrics of a command."""
    if source not in _read:
        _read[source] = source.read()
    return _read[source]


def forget_labels() -> None:
    _read.clear()
