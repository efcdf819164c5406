"""Merging an optimiser's groups. mmengine's `paramwise_cfg` makes one for each weight, and each is stepped alone."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor


def merged_groups(params: Iterable[Any]) -> list[dict[str, Any]]:
    """One group for each set of settings, from weights or groups of weights."""
    groups: dict[str, dict[str, Any]] = {}
    for item in params:
        settings = dict(item) if isinstance(item, dict) else dict(params=[item])
        weights = settings.pop("params")
        group = groups.setdefault(repr(sorted(settings.items())), settings | dict(params=[]))
        group["params"].extend([weights] if isinstance(weights, Tensor) else weights)
    return list(groups.values())
