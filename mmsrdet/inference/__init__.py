"""Using a run: the predictor, tiles and video. An ONNX file, or a run's kept graph, needs no torch."""

import os

from .found import Found
from .predictor import Predictor

__all__ = ["Found", "Predictor"]

# ONNX Runtime reports its use to its makers, unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
