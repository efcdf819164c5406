"""Recognising and swapping the layers of a built model."""

from collections.abc import Callable
from typing import Any, TypeGuard

import mmcv.cnn
from torch import nn


def inherits(part: object, base: type, *methods: str) -> bool:
    """Whether `part` is a `base` that overrides none of these methods."""
    return isinstance(part, base) and all(getattr(type(part), name) is getattr(base, name) for name in methods)


def is_plain_conv(module: nn.Module) -> TypeGuard[nn.Conv2d]:
    """Whether it is a convolution, and not a subclass that makes something else of its weight or its input."""
    return any(inherits(module, base, "forward", "_conv_forward") for base in (nn.Conv2d, mmcv.cnn.Conv2d))


def replace_modules(root: nn.Module, replacement_for: Callable[[Any], nn.Module | None]) -> None:
    """Put `replacement_for(module)` in the place of each module under `root`, unless it is None."""
    for parent in list(root.modules()):
        for name, child in parent.named_children():
            if (replacement := replacement_for(child)) is not None:
                setattr(parent, name, replacement)
