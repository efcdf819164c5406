"""A config's classes, and the parts of its model that must have as many."""

from collections.abc import Sequence

from mmengine import Config

from ..errors import InputError
from ..runs.config_files import walk
from .config import datasets_of


def _is_class_aware(rpn_head: dict) -> bool:
    """A stock first stage tells objects from background, and says so with `num_classes=1` or by saying nothing."""
    if rpn_head.get("num_classes") != 1:
        return "num_classes" in rpn_head
    from mmdet.registry import MODELS

    kind = rpn_head.get("type")
    return getattr(MODELS.get(kind) if isinstance(kind, str) else kind, "class_aware", False)


def class_counts(model: dict) -> list[tuple[str, dict]]:
    """The parts of a model config with a `num_classes` that is the data's, each with its dotted path."""
    parts = list(walk(model, "model"))
    classless = tuple(f"{path}." for path, part in parts if path.endswith(".rpn_head") and not _is_class_aware(part))
    return [(path, part) for path, part in parts if "num_classes" in part and not f"{path}.".startswith(classless)]


def declared_classes(cfg: Config) -> Sequence[str] | None:
    """The config's `classes`, or else those in the `metainfo` of its data sets."""
    if cfg.get("classes") not in (None, "auto"):
        return [cfg.classes] if isinstance(cfg.classes, str) else cfg.classes
    named = ((dataset.get("metainfo") or {}).get("classes") for dataset in datasets_of(cfg))
    return next(filter(None, named), None)


def set_classes(cfg: Config, names: Sequence[str]) -> list[str]:
    """Write `names` into `cfg` and its data sets. Returns a line for each `num_classes` that disagrees.

    With `classes = "auto"` in the config, each `num_classes` is set instead.
    """
    problems = []
    for path, part in class_counts(cfg.model):
        if cfg.get("classes") == "auto":
            part["num_classes"] = len(names)
        elif part["num_classes"] != len(names):
            problems.append(f"{cfg.filename}: {path}.num_classes is {part['num_classes']}, for {len(names)} classes")
    cfg.classes = tuple(names)
    for dataset in datasets_of(cfg):
        dataset["metainfo"] = {**(dataset.get("metainfo") or {}), "classes": tuple(names)}
    return problems


def check_same_classes(checkpoint: str, known: Sequence[str] | None, classes: Sequence[str] | None) -> None:
    if known and classes and tuple(known) != tuple(classes):
        raise InputError(f"{checkpoint}: its classes are {tuple(known)}, and the config's are {tuple(classes)}")
