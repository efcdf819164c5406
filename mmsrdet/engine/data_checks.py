"""Checking a config against its data before any training, and settling its classes."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from mmengine import Config
from mmengine.logging import print_log

from ..datasets.source import Source, labels_of
from ..errors import InputError, raise_all
from ..runs.config_files import walk
from .classes import declared_classes, set_classes
from .config import datasets_of


def check_data(cfg: Config, splits: Sequence[str], classes: Sequence[str] | None = None) -> None:
    """Read and check the data of `splits`, raise every problem at once, and write the classes into `cfg`.

    With `classes = "auto"` in the config they are the given `classes`, or else the first split's, and
    `num_classes` follows. Data sets other than ours are left to mmdet.
    """
    datasets = datasets_of(cfg, splits)
    if not datasets:
        return
    read = [labels_of(source) for source in dict.fromkeys(map(Source.from_config, datasets))]
    names = tuple(map(str, declared_classes(cfg) or classes or read[0].classes))
    problems = [error for labels in read for error in labels.with_classes(names).errors]
    raise_all("The data cannot be used", list(dict.fromkeys(problems + set_classes(cfg, names))))
    if "train" in splits and not read[0].has_objects:
        raise InputError(f"{read[0].source}: has no objects to train on")
    for kind in dict.fromkeys(kind for labels in read for kind in labels.notes):
        places = list(dict.fromkeys(place for labels in read for place in labels.notes.get(kind, ())))
        print_log(f"{len(places)} {kind} (first: {places[0]})", "current")


def data_digest(cfg: Config) -> str:
    """The same for two configs whose training and validation labels are the same, wherever they are kept."""
    digest = hashlib.sha256()
    for _, dataset in walk([cfg.get("train_dataloader"), cfg.get("val_dataloader")]):
        if dataset.get("type") == "DetectionDataset":
            for record in labels_of(Source.from_config(dataset)).records:
                boxes = [(box.name, [round(float(edge), 2) for edge in box.corners]) for box in record.boxes]
                digest.update(ascii((Path(record.path).name, boxes)).encode())
        elif "type" in dataset and isinstance(dataset.get("ann_file"), str):
            file = Path(dataset.get("data_root") or "", dataset["ann_file"])
            digest.update(file.read_bytes() if file.is_file() else b"")
    return digest.hexdigest()
