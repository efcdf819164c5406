"""Checking a config against its data before any training, and settling its classes."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from mmengine import Config
from mmengine.logging import print_log

from ..datasets.cells import is_survey
from ..datasets.checks import merged_problems, note_lines
from ..datasets.decoding import Decoding
from ..datasets.records import Labels
from ..datasets.settling import settle_decoding
from ..datasets.source import Source, labels_of
from ..errors import InputError, raise_all
from ..runs.config_files import walk
from .classes import declared_classes, set_classes
from .config import bind_data, datasets_of


def labels_in(cfg: Config, splits: Sequence[str]) -> list[Labels]:
    """The labels of each distinct `DetectionDataset` in these splits."""
    return [labels_of(source) for source in dict.fromkeys(map(Source.from_config, datasets_of(cfg, splits)))]


def _settle_decoding(cfg: Config, splits: Sequence[str], trained: Decoding | None) -> None:
    decoding = settle_decoding(datasets_of(cfg, splits), trained)
    for dataset in datasets_of(cfg):
        dataset["metainfo"] = {**(dataset.get("metainfo") or {}), "decoding": decoding.as_data()}
    bind_data(cfg)  # the data sets may have gained `bands` or `exif`


def _tile_survey_images(cfg: Config, split: str) -> None:
    """An image too large for one pass is scored in tiles, as it would be predicted."""
    plain, loop = f"{split.title()}Loop", cfg.get(f"{split}_cfg")
    if loop is None or loop.get("type", plain) != plain:
        return
    if any(is_survey(record) for labels in labels_in(cfg, [split]) for record in labels.records):
        loop["type"] = f"Tiled{plain}"


def check_data(
    cfg: Config, splits: Sequence[str], classes: Sequence[str] | None = None, decoding: Decoding | None = None
) -> None:
    """Read and check the data of `splits`, raise every problem at once, and write what it settles into `cfg`.

    Data sets other than ours are left to mmdet.

    Args:
        classes: those that `classes = "auto"` stands for. By default they are the first split's.
        decoding: how images were read for the weights at hand. By default it is chosen from the first split.
    """
    if not datasets_of(cfg, splits):
        return
    _settle_decoding(cfg, splits, decoding)
    read = labels_in(cfg, splits)
    names = tuple(map(str, declared_classes(cfg) or classes or read[0].classes))
    problems = merged_problems(read, names)
    raise_all("The data cannot be used", problems.errors + set_classes(cfg, names))
    if "train" in splits and not read[0].has_objects:
        raise InputError(f"{read[0].source}: has no objects to train on")
    for line in note_lines(problems.notes):
        print_log(line, "current")
    for split in set(splits) - {"train"}:
        _tile_survey_images(cfg, split)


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
