import copy

import pytest
import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import nn

from mmsrdet.models import SRTargetNeck
from mmsrdet.models.sr.target import halve, halve_rois, pool_target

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


@pytest.mark.parametrize("form", ["stem", "maxpool", "exact", "naive"])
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
    for form in "stem", "maxpool":
        assert receptive_field(name, form) == pytest.approx(2 * plain, rel=0.04)


@pytest.mark.parametrize("form", ["stem", "maxpool"])
def test_the_pooled_forms_written_out(form):
    torch.manual_seed(0)
    first, second = nn.Conv2d(3, 4, 3, 2, 1), nn.Conv2d(4, 4, 3, 2, 1)
    images = torch.randn(1, 3, 32, 48)
    wanted = F.max_pool2d(F.conv2d(images, first.weight, first.bias, 1, 2, 2), 2).relu()
    if form == "stem":
        wanted = F.conv2d(wanted, second.weight, second.bias, 2, 2, 2)
    else:
        wanted = F.max_pool2d(F.conv2d(wanted, second.weight, second.bias, 1, 2, 2), 2)
    torch.testing.assert_close(
        SRTargetNeck(form).extract(nn.Sequential(first, nn.ReLU(), second), images)[0], wanted[0]
    )


def test_the_default_target_is_far_closer_to_the_half_size_map_than_the_naive_one():
    """The order of the supplement's Figure 10. Trained weights widen the gap that these random ones leave."""
    backbone = backbone_of("resnet18")
    images = F.interpolate(torch.randn(1, 3, 48, 48, dtype=torch.float64), scale_factor=4, mode="bicubic")
    (half,) = backbone(halve(images))

    def error(neck):
        return (neck(backbone, images)[0][..., ::2, ::2] - half).norm() / half.norm()

    assert error(SRTargetNeck()) < 0.65 * min(error(SRTargetNeck("naive")), error(SRTargetNeck("maxpool")))


@pytest.mark.parametrize(
    ("layer", "tolerance"),
    [(dict(type="RoIAlign"), 1e-3), (dict(type="RoIAlign", aligned=False), 1e-3), (dict(type="RoIPool"), 4)],
)
def test_the_target_and_the_half_size_feature_are_pooled_at_the_same_place(layer, tolerance):
    """Each pixel holds its own x and y, and each layer passes on its window's middle. So a feature is a place."""
    convolutions = [nn.Conv2d(2, 2, 3, 2, 1, groups=2, bias=False) for _ in range(4)]
    for convolution in convolutions:
        nn.init.dirac_(convolution.weight, groups=2)
    backbone = nn.Sequential(*convolutions).requires_grad_(False)
    places = torch.stack(torch.meshgrid(torch.arange(512.0), torch.arange(512.0), indexing="xy"))[None]
    extractor = MODELS.build(
        dict(type="SingleRoIExtractor", roi_layer=dict(layer, output_size=2), out_channels=2, featmap_strides=[16])
    )
    torch.manual_seed(0)
    corners = 64 + 256 * torch.rand(400, 2)
    rois = torch.cat([torch.zeros(400, 1), corners, corners + 40 + 50 * torch.rand(400, 2)], dim=1)
    low = extractor([backbone(halve(places))], halve_rois(rois))
    for form, own_offset in ("stem", 0.5), ("exact", 0.0), ("naive", -0.5):
        target = pool_target(extractor, [SRTargetNeck(form).extract(backbone, places)[0][None]], rois)
        assert (target - low).mean() == pytest.approx(own_offset, abs=tolerance)


def test_the_backbone_is_left_as_it_was():
    backbone = MODELS.build(dict(BACKBONES["resnet18"], norm_eval=False, frozen_stages=1))
    backbone.train()
    state, modes = copy.deepcopy(backbone.state_dict()), [module.training for module in backbone.modules()]
    neck = SRTargetNeck()
    assert not neck(backbone, torch.randn(2, 3, 64, 64))[0].requires_grad
    assert not neck.state_dict()
    assert [module.training for module in backbone.modules()] == modes
    torch.testing.assert_close(backbone.state_dict(), state, atol=0, rtol=0)
