"""mmcv's RoIPool on torchvision's kernel. A RoI is (image, x1, y1, x2, y2) in input pixels."""

import torch
from torch import Tensor


def roi_pool_bins(rois: Tensor, scale: float, rows: int, columns: int) -> Tensor:
    """Each of mmcv's bins as a RoI of its own, in cells. torchvision, unlike mmcv, rounds before it cuts."""
    start = rois[:, 1:3] * scale
    size = (rois[:, 3:5] + 1) * scale - start
    row, column = torch.meshgrid(*(torch.arange(n, device=rois.device) for n in (rows, columns)), indexing="ij")
    place = torch.stack([column.flatten(), row.flatten()], dim=1)
    step = (size / size.new_tensor([columns, rows]))[:, None]
    low, high = (start[:, None] + place * step).floor(), (start[:, None] + (place + 1) * step).ceil() - 1
    return torch.cat([rois[:, None, :1] + low[..., :1] * 0, low, high], dim=2).reshape(-1, 5)
