"""Pooling RoIs from a pyramid with no branch on the data. A RoI is (image, x1, y1, x2, y2)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .selection import where


def take(features: Tensor, places: Tensor) -> Tensor:
    """`features[places]`, by a copy of whole channels-last rows, whose backward pass is far cheaper."""
    if torch.jit.is_tracing():
        return features[places]
    return features.permute(0, 2, 3, 1).index_select(0, places).permute(0, 3, 1, 2)


def pool_levels(extractor: Any, maps: Sequence[Tensor], rois: Tensor, sized: Tensor | None = None) -> Tensor:
    """What a `SingleRoIExtractor` gives. Each RoI's level is chosen by its row of `sized`, if that is given."""
    layers = extractor.roi_layers
    if len(layers) == 1:
        return layers[0](maps[0].float(), rois)
    levels = extractor.map_roi_levels(rois if sized is None else sized, len(layers))
    places = [where(levels == level) for level in range(len(layers))]
    pooled = [layer(one.float(), rois[own]) for layer, one, own in zip(layers, maps, places, strict=False)]
    return take(torch.cat(pooled), torch.cat(places).argsort())
