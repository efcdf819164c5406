import subprocess
import sys

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

from mmsrdet.errors import InputError
from mmsrdet.inference import Predictor

# One box, whose corners are the image's first four values.
_GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
first_values (uint8[H, W, 3] image_bgr) => (float[1, 4] boxes, float[1] scores, int64[1] labels)
<int64[1] zero = {0}, int64[1] one = {1}, int64[1] four = {4}, float[1] half = {0.5}> {
    values = Cast<to = 1>(image_bgr)
    flat = Flatten<axis = 0>(values)
    boxes = Slice(flat, zero, four, one)
    scores = Identity(half)
    labels = Identity(zero)
}
"""


@pytest.fixture
def old_file(tmp_path):
    model = onnx.parser.parse_model(_GRAPH)
    stated = dict(mmsrdet_format="1", classes='["moth"]', category_ids="[7]", tile="null", scale="1.0")
    onnx.helper.set_model_props(model, stated)
    onnx.save(model, tmp_path / "old.onnx")
    return tmp_path / "old.onnx"


def test_a_file_of_format_1_opens_and_scales_16_bits_by_depth(old_file):
    predictor, image = Predictor(old_file), np.full((20, 20, 3), 1600, np.uint16)
    image[:5, 1:], image[10:] = 3200, 2000
    assert predictor.model.classes == {"moth": 7} and predictor.model.fixed_caps
    assert predictor(image).boxes.tolist() == [[100, 100, 100, 200]]
    assert predictor.model.thresholds == {} and len(predictor.confident(predictor(image))) == 1


@pytest.mark.parametrize(
    ("listed", "cause"), [([], "has no CUDA"), (["CUDAExecutionProvider"], "could not start CUDA")]
)
def test_cuda_is_never_quietly_replaced_by_the_cpu(listed, cause, old_file, monkeypatch):
    on_cpu = onnxruntime.InferenceSession(old_file, providers=["CPUExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [*listed, "CPUExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *_: on_cpu)
    with pytest.raises(InputError, match=f"(?s){cause}.*pip install .onnxruntime-gpu"):
        Predictor(old_file, device="cuda:1")
    assert Predictor(old_file).classes == ("moth",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(device="cuda:x"), "give cpu, cuda or"),
        (dict(runtime="torch"), "cannot run in PyTorch"),
        (dict(runtime="onnx"), "not one of auto, torch"),
    ],
)
def test_a_wrong_device_or_runtime_is_named(options, message, old_file):
    with pytest.raises(InputError, match=message):
        Predictor(old_file, **options)


def test_the_threads_follow_omp_num_threads(old_file, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert Predictor(old_file).model.session.get_session_options().intra_op_num_threads == 3


def test_onnx_runtimes_telemetry_is_off_before_it_is_imported(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    code = "import os, sys, mmsrdet.inference; print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["1", "False"]
