"""Caps on proposals and detections that grow with the image, so that a large image's objects are not cut off.

`model.test_cfg.cap_area` is the area, in pixels of the image before any resizing, for which `nms_pre` and `max_per_img`
are stated. An image of about n times that area gets n times as many. Without it they are fixed, as in MMDetection.
"""

from typing import Any

import torch
from mmengine import ConfigDict
from torch import Tensor, nn

from ..errors import InputError
from .detections import Settings

_CAPS = ("nms_pre", "max_per_img")


def cap_area_of(model: nn.Module) -> float | None:
    """That of the detector which `model` is or wraps."""
    stated = ((getattr(part, "test_cfg", None) or {}).get("cap_area") for part in model.modules())
    area = next((area for area in stated if area is not None), None)
    if area is not None and not (isinstance(area, int | float) and area >= 1):
        raise InputError(f"model.test_cfg.cap_area is {area!r}; it must be a number of pixels, such as 640 * 512")
    return area


def cap_factor(shape: Tensor, cap_area: float) -> Tensor:
    """The whole number by which the caps are multiplied for an image of this (height, width)."""
    return (shape[0].float() * shape[1].float() / cap_area + 0.5).long().clamp(min=1)


def with_grown_caps(cfg: Settings, factor: int | Tensor) -> dict[str, Any]:
    return {**cfg, **{name: cfg[name] * factor for name in _CAPS if cfg.get(name, -1) > 0}}


def _grow(model: nn.Module, args: tuple, kwargs: dict) -> None:
    if kwargs.get("mode") != "predict" or (cap_area := cap_area_of(model)) is None:
        return
    samples = kwargs.get("data_samples") or args[1]
    factor = max(int(cap_factor(torch.tensor(sample.ori_shape[:2]), cap_area)) for sample in samples)
    for head in model.modules():
        if "nms" in (cfg := getattr(head, "test_cfg", None) or {}):
            vars(head).update(stated_test_cfg=cfg, test_cfg=ConfigDict(with_grown_caps(cfg, factor)))


def _restore(model: nn.Module, *_: object) -> None:
    for head in model.modules():
        if "stated_test_cfg" in vars(head):
            head.test_cfg = vars(head).pop("stated_test_cfg")


def grow_caps_in_predict(model: nn.Module) -> None:
    """Make any detector's `val_step` and `test_step` follow its `cap_area`. A second call changes nothing."""
    if cap_area_of(model) is not None and _grow not in model._forward_pre_hooks.values():
        model.register_forward_pre_hook(_grow, with_kwargs=True)
        model.register_forward_hook(_restore, always_call=True)
