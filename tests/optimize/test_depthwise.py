import copy

import pytest
import torch
from torch import nn

from mmsrdet.optimize.accelerate import accelerate
from mmsrdet.optimize.depthwise import DepthwiseConv2d


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize(
    ("kernel", "stride", "padding", "bias"),
    [(3, 2, 1, False), (5, 1, 2, False), (5, 2, 2, True), (7, 3, 0, False), ((1, 5), (1, 2), (0, 2), True)],
)
def test_its_gradients_are_torchs(kernel, stride, padding, bias, mixed):
    torch.manual_seed(0)
    stock = nn.Sequential(nn.Conv2d(16, 16, kernel, stride, padding, groups=16, bias=bias))
    accelerate(quick := copy.deepcopy(stock))
    assert type(quick[0]) is DepthwiseConv2d
    maps = torch.randn(3, 16, 14, 17, requires_grad=True)
    expected = stock(maps)
    with torch.autocast("cpu", enabled=mixed):
        output = quick(maps)
    upstream = torch.randn_like(expected)
    ours = output, *torch.autograd.grad(output, [maps, *quick.parameters()], upstream.to(output.dtype))
    theirs = expected, *torch.autograd.grad(expected, [maps, *stock.parameters()], upstream)
    for one, other in zip(ours, theirs, strict=True):
        assert (one - other).norm() < (1e-2 if mixed else 1e-5) * other.norm()


def test_other_convolutions_are_left_alone():
    layers = [nn.Conv2d(8, 8, 3, groups=8), nn.Conv2d(8, 8, 5, groups=8, dilation=2), nn.Conv2d(8, 16, 5, groups=8)]
    accelerate(nn.Sequential(*layers))
    assert {type(layer) for layer in layers} == {nn.Conv2d}
