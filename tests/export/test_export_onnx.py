import json

import numpy as np
import onnxruntime
import pytest
from helpers import CONFIGS, one_stage_config, tiny_config, untrained_run, variant

from mmsrdet.engine.config import load_config
from mmsrdet.errors import InputError
from mmsrdet.export.onnx_file import export_onnx
from mmsrdet.inference import Found, Predictor, tracing
from mmsrdet.inference.found import unmatched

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


def assert_the_file_matches(run, least):
    predictor, rng = Predictor(run.path, device="cpu", runtime="torch"), np.random.default_rng(0)
    model = tracing.trace(predictor.model)
    assert {node.domain for node in model.graph.node} == {""}
    session = onnxruntime.InferenceSession(model.SerializeToString())
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == ["a", "b", "c"]
    for size in [(1, 1), (33, 150), (301, 215)]:
        image = rng.integers(0, 256, (*size, 3), np.uint8)
        found = Found(*session.run(["boxes", "scores", "labels"], {"image_bgr": image}))
        assert found.boxes.shape == (len(found), 4)
        assert unmatched(found, predictor.model([image])[0]) <= 0.02 * len(found)
    assert len(found) >= least if least else len(found) == 0


@pytest.mark.parametrize(("name", "options", "least"), CASES.values(), ids=CASES)
def test_onnx_runtime_alone_gives_pytorchs_boxes_at_any_size(name, options, least, tmp_path):
    cfg = load_config(CONFIGS / name, options) if "light" in name else tiny_config(name, options)
    assert_the_file_matches(untrained_run(cfg, tmp_path), least)


@pytest.mark.parametrize("kind", ["retina", "fcos", "gfl", "rtmdet"])
def test_mmdets_one_stage_detectors_export(kind, tmp_path):
    assert_the_file_matches(untrained_run(one_stage_config(kind), tmp_path), 10)


def test_a_model_that_finds_nothing_cannot_pass_the_check(base_run, tmp_path):
    blind = variant(base_run, tmp_path / "blind", {"model.test_cfg.rcnn.score_thr": 1.0})
    with pytest.raises(InputError, match="finds nothing in 8 images"):
        export_onnx(blind, tmp_path / "model.onnx")
    assert not (tmp_path / "model.onnx").exists()


def test_an_extractor_that_would_be_traced_for_one_image_is_refused(base_run, tmp_path):
    run = variant(base_run, tmp_path / "run", {"model.roi_head.bbox_roi_extractor.type": "GenericRoIExtractor"})
    with pytest.raises(InputError, match="branches on the number of RoIs"):
        export_onnx(run, tmp_path / "model.onnx")


def test_a_file_that_differs_from_pytorch_is_not_kept(base_run, tmp_path, monkeypatch):
    pool = tracing._PortablePooling.forward
    monkeypatch.setattr(tracing._PortablePooling, "forward", lambda *args: pool(*args) * 9)
    with pytest.raises(InputError, match="detections differ"):
        export_onnx(base_run, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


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
