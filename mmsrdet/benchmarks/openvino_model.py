"""An exported file in OpenVINO, as a runtime to compare with."""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..inference.devices import cpu_threads
from ..inference.found import Found
from ..inference.onnx_model import OnnxModel


class OpenVinoModel(OnnxModel):
    """On the CPU, in the precision "f32" or "bf16"."""

    def __init__(self, path: Path, precision: str) -> None:
        # Importing openvino sends a usage event through this package, unless the package cannot be imported.
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        try:
            import openvino
        except ImportError:
            raise InputError("the comparison with OpenVINO needs it: pip install --no-deps openvino") from None
        super().__init__(path, "cpu")
        settings = dict(INFERENCE_PRECISION_HINT=precision, INFERENCE_NUM_THREADS=cpu_threads())
        self.compiled = openvino.Core().compile_model(path, "CPU", settings)

    def __call__(self, images: Sequence[np.ndarray]) -> list[Found]:
        return [Found(*self.compiled(np.ascontiguousarray(image)).to_tuple()) for image in images]
