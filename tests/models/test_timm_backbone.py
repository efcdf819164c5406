import pytest
import timm
import torch
from safetensors.torch import save_file

from mmsrdet.errors import InputError
from mmsrdet.models import TimmBackbone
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
