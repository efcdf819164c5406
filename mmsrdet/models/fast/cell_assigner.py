"""Choosing the cells of a pyramid that answer for each object, for a whole batch at once.

Shapes: G objects in the batch, K candidate cells for each, N images, A cells in an image over all levels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from mmdet.registry import TASK_UTILS
from torch import Tensor

from ..selection import where
from .overlaps import iou

_REACH = 2  # the candidates are the cells up to this many from the one at an object's centre
_LEAST_CELLS, _MOST_CELLS = 2.5, 12  # the sizes of object, in its own cells, that a level answers for
_UNUSABLE = 1e4


class Level(NamedTuple):
    stride: int
    height: int
    width: int


class Objects(NamedTuple):
    """All the objects of a batch."""

    boxes: Tensor  # (G, 4)
    labels: Tensor  # (G,)
    images: Tensor  # (G,) which image each is in


class Candidates(NamedTuple):
    cells: Tensor  # (G, K) places among an image's A cells
    usable: Tensor  # (G, K) whether the cell exists, on a level that suits the object
    distances: Tensor  # (G, K) squared, from the object's centre, in half sides of the object


def candidates_of(boxes: Tensor, levels: Sequence[Level]) -> Candidates:
    """The cells around each box's centre. The finest level has no least size of object, and the coarsest no most."""
    centres, sides = (boxes[:, None, :2] + boxes[:, None, 2:]) / 2, boxes[:, None, 2:] - boxes[:, None, :2]
    sizes = sides.prod(2).sqrt()
    steps = torch.arange(-_REACH, _REACH + 1, device=boxes.device)
    around = torch.cartesian_prod(steps, steps)
    parts, first = [], 0
    for number, (stride, height, width) in enumerate(levels):
        places = (centres / stride).long() + around
        x, y = places.unbind(2)
        usable = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        if number > 0:
            usable &= sizes > _LEAST_CELLS * stride
        if number < len(levels) - 1:
            usable &= sizes < _MOST_CELLS * stride
        offsets = ((places + 0.5) * stride - centres) / (sides / 2).clamp(min=stride)
        parts.append(((first + y * width + x) * usable, usable, offsets.square().sum(2)))
        first += height * width
    return Candidates(*(torch.cat(field, dim=1) for field in zip(*parts, strict=True)))


@TASK_UTILS.register_module()
class BestCellsAssigner:
    """Gives each object the `count` cells near its centre that predict it best, however small it is.

    A cell's cost is −3·log IoU − ½·log score + 1.5·distance². A cell that two objects want goes to the one whose first
    choice it is, and else to the one for which it costs less.
    """

    def __init__(self, count: int = 8) -> None:
        self.count = count

    @torch.no_grad()
    def assign(self, logits: Tensor, boxes: Tensor, levels: Sequence[Level], objects: Objects) -> tuple[Tensor, Tensor]:
        """From (N, A, classes) logits and (N, A, 4) boxes: places among the N·A cells, and the object of each."""
        candidates = candidates_of(objects.boxes, levels)
        cells = candidates.cells + objects.images[:, None] * boxes.shape[1]
        overlaps = iou(objects.boxes[:, None], boxes.flatten(0, 1)[cells])
        log_scores = F.logsigmoid(logits.flatten(0, 1)[cells, objects.labels[:, None]])
        costs = -3 * (overlaps + 0.02).log() - 0.5 * log_scores + 1.5 * candidates.distances
        costs, chosen = costs.masked_fill(~candidates.usable, _UNUSABLE).topk(self.count, largest=False)
        costs[:, 1:] += _UNUSABLE / 10
        order = costs.flatten().argsort(stable=True)
        wanted = cells.gather(1, chosen).flatten()[order]
        ranks = torch.arange(len(order), device=order.device)
        first_claims = ranks.new_full((boxes[..., 0].numel(),), len(order)).scatter_reduce(0, wanted, ranks, "amin")
        won = where((first_claims[wanted] == ranks) & (costs.flatten()[order] < _UNUSABLE))
        return wanted[won], order[won] // self.count
