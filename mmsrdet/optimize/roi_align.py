"""RoIAlign for the CPU as a weighted gather, which is vectorised over channels and threaded.

Shapes: R RoIs, P bins a side, S samples a bin side, C channels. A RoI is (image, x1, y1, x2, y2)
in input pixels.
"""

import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor, nn


def _taps(start: Tensor, size: Tensor, samples: Tensor, bins: int, cells: int) -> tuple[Tensor, Tensor]:
    """Along one axis: the cells that each bin reads and their weights, both (R, P, 2S)."""
    start, size, samples = start[:, None, None], size[:, None, None], samples[:, None, None]
    step = torch.arange(max(int(samples.max()), 1))
    at = start + (torch.arange(bins)[:, None] + (step + 0.5) / samples.clamp(min=1)) * (size / bins)
    share = ((step < samples) & (at >= -1) & (at <= cells)) / samples.clamp(min=1)
    at = at.clamp(0, cells - 1)
    low = at.long()
    past = at - low
    index = torch.cat([low, (low + 1).clamp(max=cells - 1)], dim=-1)
    return index, torch.cat([(1 - past) * share, past * share], dim=-1)


def roi_align(
    features: Tensor, rois: Tensor, output_size: tuple[int, int], scale: float, sampling_ratio: int = 0
) -> Tensor:
    """torchvision's `roi_align(aligned=True)`, in channels-last layout."""
    _, channels, height, width = features.shape
    rows, columns = output_size
    table = features.permute(0, 2, 3, 1).reshape(-1, channels)
    start, size = rois[:, 1:3] * scale - 0.5, (rois[:, 3:5] - rois[:, 1:3]) * scale
    if sampling_ratio > 0:
        samples = torch.full_like(size, sampling_ratio)
    else:
        samples = (size / torch.tensor([columns, rows])).ceil().clamp(min=0)  # none for a RoI of no size
    # RoIs go in groups of like size, so that small ones are not padded to the largest one's taps.
    groups, order = samples.amax(1).log2().ceil().sort(stable=True)
    indices, weights, lengths = [], [], []
    for group in order.split(groups.unique_consecutive(return_counts=True)[1].tolist()):
        x, wx = _taps(start[group, 0], size[group, 0], samples[group, 0], columns, width)
        y, wy = _taps(start[group, 1], size[group, 1], samples[group, 1], rows, height)
        y = (y + rois[group, 0].long()[:, None, None] * height) * width
        indices.append((y[:, :, None, :, None] + x[:, None, :, None, :]).flatten())
        weights.append((wy[:, :, None, :, None] * wx[:, None, :, None, :]).flatten())
        lengths.append(torch.full((len(group) * rows * columns,), y.shape[-1] * x.shape[-1]))
    length = torch.cat(lengths)
    pooled = F.embedding_bag(
        torch.cat(indices), table, length.cumsum(0) - length, mode="sum", per_sample_weights=torch.cat(weights)
    ).view(-1, rows, columns, channels)
    if len(indices) > 1:
        pooled = pooled.index_select(0, order.argsort())
    return pooled.permute(0, 3, 1, 2)


class GatherRoIAlign(nn.Module):
    """Takes the place of mmcv's `RoIAlign` with `aligned=True` and average pooling."""

    def __init__(self, output_size: tuple[int, int], spatial_scale: float, sampling_ratio: int = 0) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = spatial_scale
        self.sampling_ratio = sampling_ratio

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        if features.is_cpu and len(rois):
            return roi_align(features, rois, self.output_size, self.spatial_scale, self.sampling_ratio)
        return torchvision.ops.roi_align(
            features, rois, self.output_size, self.spatial_scale, self.sampling_ratio, aligned=True
        )
