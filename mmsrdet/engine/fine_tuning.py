"""`load_from`: starting from a detector that was trained on other data, and perhaps on other classes."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import torch
from mmdet.models import BBoxHead, YOLOV3Head
from mmengine import Config
from mmengine.logging import print_log
from torch import Tensor, nn

from ..models.imitation.shuffledet_head import ShuffleDetHead
from ..models.training_model import deployed_config
from ..runs.weights import StoredWeights, added_layers
from ..state_dicts import first_few, load_weights, with_prefix
from .classes import class_counts
from .models import build_model, detector_in


class ClassAxis(NamedTuple):
    """The axis of a weight whose length is `per_class * classes + others`. Its entries are called rows here."""

    axis: int
    per_class: int  # one for each anchor, or four for class-specific boxes
    others: int  # such as the background's rows


def class_axes(detector: nn.Module, model_cfg: dict) -> dict[str, ClassAxis]:
    """The weights that depend on the classes, found by building the detector again with one class more."""
    larger = Config(dict(model=deployed_config(model_cfg)))
    parts = [part for _, part in class_counts(larger.model)]
    if not parts:
        return {}
    count = parts[0]["num_classes"]
    for part in parts:
        part["num_classes"] += 1
    with torch.random.fork_rng(devices=[]):
        grown = build_model(larger).state_dict()
    axes = {}
    for key, weight in detector.state_dict().items():
        for axis, (length, longer) in enumerate(zip(weight.shape, grown.get(key, weight).shape, strict=True)):
            if longer != length:
                axes[key] = ClassAxis(axis, longer - length, length - count * (longer - length))
    return axes


def row_names(owners: Sequence[nn.Module], axis: ClassAxis, classes: Sequence[str]) -> list[Hashable]:
    """What each row stands for, in order. `owners` are the modules that hold the weight, at any depth."""

    def within(kind: type) -> bool:
        return any(isinstance(owner, kind) for owner in owners)

    slots = range(axis.per_class)
    if within(BBoxHead):  # a score for each class and then the background, or a box for each class
        return [*((slot, name) for name in classes for slot in slots), *range(axis.others)]
    if within(ShuffleDetHead):  # every anchor's scores, and then all boxes and confidences
        return [*((slot, name) for slot in slots for name in classes), *range(axis.others)]
    others = range(axis.others // axis.per_class)
    of_anchor = [*others, *classes] if within(YOLOV3Head) else [*classes, *others]
    return [(slot, name) for slot in slots for name in of_anchor]


def _owners(detector: nn.Module, key: str) -> list[nn.Module]:
    names = key.split(".")
    return [detector.get_submodule(".".join(names[:depth])) for depth in range(1, len(names))]


def _matched_rows(own: Tensor, stored: Tensor, axis: int, ours: list[Hashable], theirs: list[Hashable]) -> Tensor:
    """`own`, with each row that `stored` has under the same name taken from there, if the two are laid out alike."""
    matched, stored = own.clone(), stored.movedim(axis, 0)
    rows = matched.movedim(axis, 0)
    if len(rows) == len(ours) and stored.shape == (len(theirs), *rows.shape[1:]):
        place = {name: row for row, name in enumerate(theirs)}
        for row, name in enumerate(ours):
            if name in place:
                rows[row] = stored[place[name]]
    return matched


def fine_tune_from(stored: StoredWeights, model: nn.Module, model_cfg: dict, classes: Sequence[str] | None) -> None:
    """Load the whole backbone, and whatever else fits. A class keeps its rows by name, and a new one starts afresh."""
    detector = detector_in(model)
    backbone = detector.backbone
    load_weights(
        backbone, with_prefix(stored.state, "backbone."), stored.source, spare=("",), optional=added_layers(backbone)
    )
    own, state = detector.state_dict(), dict(stored.state)
    if not stored.classes or not classes:
        print_log(f"The classes of {stored.source} are not known, so they are taken to be in this order", "current")
    elif tuple(classes) != stored.classes:
        for key, axis in class_axes(detector, model_cfg).items():
            if key in state and state[key].ndim == own[key].ndim:
                ours, theirs = (row_names(_owners(detector, key), axis, names) for names in (classes, stored.classes))
                state[key] = _matched_rows(own[key], state[key], axis.axis, ours, theirs)
        new = [name for name in classes if name not in stored.classes]
        news = f"; new: {first_few(new)}" if new else ""
        print_log(f"{stored.source} knows {len(classes) - len(new)} of the {len(classes)} classes{news}", "current")
    fitting = {key: value for key, value in state.items() if key in own and own[key].shape == value.shape}
    if missing := detector.load_state_dict(fitting, strict=False).missing_keys:
        print_log(f"{stored.source} has nothing that fits {first_few(missing)}", "current")
