"""Choosing the training and validation images of the data that a user points at."""

import os
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from ..files import PathLike
from .readers import open_data
from .source import Source, labels_of


def source_for(data: PathLike, role: str, images: PathLike | None = None) -> Source:
    """The usual split of `data` for "train" or "val", or else all of it."""
    path = Path(os.path.abspath(Path(data).expanduser()))
    reader = open_data(path)
    split = reader.usual_split(role) or reader.usual_split("train") or next(iter(reader.splits), None)
    root, name = (path, "") if path.is_dir() else (path.parent, path.name)
    return Source(str(root), name, os.path.abspath(images) if images else None, split)


def _files(source: Source) -> set[str]:
    return {os.path.abspath(record.path) for record in labels_of(source).records}


def choose_sources(
    data: PathLike, val: PathLike | None = None, images: PathLike | None = None, *, holdout: float = 0.2, seed: int = 0
) -> tuple[Source, Source]:
    """`val` if it is given, or the data's own validation split, or a seeded `holdout` share of its images."""
    train = source_for(data, "train", images)
    validation = source_for(val or data, "val", images)
    if not labels_of(validation).errors and (shared := _files(train) & _files(validation)):
        if val or shared != _files(validation):
            raise InputError(f"{len(shared)} images are in both training and validation, such as {min(shared)}")
        validation = train
    if validation != train:
        return train, validation
    train = replace(train, holdout=holdout, holdout_seed=seed)
    return train, replace(train, part="val")
