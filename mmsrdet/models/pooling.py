"""Pooling RoIs from a pyramid with no branch on the data. A RoI is (image, x1, y1, x2, y2)."""

from collections.abc import Sequence

import torch
from mmdet.models import SingleRoIExtractor
from torch import Tensor

from .selection import where


def take(features: Tensor, places: Tensor) -> Tensor:
    """`features[places]`, by a copy of whole channels-last rows, whose backward pass is far cheaper."""
    if torch.jit.is_tracing():
        return features[places]
    return features.permute(0, 2, 3, 1).index_select(0, places).permute(0, 3, 1, 2)


def pool_levels(
    extractor: SingleRoIExtractor, maps: Sequence[Tensor], rois: Tensor, sized: Tensor | None = None
) -> Tensor:
    """What a `SingleRoIExtractor` gives. Each RoI's level is chosen by its row of `sized`, if that is given."""
    layers = extractor.roi_layers
    if len(layers) == 1:
        return layers[0](maps[0].float(), rois)
    levels = extractor.map_roi_levels(rois if sized is None else sized, len(layers))
    places = [where(levels == level) for level in range(len(layers))]
    pooled = [layer(one.float(), rois[own]) for layer, one, own in zip(layers, maps, places, strict=False)]
    return take(torch.cat(pooled), torch.cat(places).argsort())


class PyramidPool(SingleRoIExtractor):
    """A `SingleRoIExtractor` with the same layers, which does no work on a level that has no RoIs."""

    def __init__(self, stock: SingleRoIExtractor) -> None:
        super().__init__(dict(type="RoIAlign", output_size=1), stock.out_channels, stock.featmap_strides)
        self.roi_layers, self.stock = stock.roi_layers, [stock]  # in a list, so that it is not registered

    def map_roi_levels(self, rois: Tensor, num_levels: int) -> Tensor:
        return self.stock[0].map_roi_levels(rois, num_levels)

    def forward(self, maps: Sequence[Tensor], rois: Tensor) -> Tensor:
        return pool_levels(self, maps, rois)
