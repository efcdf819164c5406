"""Reading and rewriting the graph of an exported file. Its nodes are in an order in which they can run."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from ..inference.onnx_model import Session, new_session

_SELECTING = ("NonZero", "TopK", "NonMaxSuppression")
_POOLING_ALL = ("GlobalAveragePool", "ReduceMean")


def attributes(node: NodeProto) -> dict:
    return {one.name: helper.get_attribute_value(one) for one in node.attribute}


def constants(graph: onnx.GraphProto) -> dict[str, np.ndarray]:
    values = {one.name: numpy_helper.to_array(one) for one in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            values[node.output[0]] = numpy_helper.to_array(node.attribute[0].t)
        elif node.op_type == "Identity" and node.input[0] in values:
            values[node.output[0]] = values[node.input[0]]
    return values


def readers_of(graph: onnx.GraphProto) -> dict[str, list[NodeProto]]:
    """The nodes that read each tensor's values, and not just its shape."""
    readers = defaultdict(list)
    for node in graph.node:
        for name in node.input if node.op_type != "Shape" else ():
            readers[name].append(node)
    return readers


def _all_inputs(node: NodeProto) -> list[str]:
    """With those that the branches of an If read."""
    inner = (name for one in node.attribute for child in one.g.node for name in _all_inputs(child))
    return [*node.input, *inner]


def with_nodes(
    model: onnx.ModelProto,
    nodes: Iterable[NodeProto],
    new_constants: dict[str, np.ndarray] | None = None,
    outputs: Iterable[str] | None = None,
) -> onnx.ModelProto:
    """A copy of `model` with these nodes, less all that its outputs, or these float32 `outputs`, do not need."""
    graph = model.graph
    results = list(graph.output)
    if outputs is not None:
        results = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs]
    needed, kept = {one.name for one in results}, []
    for node in reversed(list(nodes)):
        if needed.intersection(node.output):
            needed.update(_all_inputs(node))
            kept.append(node)
    added = (numpy_helper.from_array(value, name) for name, value in (new_constants or {}).items())
    initializers = [one for one in (*graph.initializer, *added) if one.name in needed]
    made = helper.make_graph(kept[::-1], graph.name, graph.input, results, initializers)
    copy = helper.make_model(made, opset_imports=model.opset_import, ir_version=model.ir_version)
    copy.metadata_props.extend(model.metadata_props)
    return copy


def session_of(model: onnx.ModelProto, *, threads: int | None = None) -> Session:
    return new_session(model.SerializeToString(), threads=threads)


class Convolutions(NamedTuple):
    inner: list[NodeProto]  # those whose results reach another
    last: list[NodeProto]  # which give scores and offsets


def dense_convolutions(graph: onnx.GraphProto) -> Convolutions:
    """Those on whole maps: not on RoIs, and not in a squeeze-and-excitation block, which sees one cell."""
    fixed = constants(graph)
    selected: set[str] = set()  # the tensors that depend on which boxes were chosen
    one_cell: set[str] = set()
    dense = set()
    for node in graph.node:
        varying = [name for name in node.input if name and name not in fixed]
        if node.op_type in _SELECTING or selected.intersection(varying):
            selected.update(node.output)
        elif node.op_type in _POOLING_ALL or (varying and one_cell.issuperset(varying)):
            one_cell.update(node.output)
        elif node.op_type == "Conv" and len(varying) == 1:
            dense.add(node.name)
    convolved: set[str] = set()  # the tensors whose values reach one of those convolutions
    found = Convolutions([], [])
    for node in reversed(graph.node):
        reaches = node.op_type != "Shape" and not convolved.isdisjoint(node.output)
        if node.name in dense:
            (found.inner if reaches else found.last).insert(0, node)
        if node.name in dense or reaches:
            convolved.update(node.input)
    return found


def put_relu_before_max_pool(graph: onnx.GraphProto) -> None:
    """The two commute. Next to its convolution, the ReLU costs nothing and the pool can stay in 8 bits."""
    readers = readers_of(graph)
    for first, second in pairwise(graph.node):
        if (first.op_type, second.op_type) == ("MaxPool", "Relu") and readers[first.output[0]] == [second]:
            first.op_type, second.op_type = "Relu", "MaxPool"
            second.attribute.extend(first.attribute)
            first.ClearField("attribute")


def turn_average_pools_into_convolutions(model: onnx.ModelProto) -> None:
    """ONNX Runtime's 8-bit pool is slow, and makes it turn the maps around it to another layout and back."""
    inferred = onnx.shape_inference.infer_shapes(model).graph.value_info
    shapes = {one.name: one.type.tensor_type.shape.dim for one in inferred}
    for node in model.graph.node:
        if node.op_type != "AveragePool":
            continue
        settings, shape = attributes(node), shapes.get(node.input[0], [])
        channels = shape[1].dim_value if len(shape) == 4 else 0
        counts_padding, rounds_up = settings.pop("count_include_pad", 0), settings.pop("ceil_mode", 0)
        if channels and counts_padding and not rounds_up:
            kernel, name = settings["kernel_shape"], f"{node.name}/weight"
            weight = np.full((channels, 1, *kernel), 1 / np.prod(kernel), np.float32)
            model.graph.initializer.append(numpy_helper.from_array(weight, name))
            inputs = [node.input[0], name]
            node.CopyFrom(helper.make_node("Conv", inputs, node.output, node.name, group=channels, **settings))


def turn_means_into_pools(graph: onnx.GraphProto) -> None:
    """A mean over all of a map's cells has an 8-bit form only as a pool."""
    for node in graph.node:
        settings = attributes(node) if node.op_type == "ReduceMean" else {}
        if settings.get("axes") == [2, 3] and settings.get("keepdims", 1):
            node.op_type = "GlobalAveragePool"
            node.ClearField("attribute")
