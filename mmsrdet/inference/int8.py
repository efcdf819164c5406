"""Quantising an exported file's convolutions to 8 bits."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from ..progress import progress
from .onnx_model import INPUT

_KINDS = ("Conv", "Relu", "Add", "MaxPool", "AveragePool", "Concat", "Resize")


class _Images(CalibrationDataReader):
    def __init__(self, images: Sequence[np.ndarray]) -> None:
        self.images = iter(progress(images, "Calibrating"))

    def get_next(self) -> dict | None:
        return next(({INPUT: image} for image in self.images), None)


def dense_nodes(graph: onnx.GraphProto) -> list[str]:
    """The nodes between the first convolution and the last ones that run on whole maps.

    Those last ones give scores and offsets, which stay exact, and so does everything that follows from them.
    """
    maps: set[str] = set()  # the tensors that convolutions and their like have made of the image
    chosen: list[onnx.NodeProto] = []
    for node in graph.node:
        first = node.op_type == "Conv" and not maps
        if first or (node.op_type in (*_KINDS, "Pad") and node.input[0] in maps):
            maps.update(node.output)
            chosen.append(node)
    needed: set[str] = set()
    inner = []
    for node in reversed(chosen):
        if needed.intersection(node.output):
            inner.append(node.name)
        if node.op_type == "Conv" or needed.intersection(node.output):
            needed.update(node.input)
    return inner


def quantise(path: Path, images: Sequence[np.ndarray]) -> None:
    """Rewrite the file, with ranges taken from `images`."""
    model = onnx.load(path)
    nodes = dense_nodes(model.graph)
    logging.disable(logging.WARNING)  # advice to preprocess the model, which tracing has done
    try:
        quantize_static(
            model,
            path,
            _Images(images),
            nodes_to_quantize=nodes,
            per_channel=True,
            reduce_range=True,  # 8-bit weights overflow on processors without VNNI
            activation_type=QuantType.QUInt8,
            extra_options=dict(CalibMovingAverage=True, CalibMovingAverageConstant=0.1),
        )
    finally:
        logging.disable(logging.NOTSET)
