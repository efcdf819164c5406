"""The parameters and FLOPs of a YOLO-style ONNX file, counted as those of our runs are."""

import math
from collections.abc import Sequence
from statistics import mean

import numpy as np
import onnx

from ..inference.onnx_model import new_session
from ..reports.costs import Size
from .yolo_model import YoloModel

_COUNTED = ("Conv", "ConvTranspose", "MatMul", "Gemm")
_NOT_COUNTABLE = ("QLinearConv", "ConvInteger", "QLinearMatMul", "MatMulInteger", "FusedConv")
_INDEX_TYPES = (onnx.TensorProto.INT64, onnx.TensorProto.BOOL)

Shape = tuple[int, ...]


def _multiply_adds(operator: str, first: Shape, second: Shape, output: Shape) -> int:
    """From the shapes of a node's first two inputs and of its output."""
    if operator == "Conv":
        return math.prod(output) * math.prod(second[1:])
    if operator == "ConvTranspose":
        return math.prod(first) * math.prod(second[1:])
    if operator == "Gemm":
        return math.prod(first) * output[-1]
    return math.prod(output) * first[-1]


def onnx_size(model: YoloModel, images: Sequence[np.ndarray]) -> Size:
    """The FLOPs are the mean over the images. Parameters are what the file stores, with batch norm folded in."""
    proto = onnx.load(model.path)
    graph = proto.graph
    parameters = sum(math.prod(tensor.dims) for tensor in graph.initializer if tensor.data_type not in _INDEX_TYPES)
    nodes = [node for node in graph.node if node.op_type in _COUNTED]
    if not nodes or any(node.op_type in _NOT_COUNTABLE for node in graph.node):
        return Size(parameters, None)

    # The shapes depend on the image, so the graph is made to give them.
    tensors = list(dict.fromkeys(name for node in nodes for name in (*node.input[:2], node.output[0])))
    outputs = [f"shape of {name}" for name in tensors]
    for name, output in zip(tensors, outputs, strict=True):
        graph.node.append(onnx.helper.make_node("Shape", [name], [output]))
        graph.output.append(onnx.helper.make_tensor_value_info(output, onnx.TensorProto.INT64, None))
    session = new_session(proto.SerializeToString())

    def flops(image: np.ndarray) -> int:
        values = session.run(outputs, model.feed(model.letterboxed(image)))
        shapes = {name: tuple(value.tolist()) for name, value in zip(tensors, values, strict=True)}
        return 2 * sum(
            _multiply_adds(node.op_type, shapes[node.input[0]], shapes[node.input[1]], shapes[node.output[0]])
            for node in nodes
        )

    return Size(parameters, mean(map(flops, images)))
