"""Overlaps of boxes (x1, y1, x2, y2) that broadcast against each other.

Unlike mmdet's, they copy no constant to the device, so a GPU need not wait for them.
"""

import torch
from torch import Tensor

_LEAST_AREA = 1e-6


def _area(low: Tensor, high: Tensor) -> Tensor:
    sides = (high - low).clamp(min=0)
    return sides[..., 0] * sides[..., 1]


def _own_area(boxes: Tensor) -> Tensor:
    return _area(boxes[..., :2], boxes[..., 2:])


def _shared_area(first: Tensor, second: Tensor) -> Tensor:
    return _area(torch.maximum(first[..., :2], second[..., :2]), torch.minimum(first[..., 2:], second[..., 2:]))


def iou(first: Tensor, second: Tensor) -> Tensor:
    shared = _shared_area(first, second)
    return shared / (_own_area(first) + _own_area(second) - shared).clamp(min=_LEAST_AREA)


def share_inside(boxes: Tensor, regions: Tensor) -> Tensor:
    return _shared_area(boxes, regions) / _own_area(boxes).clamp(min=_LEAST_AREA)
