import pytest
import timm
import torch
from safetensors.torch import save_file
from torch import nn

from mmsrdet.errors import InputError
from mmsrdet.models import TimmBackbone
from mmsrdet.models.backbones.mean_gate import MeanGate
from mmsrdet.optimize.folding import fold_batch_norm
from mmsrdet.runs.weights import initialise


@pytest.mark.parametrize("name", ["resnet10t", "mobilenetv4_conv_small", "tf_efficientnet_lite0", "convnext_atto"])
def test_its_maps_are_those_of_timms_classifier_with_the_same_file(name, tmp_path):
    classifier = timm.create_model(name).eval()
    save_file(classifier.state_dict(), tmp_path / "weights.safetensors")
    init_cfg = dict(type="Pretrained", checkpoint=str(tmp_path / "weights.safetensors"))
    initialise(backbone := TimmBackbone(name=name, out_strides=(8, 16), init_cfg=init_cfg))
    images = torch.randn(1, 3, 64, 96)
    theirs = {64 // one.shape[2]: one for one in classifier.forward_intermediates(images, intermediates_only=True)}
    maps = backbone.eval()(images)
    torch.testing.assert_close(maps, (theirs[8], theirs[16]))
    assert backbone.channels == [theirs[8].shape[1], theirs[16].shape[1]]
    sum(one.sum() for one in maps).backward()
    assert all(weight.grad is not None for weight in backbone.parameters())  # several ranks would stop otherwise


def test_the_classifiers_widening_layer_is_left_out():
    assert TimmBackbone(name="mobilenetv4_conv_small", out_strides=(16, 32)).channels == [96, 128]


def test_another_networks_weights_are_refused(tmp_path):
    save_file(timm.create_model("resnet10t").state_dict(), file := tmp_path / "other.safetensors")
    backbone = TimmBackbone(name="mobilenetv4_conv_small", init_cfg=dict(type="Pretrained", checkpoint=str(file)))
    with pytest.raises(InputError, match=r"other\.safetensors does not fit"):
        initialise(backbone)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("resnet19", "has no network"),
        ("resnet18.nothing", "cannot be a backbone"),
        ("test_vit", "has maps at strides"),
        ("swin_tiny_patch4_window7_224", "not a convolutional network"),
    ],
)
def test_what_cannot_be_a_backbone_is_refused_with_the_cause(name, cause):
    with pytest.raises(InputError, match=cause):
        TimmBackbone(name=name)


def test_a_mean_gate_trains_as_its_block_and_then_uses_the_running_mean():
    block = timm.layers.SEModule(2, rd_channels=2)
    nn.init.zeros_(block.fc2.weight)
    block.fc2.bias.data = torch.tensor([0.9, 0.2]).logit()
    gate, maps = MeanGate(block), torch.ones(3, 2, 4, 4)
    torch.testing.assert_close(gate(maps), block(maps))
    assert gate.eval()(2 * maps)[0, :, 0, 0].tolist() == pytest.approx([2 * 0.54, 2 * 0.47])


@pytest.mark.parametrize(
    ("name", "is_folded"), [("mobilenetv3_small_050", True), ("regnety_002", True), ("seresnet18", False)]
)
def test_with_mean_gates_far_pixels_change_nothing_and_folding_keeps_the_maps(name, is_folded):
    torch.manual_seed(0)
    backbone = TimmBackbone(name=name, out_strides=[8], mean_gates=True)
    for norm in (layer for layer in backbone.modules() if isinstance(layer, nn.BatchNorm2d)):
        nn.init.ones_(norm.weight)
        norm.momentum = None
    image = torch.randn(1, 3, 32, 256)
    with torch.no_grad():
        backbone(image)
        (maps,), (changed,) = (backbone.eval()(one) for one in (image, image + 3 * (torch.arange(256) >= 192)))
        torch.testing.assert_close(changed[..., :4], maps[..., :4])
        assert any(isinstance(layer, MeanGate) for layer in backbone.modules())
        fold_batch_norm(backbone, lambda: backbone(image))
        torch.testing.assert_close(backbone(image)[0], maps, atol=1e-3, rtol=1e-3)
    assert any(isinstance(layer, MeanGate) for layer in backbone.modules()) != is_folded
