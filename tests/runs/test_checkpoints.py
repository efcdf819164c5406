from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from mmdet.registry import MODELS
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
