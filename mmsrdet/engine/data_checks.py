"""Checking a config against its data before any training, and settling its classes."""

from collections.abc import Sequence

from mmengine import Config
from mmengine.logging import print_log

from ..datasets.source import Source, labels_of
from ..errors import InputError, raise_all
from ..runs.config_files import of_type, walk
from .config import SPLITS


def class_counts(model: dict) -> list[tuple[str, dict]]:
    """The parts of a model config with a `num_classes` that is the data's."""
    parts = walk(model, "model")
    return [(path, part) for path, part in parts if "num_classes" in part and ".rpn_head" not in path]


def _declared_classes(cfg: Config) -> Sequence[str] | None:
    if cfg.get("classes") not in (None, "auto"):
        return [cfg.classes] if isinstance(cfg.classes, str) else cfg.classes
    datasets = of_type([cfg.get(f"{split}_dataloader") for split in SPLITS], "DetectionDataset")
    return next((d["metainfo"]["classes"] for d in datasets if (d.get("metainfo") or {}).get("classes")), None)


def check_data(cfg: Config, splits: Sequence[str], classes: Sequence[str] | None = None) -> None:
    """Read and check the data of `splits`, raise every problem at once, and write the classes into `cfg`.

    With `classes = "auto"` in the config they are the given `classes`, or else the first split's, and
    `num_classes` follows. Data sets other than ours are left to mmdet.
    """
    datasets = of_type([cfg.get(f"{split}_dataloader") for split in splits], "DetectionDataset")
    if not datasets:
        return
    read = [labels_of(source) for source in dict.fromkeys(map(Source.from_config, datasets))]
    names = tuple(map(str, _declared_classes(cfg) or classes or read[0].classes))
    problems = [error for labels in read for error in labels.with_classes(names).errors]
    for path, part in class_counts(cfg.model):
        if cfg.get("classes") == "auto":
            part["num_classes"] = len(names)
        elif part["num_classes"] != len(names):
            problems.append(f"{cfg.filename}: {path}.num_classes is {part['num_classes']}, for {len(names)} classes")
    raise_all("The data cannot be used", list(dict.fromkeys(problems)))
    if "train" in splits and not read[0].has_objects:
        raise InputError(f"{read[0].source}: has no objects to train on")
    for kind in dict.fromkeys(kind for labels in read for kind in labels.notes):
        places = list(dict.fromkeys(place for labels in read for place in labels.notes.get(kind, ())))
        print_log(f"{len(places)} {kind} (first: {places[0]})", "current")
    cfg.classes = names
    for dataset in of_type([cfg.get(f"{split}_dataloader") for split in SPLITS], "DetectionDataset"):
        dataset["metainfo"] = {**(dataset.get("metainfo") or {}), "classes": names}


def check_same_classes(checkpoint: str, known: Sequence[str] | None, classes: Sequence[str] | None) -> None:
    if known and classes and tuple(known) != tuple(classes):
        raise InputError(f"{checkpoint}: its classes are {tuple(known)}, and the config's are {tuple(classes)}")
