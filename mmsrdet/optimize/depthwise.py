"""Depthwise convolutions whose backward pass avoids oneDNN's slow paths on the CPU.

oneDNN has no fast kernel for the input's gradient of a strided one in bfloat16, nor for the weight's gradient of one
wider than 3×3. Those few layers would take as long as the rest of a MobileNet's training step.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Pair = tuple[int, ...]


def _gradients(output: Tensor, maps: Tensor, weight: Tensor, stride: Pair, padding: Pair, *, wanted: int) -> Tensor:
    """torch's own gradient for the input (`wanted` 0) or for the weight (1)."""
    mask = [wanted == 0, wanted == 1, False]
    return torch.ops.aten.convolution_backward(
        output, maps, weight, None, stride, padding, (1, 1), False, (0, 0), len(weight), mask
    )[wanted]


def _weight_gradient(output: Tensor, maps: Tensor, weight: Tensor, stride: Pair, padding: Pair) -> Tensor:
    """As a forward convolution of each image's each channel, with the output's gradient for its kernel."""
    images, channels, height, width = maps.shape
    rows, columns = weight.shape[2:]
    stacked = maps.permute(2, 3, 0, 1).reshape(1, height, width, -1).permute(0, 3, 1, 2)
    kernels = output.reshape(-1, 1, *output.shape[2:])
    each = F.conv2d(stacked, kernels, padding=padding, dilation=stride, groups=images * channels)
    return each[0, :, :rows, :columns].reshape(images, channels, 1, rows, columns).sum(0)


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor, stride: Pair, padding: Pair) -> Tensor:
        context.save_for_backward(maps, weight)
        context.geometry = stride, padding
        return F.conv2d(maps, weight, None, stride, padding, groups=len(weight))

    @staticmethod
    def backward(context: Any, output: Tensor) -> tuple[Tensor, Tensor, None, None]:  # type: ignore[override]
        maps, weight = context.saved_tensors
        stride, padding = context.geometry
        output = output.contiguous(memory_format=torch.channels_last)
        kind = torch.float32 if max(stride) > 1 and maps.dtype == torch.bfloat16 else maps.dtype
        like_maps = torch.empty_like(maps, dtype=kind)  # only its shape is read
        for_maps = _gradients(output.to(kind), like_maps, weight.to(kind), stride, padding, wanted=0)
        if max(weight.shape[2:]) > 3:
            for_weight = _weight_gradient(output, maps, weight, stride, padding)
        else:
            for_weight = _gradients(output, maps, weight, stride, padding, wanted=1)
        return for_maps.to(maps.dtype), for_weight, None, None


class DepthwiseConv2d(nn.Conv2d):
    """Takes the place of an `nn.Conv2d` for which `has_slow_backward` holds. Only training on the CPU differs."""

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if not (input.is_cpu and weight.requires_grad and torch.is_grad_enabled()):
            return super()._conv_forward(input, weight, bias)
        kind = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else weight.dtype
        output = _Depthwise.apply(input.to(kind), weight.to(kind), self.stride, self.padding)
        return output if bias is None else output + bias.to(kind)[:, None, None]


def has_slow_backward(layer: nn.Module) -> bool:
    return (
        type(layer) is nn.Conv2d
        and layer.groups == layer.in_channels == layer.out_channels > 1
        and (max(layer.stride) > 1 or max(layer.kernel_size) > 3)
        and (layer.dilation, layer.padding_mode) == ((1, 1), "zeros")
        and not isinstance(layer.padding, str)
    )
