import io
import re

import numpy as np
import onnx
import onnxruntime
import pytest
import timm
import torch
from helpers import CONFIGS, ROOT, python, untrained_run, variant
from in_process import printed_by
from torch import nn

from mmsrdet.engine.config import load_config
from mmsrdet.export import int8_search, onnx_graph
from mmsrdet.export.int8 import Quantiser
from mmsrdet.export.int8_search import speed_up
from mmsrdet.export.onnx_file import export_onnx
from mmsrdet.export.padding import pad_channels
from mmsrdet.inference import Predictor
from mmsrdet.inference.found import unmatched
from mmsrdet.inference.run_data import score_on_validation
from mmsrdet.inference.tracing import trace
from mmsrdet.runs.checkpoints import read_checkpoint, write_checkpoint


@pytest.fixture(autouse=True)
def _int8_is_faster(monkeypatch):
    """The tests' models are too small to gain."""
    monkeypatch.setattr(int8_search, "speed_up", lambda *_: 2.0)


def small_ap(model, run):
    return 100 * score_on_validation(Predictor(model), run)["coco/bbox_mAP_s"]


def in_int8(file):
    """For each convolution's name, whether its weights have 8 bits."""
    graph = onnx.load(file).graph
    dequantised = {node.output[0] for node in graph.node if node.op_type == "DequantizeLinear"}
    return {node.name: node.input[1] in dequantised for node in graph.node if node.op_type == "Conv"}


def test_the_command_writes_a_file_that_keeps_its_ap_and_predicts_without_torch(detecting_run, shapes, tmp_path):
    file, exact = tmp_path / "model.onnx", 100 * detecting_run.metrics()["coco/bbox_mAP_s"]
    printed = printed_by("export", detecting_run.path, "--format", "onnx", "--int8", "--out", file)
    stated = re.search(r"AP_s: (\S+) in float32, (\S+) in int8", printed)
    measured = small_ap(file, detecting_run)
    assert measured >= exact - 0.51 and exact > 70
    assert [float(figure) for figure in stated.groups()] == pytest.approx([exact, measured], abs=0.06)
    layers = in_int8(file)
    assert f"{sum(layers.values())} of " in printed and sum(layers.values()) >= 5
    assert not any(value for name, value in layers.items() if "rpn_reg" in name or "rpn_cls" in name)
    image = shapes / "images/val_1.png"
    log = python("-X", "importtime", ROOT / "tools/predict.py", file, image, "--out", tmp_path / "out")
    assert " torch\n" not in log and (tmp_path / "out/results.json").stat().st_size > 100


@pytest.fixture
def fragile_run(detecting_run, tmp_path):
    """One channel that nothing reads is so large that 8 bits leave nothing of the others beside it."""
    run = variant(detecting_run, tmp_path / "fragile", {})
    saved = read_checkpoint(run.weights)
    state = saved["state_dict"]
    unread = state["neck.fpn_convs.0.conv.weight"].abs().sum((0, 2, 3)).argmin()
    state["neck.lateral_convs.0.conv.bias"][unread] = 1e4
    state["neck.fpn_convs.0.conv.weight"][:, unread] = 0
    write_checkpoint(run.weights, saved)
    return run


def test_a_sensitive_layer_stays_in_float(fragile_run, tmp_path):
    exact = small_ap(fragile_run.path, fragile_run)
    export_onnx(fragile_run, tmp_path / "all.onnx", int8=True, scored=False)
    assert small_ap(tmp_path / "all.onnx", fragile_run) < exact - 20
    export_onnx(fragile_run, file := tmp_path / "model.onnx", int8=True)
    assert small_ap(file, fragile_run) >= exact - 0.51
    layers = in_int8(file)
    assert sum(layers.values()) >= 5 and not any(layers[name] for name in layers if "lateral_convs.0" in name)


def test_with_the_data_gone_the_float_files_boxes_are_the_judge(fragile_run, shapes, tmp_path):
    gone = {f"{split}_dataloader.dataset.data_root": str(tmp_path / "gone") for split in ("train", "val")}
    lines = export_onnx(variant(fragile_run, tmp_path / "moved", gone), tmp_path / "m.onnx", int8=True, images=[shapes])
    assert "With no labels" in lines[1]
    assert small_ap(tmp_path / "m.onnx", fragile_run) > small_ap(fragile_run.path, fragile_run) - 2


def test_the_file_stays_in_float_if_no_choice_of_layers_is_good_enough(fragile_run, tmp_path, monkeypatch):
    monkeypatch.setattr(int8_search, "_ERROR_LEFT", ())
    lines = export_onnx(fragile_run, tmp_path / "model.onnx", int8=True)
    assert "too much accuracy" in lines[0] and "AP_s: " in lines[2] and lines[-1] == "The file stays in float32."
    assert not any(in_int8(tmp_path / "model.onnx").values())


def test_the_file_stays_in_float_if_int8_is_no_faster(detecting_run, tmp_path, monkeypatch):
    monkeypatch.setattr(int8_search, "speed_up", lambda *_: 1.04)
    (line,) = export_onnx(detecting_run, tmp_path / "model.onnx", int8=True)
    assert "stays in float32" in line and "1.04× as fast" in line
    assert not any(in_int8(tmp_path / "model.onnx").values())


def test_the_rewrites_keep_shuffledets_boxes(scenes, tmp_path):
    predictor = Predictor(
        untrained_run(load_config(CONFIGS / "imitation/light.py"), tmp_path).path, device="cpu", runtime="torch"
    )
    model = trace(predictor.model)
    onnx_graph.put_relu_before_max_pool(model.graph)
    onnx_graph.turn_average_pools_into_convolutions(model)
    kinds = [node.op_type for node in model.graph.node]
    assert "AveragePool" not in kinds and kinds.index("Relu") < kinds.index("MaxPool")
    onnx.save(model, tmp_path / "rewritten.onnx")
    image = scenes / "images/val_000001.jpg"
    assert unmatched(predictor(image), Predictor(tmp_path / "rewritten.onnx")(image)) == 0 < len(predictor(image))


class OnPixels(nn.Sequential):
    def forward(self, image):
        return super().forward(image.permute(2, 0, 1)[None] / 128 - 1)


IMAGES = np.random.default_rng(0).integers(0, 256, (12, 24, 24, 3), np.uint8)


def exported(layers):
    file, example = io.BytesIO(), (torch.from_numpy(IMAGES[0]),)
    torch.onnx.export(
        OnPixels(*layers).eval(), example, file, input_names=["image_bgr"], dynamo=False, opset_version=17
    )
    return onnx.load_from_string(file.getvalue())


def result_of(model):
    return onnx_graph.session_of(model).run(None, {"image_bgr": IMAGES[0]})[0]


def relative_error(layers, quantiser_type=Quantiser):
    """Of these layers in int8, against PyTorch, and the quantiser."""
    quantiser = quantiser_type(exported(layers), IMAGES[1:])
    exact = OnPixels(*layers).eval()(torch.from_numpy(IMAGES[0])).detach().numpy()
    rounded = result_of(quantiser.quantised(quantiser.convolutions))
    return np.square(rounded - exact).mean() / exact.var(axis=(2, 3)).mean(), quantiser


class WithoutGains(Quantiser):
    def _gains(self, layers):
        return {}


def mobile_layers(activation):
    torch.manual_seed(0)
    blocks = timm.models._efficientnet_blocks
    block = blocks.InvertedResidual(8, 8, exp_ratio=3, act_layer=activation, se_layer=blocks.SqueezeExcite)
    return [nn.Conv2d(3, 8, 3), block, nn.Conv2d(8, 4, 1)]


@pytest.mark.parametrize("activation", [nn.ReLU, nn.ReLU6, nn.Hardswish, nn.SiLU])
def test_mobile_blocks_run_in_8_bits_but_for_their_squeeze_and_excitation(activation, tmp_path):
    error, quantiser = relative_error(mobile_layers(activation))
    names = [name.split("/")[-2] for name in quantiser.convolutions]
    assert error < 0.002 and names == ["0", "conv_pw", "conv_dw", "conv_pwl"]
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "fused.onnx"), 3
    onnxruntime.InferenceSession(quantiser.quantised(quantiser.convolutions).SerializeToString(), options)
    kinds = [node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node]
    assert kinds.count("DequantizeLinear") == 2  # the block's one pooled cell, and the result


@pytest.mark.parametrize("activation", [nn.Hardswish, nn.SiLU])
def test_weak_channels_survive_an_activation_that_is_not_linear(activation):
    layers = mobile_layers(activation)
    block = layers[1]
    block.has_skip = False
    block.conv_pw.weight.data[0] *= 60
    block.conv_dw.weight.data[0] /= 60
    assert 3 * relative_error(layers)[0] < relative_error(layers, WithoutGains)[0]


def test_padding_changes_the_widths_and_not_the_result():
    model = exported(mobile_layers(nn.Hardswish))
    before = result_of(model)
    onnx_graph.turn_means_into_pools(model.graph)
    pad_channels(model.graph)
    weights = onnx_graph.constants(model.graph)
    widths = [weights[node.input[1]].shape[:2] for node in model.graph.node if node.op_type == "Conv"]
    assert widths == [(8, 4), (32, 8), (32, 1), (6, 32), (32, 6), (8, 32), (4, 8)]
    np.testing.assert_allclose(result_of(model), before, atol=1e-5)


def test_the_speed_up_is_the_first_models_time_over_the_seconds():
    light, heavy = (exported([nn.Conv2d(3, width, 3), nn.Conv2d(width, width, 5)]) for width in (4, 128))
    assert speed_up(heavy, light, IMAGES[:2]) > 3


def test_unequal_and_dead_channels_before_a_depthwise_convolution():
    torch.manual_seed(0)
    first, depthwise = nn.Conv2d(3, 8, 3, bias=False), nn.Conv2d(8, 8, 3, groups=8)
    first.weight.data[0] *= 30
    depthwise.weight.data[0] /= 30
    depthwise.weight.data[1], depthwise.bias.data[1] = 1e-12, 0.5  # as a bias of 32 bits, that is past the limit
    layers = [first, nn.ReLU(), depthwise, nn.Conv2d(8, 4, 1)]
    assert relative_error(layers)[0] < 0.002 < relative_error(layers, WithoutGains)[0]
