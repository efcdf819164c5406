"""Using a finished run: the predictor, tiles and export. An ONNX file needs no torch."""

from .found import Found
from .predictor import Predictor

__all__ = ["Found", "Predictor"]
