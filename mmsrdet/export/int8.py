"""Quantising an exported file's convolutions to 8 bits."""

import logging
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from ..inference.onnx_model import INPUT
from ..progress import progress

_KINDS = ("Conv", "Relu", "Add", "MaxPool", "AveragePool", "Concat", "Resize")


class _Images(CalibrationDataReader):
    def __init__(self, images: Sequence[np.ndarray]) -> None:
        self.images = iter(progress(images, "Calibrating"))

    def get_next(self) -> dict | None:
        return next(({INPUT: image} for image in self.images), None)


def _relu_before_max_pool(graph: onnx.GraphProto) -> None:
    """The two commute. Next to its convolution, the ReLU costs nothing and the pool can stay in 8 bits."""
    readers = Counter(name for node in graph.node for name in node.input)
    for first, second in pairwise(graph.node):
        if (
            (first.op_type, second.op_type) == ("MaxPool", "Relu")
            and second.input == first.output
            and readers[first.output[0]] == 1
        ):
            first.op_type, second.op_type = "Relu", "MaxPool"
            second.attribute.extend(first.attribute)
            first.ClearField("attribute")


def _average_pools_as_convolutions(model: onnx.ModelProto) -> None:
    """ONNX Runtime's 8-bit pool is slow, and makes it turn the maps around it to another layout and back."""
    shapes = {
        one.name: one.type.tensor_type.shape.dim for one in onnx.shape_inference.infer_shapes(model).graph.value_info
    }
    for node in model.graph.node:
        settings = (
            {one.name: onnx.helper.get_attribute_value(one) for one in node.attribute}
            if node.op_type == "AveragePool"
            else {}
        )
        shape = list(shapes.get(node.input[0], [])) if settings else []
        if (
            len(shape) == 4
            and (channels := shape[1].dim_value)
            and settings.pop("count_include_pad", 0)
            and not settings.pop("ceil_mode", 0)
        ):
            kernel = settings["kernel_shape"]
            weight = np.full((channels, 1, *kernel), 1 / np.prod(kernel), np.float32)
            model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name := f"{node.name}/weight"))
            node.CopyFrom(
                onnx.helper.make_node("Conv", [node.input[0], name], node.output, node.name, group=channels, **settings)
            )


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
    _relu_before_max_pool(model.graph)
    _average_pools_as_convolutions(model)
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
