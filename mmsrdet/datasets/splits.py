"""Choosing the training, validation and test images of the data that a user points at."""

import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..files import PathLike
from .decoding import Bands
from .readers import Reader, open_data
from .readers.roles import role_of
from .source import COPIES, ONE_IMAGE, Source, labels_of

HOLDOUT = 0.2


class Splits(NamedTuple):
    train: Source
    val: Source
    test: Source | None
    remarks: list[str]  # what was chosen that the sources do not show
    copied: Source | None = None  # the data's own validation split, if training has all of it


def required_split(reader: Reader, role: str) -> str | None:
    """The split for `role`, or else the training split. None if the data is all of one piece."""
    split = reader.usual_split(role) or reader.usual_split("train")
    if split is None and reader.splits:
        names = ", ".join(map(repr, reader.splits))
        raise InputError(
            f"{reader.path}: none of its splits, {names}, is named for {role}; "
            f"give the label file or folder to use, or rename one to {role!r}"
        )
    return split


def _source(reader_path: PathLike, split: str | None, images: PathLike | None) -> Source:
    path = Path(os.path.abspath(Path(reader_path).expanduser()))
    root, name = (path, "") if path.is_dir() else (path.parent, path.name)
    return Source(str(root), name, os.path.abspath(Path(images).expanduser()) if images else None, split)


def source_for(data: PathLike, role: str, images: PathLike | None = None, *, split: str | None = None) -> Source:
    """The named `split` of `data`, or its usual one for "train" or "val", or else all of it."""
    reader = open_data(data)
    return _source(data, reader.split_named(split) if split else required_split(reader, role), images)


def with_holdout(whole: Source, share: float = HOLDOUT, seed: int = 0) -> tuple[Source, Source]:
    """The training and the validation part."""
    train = replace(whole, holdout=share, holdout_seed=seed, holdout_by="scene")
    return train, replace(train, part="val", apart_from=(train,))


def _is_all_copies(source: Source) -> bool:
    labels = labels_of(source)
    return not labels.records and COPIES in labels.notes


def _is_usable_test(test: Source, remarks: list[str]) -> bool:
    """Many data sets name a test split and keep its labels, or its images, to themselves."""
    try:
        if labels_of(test).has_objects:
            return True
        reason = "training has all its images" if _is_all_copies(test) else "it has no labelled objects"
    except InputError as error:
        reason = str(error)
    remarks.append(f"The split {test.split!r} is not used: {reason}.")
    return False


def _choose_test(reader: Reader, train: Source, taken: set[str | None], remarks: list[str]) -> Source | None:
    """The one test split that can be scored. The splits that are left over go into `remarks`."""
    others = [name for name in reader.splits if name not in taken and name != "all"]
    tests = [replace(train.whole(), split=name, apart_from=(train,)) for name in others if role_of(name) == "test"]
    usable = [source for source in tests if _is_usable_test(source, remarks)]
    unused = [name for name in others if role_of(name) != "test"]
    if len(usable) > 1:
        unused += [str(source.split) for source in usable]
    if unused:
        remarks.append(f"Splits that are not used: {', '.join(map(repr, unused))}.")
    return usable[0] if len(usable) == 1 else None


def choose_splits(
    data: PathLike,
    val: PathLike | None = None,
    images: PathLike | None = None,
    *,
    seed: int = 0,
    bands: Bands | None = None,
    exif: bool | None = None,
) -> Splits:
    """Validation is `val` if it is given, or the data's own validation split, or a seeded fifth of its images."""
    reader = open_data(data)
    remarks = [f"The split {name!r} is not used: it has no folder." for name in reader.empty_splits]
    train = replace(_source(data, required_split(reader, "train"), images), bands=bands, exif=exif)
    if val:
        validation = replace(source_for(val, "val", images), bands=bands, exif=exif, apart_from=(train,))
        taken = {train.split, validation.split if validation.path == train.path else None}
        return Splits(train, validation, _choose_test(reader, train, taken, remarks), remarks)

    own = reader.usual_split("val")
    validation, copied = replace(train, split=own, apart_from=(train,)), None
    if own in (None, train.split) or (role_of(str(own)) == "test" and not _is_usable_test(validation, remarks)):
        remarks.append("The data has no validation split.")
        train, validation = with_holdout(train, seed=seed)
    elif _is_all_copies(validation):
        remarks.append(f"Training has every image of the split {own!r}, or a copy of it, so it is never scored.")
        copied = validation
        train, validation = with_holdout(train, seed=seed)
    if validation.holdout and len(labels_of(train.whole()).records) == 1:
        remarks.append(f"The data {ONE_IMAGE}.")
    elif validation.holdout:
        remarks.append("About a fifth of the images is held out, with copies and neighbouring frames on one side.")
    return Splits(train, validation, _choose_test(reader, train, {train.split, own}, remarks), remarks, copied)
