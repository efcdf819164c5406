from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from mmdet.registry import MODELS
from mmengine import ConfigDict
from mmengine.logging import HistoryBuffer
from safetensors.torch import save_file

from mmsrdet.errors import InputError
from mmsrdet.runs.checkpoints import read_checkpoint, write_checkpoint
from mmsrdet.runs.weights import initialise


def test_a_stock_runners_checkpoint_is_read(tmp_path):
    hub = dict(log_scalars=dict(loss=HistoryBuffer([1.0, 3.0], [1, 1])), best=np.float64(0.5))
    torch.save(dict(state_dict=dict(w=torch.ones(2)), message_hub=hub), tmp_path / "stock.pth")
    checkpoint = read_checkpoint(tmp_path / "stock.pth")
    assert checkpoint["message_hub"]["log_scalars"]["loss"].mean() == 2
    assert checkpoint["state_dict"]["w"].tolist() == [1, 1]


def test_a_pickled_call_is_refused_and_not_made(tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    torch.save(dict(extra=Touches()), tmp_path / "code.pth")
    with pytest.raises(InputError, match=r"code\.pth"):
        read_checkpoint(tmp_path / "code.pth")
    assert not (tmp_path / "touched").exists()


def test_ours_hold_plain_data_and_a_cut_file_is_named(tmp_path):
    path = tmp_path / "ours.pth"
    write_checkpoint(path, dict(meta=dict(score=np.float32(0.5)), state_dict=dict(w=torch.ones(999))))
    assert torch.load(path)["meta"] == dict(score=0.5, mmsrdet_format=1)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match=r"ours\.pth: .*cut short"):
        read_checkpoint(path)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def disk_full(_, path):
        Path(path).write_bytes(b"half")
        raise RuntimeError("write failed")

    write_checkpoint(tmp_path / "a.pth", dict(meta=dict(epoch=1)))
    monkeypatch.setattr(torch, "save", disk_full)
    with pytest.raises(OSError, match="disk full"):
        write_checkpoint(tmp_path / "a.pth", dict(meta=dict(epoch=2)))
    assert [path.name for path in tmp_path.iterdir()] == ["a.pth"]
    assert read_checkpoint(tmp_path / "a.pth")["meta"]["epoch"] == 1


def pretrained(cfg, checkpoint):
    module = MODELS.build(dict(cfg, init_cfg=dict(type="Pretrained", checkpoint=str(checkpoint))))
    initialise(module)
    module.eval()
    return module


@pytest.mark.parametrize(
    ("name", "backbone", "head"),
    [
        ("resnet101", dict(type="ResNet", depth=101, out_indices=(2,)), dict(type="ResLayer", depth=101)),
        ("mobilenetv1_100", dict(type="MobileNetV1"), dict(type="MobileNetV1Head")),
        ("vgg11", dict(type="VGGBackbone", depth=11), dict(type="VGGHead")),
    ],
)
def test_timm_weights_give_timms_features(name, backbone, head, tmp_path):
    torch.manual_seed(0)
    theirs = timm.create_model(name)
    for module in theirs.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            torch.nn.init.uniform_(module.weight, 0.3, 0.6)
            module.momentum = 1.0
    images = torch.randn(2, 3, *[224 if "vgg" in name else 64] * 2)
    with torch.no_grad():
        expected = theirs.forward_features(images)  # sets the running statistics
        expected = theirs.eval().forward_features(images)
        save_file(theirs.state_dict(), tmp_path / "w.safetensors")
        (features,) = pretrained(backbone, tmp_path / "w.safetensors")(images)
        if "vgg" in name:
            features, expected = torch.nn.functional.max_pool2d(features, 2), theirs.pre_logits(expected)
        torch.testing.assert_close(pretrained(head, tmp_path / "w.safetensors")(features), expected)


def test_hub_weights_load_under_both_names():
    ours = pretrained(dict(type="ResNet", depth=18), "hf://timm/resnet18.tv_in1k")
    expected = timm.create_model("resnet18.tv_in1k", pretrained=True).layer4[1].conv2.weight
    assert torch.equal(ours.layer4[1].conv2.weight, expected)
    assert torch.equal(read_checkpoint("torchvision://resnet18")["layer4.1.conv2.weight"], expected)


def test_weights_of_another_backbone_are_an_error(tmp_path):
    save_file(timm.create_model("resnet18").state_dict(), tmp_path / "r18.safetensors")
    with pytest.raises(InputError, match=r"r18\.safetensors does not fit this ResNet: it lacks layer1\.2"):
        pretrained(dict(type="ResNet", depth=34), tmp_path / "r18.safetensors")


def test_a_backbone_with_added_layers_loads_the_weights_that_exist(tmp_path):
    plain = dict(type="ResNet", depth=50, base_channels=4, stem_channels=4)
    state = MODELS.build(plain).state_dict()
    save_file(state, tmp_path / "plain.safetensors")
    context = dict(cfg=dict(type="ContextBlock", ratio=0.25), stages=(False, True, True, True), position="after_conv3")
    gcnet = plain | dict(plugins=[context])
    loaded = pretrained(gcnet, tmp_path / "plain.safetensors").state_dict()
    assert len(loaded) > len(state) and all(torch.equal(loaded[key], value) for key, value in state.items())
    del state["layer3.1.conv2.weight"]
    save_file(state, tmp_path / "holed.safetensors")
    with pytest.raises(InputError, match=r"it lacks layer3\.1\.conv2\.weight$"):
        pretrained(gcnet, tmp_path / "holed.safetensors")


def test_a_module_that_loads_itself_reads_nothing_when_other_weights_will_follow(tmp_path):
    init = ConfigDict(type="Pretrained", checkpoint=str(tmp_path / "absent.pth"))
    swin = dict(type="SwinTransformer", embed_dims=4, depths=(1,), num_heads=(1,), strides=(4,), out_indices=(0,))
    with pytest.raises(InputError, match=r"absent\.pth: no such checkpoint"):
        initialise(MODELS.build(swin | dict(init_cfg=init)))
    skipped = MODELS.build(swin | dict(init_cfg=init))
    initialise(skipped, pretrained=False)
    assert not skipped.stages[0].blocks[0].attn.w_msa.qkv.bias.any()  # as its own init_weights leaves it
