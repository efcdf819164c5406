"""The layer that takes a student's map to its teacher's channels."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...errors import InputError


class Adapter(nn.Conv2d):
    """A convolution. The authors follow it with a ReLU, which cannot match a signed map such as FPN's."""

    def __init__(self, inputs: int, outputs: int, *, kernel_size: int = 3, relu: bool = False) -> None:
        if kernel_size % 2 == 0:
            raise InputError(f"model.adapter.kernel_size is {kernel_size}; it must be odd, to keep cells in place")
        super().__init__(inputs, outputs, kernel_size, padding=kernel_size // 2)
        self.activation = nn.ReLU() if relu else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        return self.activation(super().forward(features))

    def at(self, features: Tensor, mask: Tensor) -> Tensor:
        """The (cells, C) outputs under the (N, H, W) `mask`, with no work for the other cells."""
        side = self.kernel_size[0]
        border = side // 2
        padded = F.pad(features.permute(0, 2, 3, 1), (0, 0, border, border, border, border))
        _, height, width, channels = padded.shape
        image, y, x = mask.nonzero(as_tuple=True)
        steps = torch.arange(side, device=mask.device)
        corners = (image * height + y) * width + x  # of each patch, as a place among all the padded cells
        cells = corners[:, None] + (steps[:, None] * width + steps).flatten()
        patches = padded.reshape(-1, channels).index_select(0, cells.flatten()).view(len(cells), side * side * channels)
        return self.activation(F.linear(patches, self.weight.permute(0, 2, 3, 1).flatten(1), self.bias))
