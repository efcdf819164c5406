"""An exported file in ONNX Runtime, as the predictor calls it."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime

from ..datasets.decoding import Decoding
from ..errors import InputError
from ..files import PathLike
from .found import Found, Model

ONNX_FORMAT = 2
INPUT = "image_bgr"
OUTPUTS = ["boxes", "scores", "labels"]


def metadata_for(model: Model) -> dict[str, str]:
    """What an exported file says of itself. Each value is JSON."""
    values = dict(
        mmsrdet_format=ONNX_FORMAT,
        classes=list(model.classes),
        category_ids=list(model.classes.values()),
        tile=model.tile,
        scale=model.scale,
        decoding=model.decoding.as_data(),
        fixed_caps=model.fixed_caps,
    )
    return {key: json.dumps(value) for key, value in values.items()}


def _providers(device: str | None) -> list:
    kind, _, number = (device or "").partition(":")
    has_cuda = "CUDAExecutionProvider" in onnxruntime.get_available_providers()
    if kind not in ("", "cpu", *["cuda"] * has_cuda):
        raise InputError(f"the device {device!r} cannot be used by this ONNX Runtime")
    cuda = [("CUDAExecutionProvider", dict(device_id=number or 0))] if has_cuda and kind != "cpu" else []
    return [*cuda, "CPUExecutionProvider"]


def open_session(path: PathLike, device: str | None = None) -> onnxruntime.InferenceSession:
    content, providers = Path(path).expanduser().read_bytes(), _providers(device)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # Idle threads would take the cores from the reading and drawing of images.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        return onnxruntime.InferenceSession(content, options, providers)
    except Exception as error:
        raise InputError(f"{path}: not an ONNX model, or a damaged one ({error})") from None


class OnnxModel(Model):
    def __init__(self, path: PathLike, device: str | None = None) -> None:
        self.session = open_session(path, device)
        stated = self.session.get_modelmeta().custom_metadata_map
        if "mmsrdet_format" not in stated:
            raise InputError(f"{path}: was not written by mmsrdet's export")
        if int(stated["mmsrdet_format"]) > ONNX_FORMAT:
            raise InputError(f"{path}: written by a newer mmsrdet; upgrade to read it")
        self.classes = dict(zip(json.loads(stated["classes"]), json.loads(stated["category_ids"]), strict=True))
        self.tile, self.scale = json.loads(stated["tile"]), json.loads(stated["scale"])
        # Format 1 has neither of these.
        self.decoding = Decoding.from_data(json.loads(stated.get("decoding", "null")))
        self.fixed_caps = json.loads(stated.get("fixed_caps", "true"))

    def __call__(self, images: Sequence[np.ndarray]) -> list[Found]:
        return [Found(*self.session.run(OUTPUTS, {INPUT: np.ascontiguousarray(image)})) for image in images]
