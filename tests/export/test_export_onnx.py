import json

import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import CONFIGS, ROOT, python, tiny_config, tool, untrained_run, variant

from mmsrdet.engine.config import load_config
from mmsrdet.errors import InputError
from mmsrdet.export import int8
from mmsrdet.export import onnx_file as exporting
from mmsrdet.export.onnx_file import export_onnx, unmatched
from mmsrdet.inference import Found, Predictor

HUNDREDS = {"model.test_cfg.rpn.max_per_img": 600, "model.test_cfg.rcnn.max_per_img": 500}
SR, FAST = "sr/sr_r18.py", "sr/sr_fast_r18.py"
CASES = {
    "base": ("baselines/base_r18.py", {}, 10),
    "RoIPool": ("baselines/base_r18.py", {"model.roi_head.bbox_roi_extractor.roi_layer.type": "RoIPool"}, 10),
    "resizing": (
        "baselines/fpn_r18.py",
        {"test_dataloader.dataset.pipeline.1": dict(type="Resize", scale=(200, 150), keep_ratio=True)},
        10,
    ),
    "sr": (SR, {}, 10),
    "no small RoIs": (SR, {"model.roi_head.small_area": -1}, 10),
    "no large RoIs": (SR, {"model.roi_head.small_area": 1e9}, 10),
    "sr-fast, hundreds of objects": (FAST, HUNDREDS, 300),
    "no proposals": (FAST, {"model.test_cfg.rpn.score_thr": 1.0}, 0),
    "no objects": (SR, {"model.test_cfg.rcnn.score_thr": 1.0}, 0),
    "ShuffleDet": ("imitation/light.py", {}, 10),
    "ShuffleDet, no objects": ("imitation/light.py", {"model.test_cfg.score_thr": 1.0}, 0),
}


@pytest.mark.parametrize(("name", "options", "least"), CASES.values(), ids=CASES)
def test_onnx_runtime_alone_gives_pytorchs_boxes_at_any_size(name, options, least, scenes, tmp_path):
    run = untrained_run(
        (load_config(CONFIGS / name, options) if "light" in name else tiny_config(name, options)), tmp_path
    )
    export_onnx(run, file := tmp_path / "model.onnx", images=[scenes / "images/val_000001.jpg"])
    assert {node.domain for node in onnx.load(file).graph.node} == {""}
    session, predictor, rng = onnxruntime.InferenceSession(file), Predictor(run.path), np.random.default_rng(0)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == ["a", "b", "c"]
    for size in [(1, 1), (33, 150), (301, 215)]:
        image = rng.integers(0, 256, (*size, 3), np.uint8)
        found = Found(*session.run(["boxes", "scores", "labels"], {"image_bgr": image}))
        assert found.boxes.shape == (len(found), 4) and unmatched(found, predictor(image)) <= 0.02 * len(found)
    assert len(found) >= least if least else len(found) == 0


def test_a_file_that_differs_from_pytorch_is_not_kept(base_run, tmp_path, monkeypatch):
    pool = exporting._PortablePooling.forward
    monkeypatch.setattr(exporting._PortablePooling, "forward", lambda *args: pool(*args) * 9)
    with pytest.raises(InputError, match="detections differ"):
        export_onnx(base_run, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_int8_prints_the_change_and_predicts_without_torch(fast_run, scenes, tmp_path):
    done = tool("export", fast_run.path, "--format", "onnx", "--int8", "--out", file := tmp_path / "model.onnx")
    assert (
        done.returncode == 0 and "AP_s: " in done.stdout and "in int8 (" in done.stdout and "WARNING" not in done.stderr
    )
    graph = onnx.load(file).graph
    made_by = {output: node.op_type for node in graph.node for output in node.output}
    quantised = {
        node.name: made_by.get(node.input[1]) == "DequantizeLinear" for node in graph.node if node.op_type == "Conv"
    }
    assert all(value for name, value in quantised.items() if "backbone" in name or "neck" in name)
    assert not any(value for name, value in quantised.items() if "rpn_reg" in name or "rpn_cls" in name)
    log = python("-X", "importtime", ROOT / "tools/predict.py", file, scenes, "--out", tmp_path / "out", "--tile", 100)
    assert " torch\n" not in log and len(list(tmp_path.glob("out/pictures/images/*.jpg"))) == 12


def test_faults_are_named(base_run, tmp_path):
    (tmp_path / "cut.onnx").write_bytes(b"\x08\x08\x12")
    with pytest.raises(InputError, match=r"cut\.onnx: not an ONNX model"):
        Predictor(tmp_path / "cut.onnx")
    with pytest.raises(InputError, match="already exists"):
        export_onnx(base_run, tmp_path / "cut.onnx")
    moved = variant(base_run, tmp_path / "moved", {"train_dataloader.dataset.data_root": str(tmp_path / "gone")})
    with pytest.raises(InputError, match="--images DIR can stand in"):
        export_onnx(moved, tmp_path / "model.onnx")
    other = variant(
        base_run,
        tmp_path / "other",
        {"test_dataloader.dataset.pipeline.1.interpolation": "area"},
    )
    with pytest.raises(InputError, match="its test pipeline does more"):
        export_onnx(other, tmp_path / "model.onnx")


def test_the_rewrites_for_int8_keep_shuffledets_boxes(scenes, tmp_path):
    predictor = Predictor(untrained_run(load_config(CONFIGS / "imitation/light.py"), tmp_path).path, device="cpu")
    model = exporting.trace(predictor.model)
    int8._relu_before_max_pool(model.graph)
    int8._average_pools_as_convolutions(model)
    kinds = [node.op_type for node in model.graph.node]
    assert "AveragePool" not in kinds and kinds.index("Relu") < kinds.index("MaxPool")
    onnx.save(model, tmp_path / "rewritten.onnx")
    image = scenes / "images/val_000001.jpg"
    assert unmatched(predictor(image), Predictor(tmp_path / "rewritten.onnx")(image)) == 0 < len(predictor(image))
