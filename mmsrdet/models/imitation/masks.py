"""Which cells a student imitates. A mask is (H, W) booleans for each level of one image.

Anchors are (H, W, K, 4) for each level, and boxes (G, 4), both as (x1, y1, x2, y2) in input pixels.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torchvision.ops import box_iou

from ..assigners import in_chunks


def fine_grained_mask(anchors: Sequence[Tensor], boxes: Tensor, psi: float, *, per_level: bool) -> list[Tensor]:
    """Wang et al.'s: the cells with an anchor whose IoU with a box is above ψ times that box's best.

    The best is taken over all levels, or within each if `per_level`.
    """
    if per_level:
        return [fine_grained_mask([level], boxes, psi, per_level=False)[0] for level in anchors]
    flat = torch.cat([level.reshape(-1, 4) for level in anchors])
    marked = flat.new_zeros(len(flat), dtype=torch.bool)
    for chunk in in_chunks(boxes, len(flat)):
        overlap = box_iou(chunk, flat)
        marked |= (overlap > psi * overlap.amax(1, keepdim=True)).any(0)
    levels = marked.split([level[..., 0].numel() for level in anchors])
    return [hits.view(level.shape[:3]).any(2) for hits, level in zip(levels, anchors, strict=True)]


def box_mask(size: Sequence[int], stride: float, boxes: Tensor) -> Tensor:
    """The cells that some box touches."""

    def touched(axis: int, cells: int) -> Tensor:
        edge = torch.arange(cells, device=boxes.device) * stride
        return ((boxes[:, axis, None] < edge + stride) & (boxes[:, axis + 2, None] > edge)).float()

    return touched(1, size[0]).T @ touched(0, size[1]) > 0


def anchor_grid(base: Tensor, size: Sequence[int], stride: float, device: torch.device) -> Tensor:
    """The (K, 4) anchors of the top-left cell, repeated on each cell of a map."""
    y, x = torch.meshgrid(*(torch.arange(cells, device=device) * stride for cells in size), indexing="ij")
    return torch.stack([x, y, x, y], dim=-1)[:, :, None] + base.to(device, non_blocking=True)


def square_anchor(stride: float) -> Tensor:
    """For a student with no anchors: (1, 4), a square of four strides around the top-left cell's centre."""
    return torch.tensor([[-1.5, -1.5, 2.5, 2.5]]) * stride
