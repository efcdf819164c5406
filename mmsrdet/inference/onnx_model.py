"""An exported file in ONNX Runtime, as the predictor calls it."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime

from ..datasets.decoding import Decoding
from ..errors import InputError
from ..files import PathLike
from .devices import cpu_threads
from .found import Found, Model

ONNX_FORMAT = 2
INPUT = "image_bgr"
OUTPUTS = ["boxes", "scores", "labels"]

type Session = onnxruntime.InferenceSession

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_INSTALL = 'pip uninstall -y onnxruntime onnxruntime-gpu && pip install "onnxruntime-gpu[cuda,cudnn]"'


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
        thresholds=dict(model.thresholds),
    )
    return {key: json.dumps(value) for key, value in values.items()}


def _providers(device: str | None) -> list:
    kind, _, number = (device or "").partition(":")
    if kind not in ("", "cpu", "cuda") or (number and not number.isdecimal()):
        raise InputError(f"the device {device!r} cannot be used for an ONNX file; give cpu, cuda or one such as cuda:1")
    if kind != "cpu" and _CUDA in onnxruntime.get_available_providers():
        onnxruntime.preload_dlls()  # CUDA's libraries, where pip installed them
        return [(_CUDA, dict(device_id=number or os.environ.get("LOCAL_RANK", "0"))), _CPU]
    if kind == "cuda":
        raise InputError(
            f"the device {device!r} cannot be used, as this build of ONNX Runtime has no CUDA. "
            f"Give the run folder in place of the ONNX file, or install the build for GPUs:\n  {_INSTALL}"
        )
    return [_CPU]


def new_session(content: bytes, providers: Sequence = (_CPU,), *, threads: int | None = None) -> Session:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = threads or cpu_threads()
    # Idle threads would take the cores from the reading and drawing of images, and from other programs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_session_config_entry("session.intra_op.spin_duration_us", "50")
    return onnxruntime.InferenceSession(content, options, providers)


def open_session(path: PathLike, device: str | None = None, *, content: bytes | None = None) -> Session:
    """`content` stands in for the bytes of the file."""
    content, providers = content or Path(path).expanduser().read_bytes(), _providers(device)
    try:
        session = new_session(content, providers)
    except Exception as error:
        raise InputError(f"{path}: not an ONNX model, or a damaged one ({error})") from None
    if (device or "").startswith("cuda"):
        # ONNX Runtime turns to the CPU by itself when CUDA fails, both as it starts and as it runs.
        session.disable_fallback()
        if _CUDA not in session.get_providers():
            raise InputError(
                f"the device {device!r} cannot be used, as ONNX Runtime could not start CUDA on it. Check that "
                f"nvidia-smi lists that GPU, and install the runtime together with CUDA's libraries:\n  {_INSTALL}"
            )
    return session


class OnnxModel(Model):
    def __init__(self, path: PathLike, device: str | None = None, *, content: bytes | None = None) -> None:
        self.session = open_session(path, device, content=content)
        self.metadata = stated = self.session.get_modelmeta().custom_metadata_map
        if "mmsrdet_format" not in stated:
            raise InputError(f"{path}: was not written by mmsrdet's export")
        if int(stated["mmsrdet_format"]) > ONNX_FORMAT:
            raise InputError(f"{path}: written by a newer mmsrdet; upgrade to read it")
        self.classes = dict(zip(json.loads(stated["classes"]), json.loads(stated["category_ids"]), strict=True))
        self.tile, self.scale = json.loads(stated["tile"]), json.loads(stated["scale"])
        # Older files lack these.
        self.decoding = Decoding.from_data(json.loads(stated.get("decoding", "null")))
        self.fixed_caps = json.loads(stated.get("fixed_caps", "true"))
        self.thresholds = json.loads(stated.get("thresholds", "{}"))

    def __call__(self, images: Sequence[np.ndarray]) -> list[Found]:
        return [Found(*self.session.run(OUTPUTS, {INPUT: np.ascontiguousarray(image)})) for image in images]
