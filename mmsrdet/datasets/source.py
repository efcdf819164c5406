"""Where one split's labels come from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal

from ..errors import InputError
from .checks import check_images
from .decoding import Bands
from .holdout import by_image, by_scene
from .likeness import copies_in
from .readers import open_data, open_topmost
from .readers.base import TwoDataSets
from .records import Labels

COPIES = "validation or test images that training also has, not scored"
ONE_IMAGE = (
    "has only one image, and validation needs another. Give new_config more labelled images with --val, "
    "or cut this one in two with `mim run mmsrdet split_image DATA --out DIR`"
)
_HOLDOUT_RULES = {"image": by_image, "scene": by_scene}


@dataclass(frozen=True)
class Source:
    """One split of a data set, as a config names it.

    Attributes:
        data_root: a folder. `ann_file` and `images` are relative to it, unless they are absolute.
        ann_file: the data set, in any format, if it is not `data_root` itself.
        split: which split to read. It is not needed for an `ann_file` that is all of one piece.
        holdout: the share of images, drawn with `holdout_seed`, that `part` "val" has and "train" lacks.
        holdout_by: "scene" keeps near-duplicates and a video's frames on one side. "image" draws each by itself.
        bands: the bands that become red, green and blue, counted from 1.
        exif: whether the boxes are on the images as their EXIF orientations turn them. By default it is worked out.
        apart_from: the training data, whose images and their copies are left out. `keep_apart` sets it.
        keep_copies: score such images all the same.
    """

    data_root: str = ""
    ann_file: str = ""
    images: str | None = None
    split: str | None = None
    holdout: float = 0.0
    holdout_seed: int = 0
    holdout_by: Literal["image", "scene"] = "image"
    part: Literal["train", "val"] = "train"
    bands: Bands | None = None
    exif: bool | None = None
    apart_from: tuple[Source, ...] = ()
    keep_copies: bool = False

    @classmethod
    def from_config(cls, cfg: Mapping[str, Any]) -> Source:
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

    @property
    def path(self) -> Path:
        return Path(self.data_root).expanduser() / self.ann_file

    def whole(self) -> Source:
        """The split before any holdout is drawn or any copy is left out."""
        return Source(self.data_root, self.ann_file, self.images, self.split, bands=self.bands, exif=self.exif)

    def read(self, read_other: Callable[[Source], Labels] | None = None) -> Labels:
        """The labels, with their images checked. `read_other` reads the sources that this one depends on."""
        read_other = read_other or Source.read
        if self == self.whole():
            return self._read_whole()
        labels = read_other(self.whole())
        if self.holdout:
            labels = self._part(labels)
        if self.apart_from and not self.keep_copies:
            labels = self._without_copies(labels, read_other)
        return labels

    def located(self) -> Labels:
        """The whole split, for looking up images that were checked before. None of them is decoded."""
        return self._read_whole(decode=False)

    def _read_whole(self, *, decode: bool = True) -> Labels:
        others = []
        try:
            reader = open_data(self.path)
        except TwoDataSets as error:
            if (topmost := open_topmost(self.path.absolute())) is None:
                raise
            reader, others = topmost, [f"{error} as ann_file"]
        split = None if self.ann_file and not reader.splits else self.split
        labels = reader.read(split, Path(self.data_root).expanduser() / self.images if self.images else None)
        if others:
            labels.notes[f"folders of several data sets, read as {reader.format}"] = others
        if not labels.records and not labels.errors:
            raise InputError(f"{labels.source}: holds no images" + (f" in its split {split!r}" if split else ""))
        check_images(labels, bands=self.bands, exif=self.exif, decode=decode)
        return labels

    def _part(self, labels: Labels) -> Labels:
        if not 0 < self.holdout < 1 or self.holdout_by not in _HOLDOUT_RULES or self.part not in ("train", "val"):
            raise InputError(
                f'{labels.source}: holdout must be between 0 and 1, holdout_by "scene" or "image", '
                'and part "train" or "val"'
            )
        if len(labels.records) < 2 and not labels.errors:
            raise InputError(f"{labels.source}: {ONE_IMAGE}")
        # Scenes cannot be told while an image is faulty, and then the errors stop all use anyway.
        rule = by_image if labels.errors else _HOLDOUT_RULES[self.holdout_by]
        held, unused = rule(labels, self.holdout, self.holdout_seed)
        places = held if self.part == "val" else set(range(len(labels.records))) - held - unused
        part = labels.with_records(labels.records[place] for place in sorted(places))
        for place in sorted(unused):
            part.note("frames between training and validation, left out", labels.records[place])
        return part

    def _without_copies(self, labels: Labels, read_other: Callable[[Source], Labels]) -> Labels:
        training = []
        for source in self.apart_from:
            try:
                training += read_other(replace(source, bands=source.bands or self.bands)).records
            except InputError:  # a model can be tested where its training data is not
                continue
        copies = list(copies_in(labels.records, training))
        result = labels.with_records(labels.records)
        if self.holdout and self.holdout_by == "image":  # finished runs were scored on just these images
            for copy, _ in copies:
                result.note('held-out images that training also has; holdout_by="scene" avoids that', copy)
            return result
        for copy, original in copies:
            result.note(COPIES, copy, remark="" if copy.path == original.path else f" = {original.path}")
        dropped = {copy.id for copy, _ in copies}
        result.records = [record for record in labels.records if record.id not in dropped]
        if copies and not result.records:
            copy, original = copies[0]
            result.errors.append(
                f"{labels.source}: all {len(copies)} images to be scored are in both training and validation or test, "
                f"such as {copy.path}"
                + ("" if copy.path == original.path else f", a copy of {original.path}")
                + ". Name other images, or set the data set's keep_copies=True to score these"
            )
        return result


def keep_apart(training: Sequence[Mapping[str, Any]], scored: Sequence[dict[str, Any]]) -> None:
    """Tell the configs of validation and test data sets which data is trained on. Nothing is read."""
    for dataset in scored if training else ():
        dataset["apart_from"] = [Source.from_config(one).as_config() for one in training]


_read: dict[Source, Labels] = {}


def labels_of(source: Source) -> Labels:
    """`source.read()`, once for all the stages, loaders and metrics of a command."""
    if source not in _read:
        _read[source] = source.read(labels_of)
    return _read[source]


def forget_labels() -> None:
    _read.clear()
