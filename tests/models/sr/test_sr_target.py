import copy

import pytest
import torch
from mmdet.registry import MODELS
from torch import nn

from mmsrdet.models import SRTargetNeck
from mmsrdet.models.sr.target import halve

THREE_STAGES = dict(type="ResNet", num_stages=3, strides=(1, 2, 2), dilations=(1, 1, 1), out_indices=(2,))
BACKBONES = {
    "resnet18": dict(THREE_STAGES, depth=18, base_channels=8),
    "resnet50": dict(THREE_STAGES, depth=50, base_channels=2),
    "resnet101": dict(THREE_STAGES, depth=101, base_channels=2),
    "mobilenet": dict(type="MobileNetV1"),
}


def backbone_of(name):
    torch.manual_seed(0)
    backbone = MODELS.build(BACKBONES[name]).double()
    for module in backbone.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_normal_(module.weight)
    backbone.eval()
    return backbone


@pytest.mark.parametrize("name", ["resnet18", "resnet50", "mobilenet"])
@pytest.mark.parametrize("size", [(64, 96), (75, 101)])
def test_every_second_cell_of_the_exact_form_is_the_half_size_map(name, size):
    backbone, images = backbone_of(name), torch.randn(1, 3, *size, dtype=torch.float64)
    (target,), (half,) = SRTargetNeck("exact")(backbone, images), backbone(halve(images))
    assert half.abs().mean() > 1e-3
    torch.testing.assert_close(target[..., ::2, ::2], half, atol=1e-9, rtol=1e-9)


@pytest.mark.parametrize("form", ["maxpool", "exact", "naive"])
@pytest.mark.parametrize("name", ["resnet18", "mobilenet"])
def test_the_stride_is_unchanged(name, form):
    backbone, images = backbone_of(name), torch.randn(1, 3, 75, 96, dtype=torch.float64)
    assert SRTargetNeck(form)(backbone, images)[0].shape == backbone(images)[0].shape


def receptive_field(name, form):
    """Width by gradient. With positive weights, a max pool reaches furthest towards the bright end of a ramp."""
    backbone = backbone_of(name)
    for module in backbone.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.constant_(module.weight, 0.5 / module.weight[0].numel())
    ends = []
    for ramp in torch.linspace(0.01, 0.02, 1792), torch.linspace(0.02, 0.01, 1792):
        images = ramp.double().expand(1, 3, 16, -1).clone().requires_grad_()
        SRTargetNeck(form).extract(backbone, images)[0][0, :, 0, 56].sum().backward()
        ends += images.grad.abs().sum((0, 1, 2)).nonzero()[[0, -1], 0].tolist()
    return max(ends) - min(ends) + 1


@pytest.mark.parametrize(("name", "plain"), [("resnet50", 267), ("resnet101", 811), ("mobilenet", 219)])
def test_the_receptive_field_doubles(name, plain):
    assert receptive_field(name, "naive") == plain
    assert receptive_field(name, "exact") == 2 * plain
    assert receptive_field(name, "maxpool") == pytest.approx(2 * plain, rel=0.04)


def test_the_backbone_is_left_as_it_was():
    backbone = MODELS.build(dict(BACKBONES["resnet18"], norm_eval=False, frozen_stages=1))
    backbone.train()
    state, modes = copy.deepcopy(backbone.state_dict()), [module.training for module in backbone.modules()]
    neck = SRTargetNeck()
    assert not neck(backbone, torch.randn(2, 3, 64, 64))[0].requires_grad
    assert not neck.state_dict()
    assert [module.training for module in backbone.modules()] == modes
    torch.testing.assert_close(backbone.state_dict(), state, atol=0, rtol=0)
