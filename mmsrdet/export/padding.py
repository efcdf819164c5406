"""Padding a graph's maps with channels of zeros, to the widths that ONNX Runtime's quick 8-bit kernels take."""

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from . import onnx_graph

_MAP_MULTIPLE, _IMAGE_MULTIPLE = 16, 4
_BY_CHANNEL = ("Relu", "Clip", "HardSwish", "HardSigmoid", "Sigmoid", "Mul", "Add", "GlobalAveragePool")


class _Padder:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph, self.constants = graph, onnx_graph.constants(graph)

    def is_conv(self, node: NodeProto, *, depthwise: bool) -> bool:
        if node.op_type != "Conv" or not all(name in self.constants for name in node.input[1:]):
            return False
        shape, groups = self.constants[node.input[1]].shape, onnx_graph.attributes(node).get("group", 1)
        return groups > 1 and shape[:2] == (groups, 1) if depthwise else groups == 1

    def maps_in(self, node: NodeProto) -> list[str]:
        return [name for name in node.input if name and name not in self.constants]

    def keeps_channels(self, node: NodeProto) -> bool:
        scalars = all(self.constants[name].size == 1 for name in node.input if name in self.constants)
        return (node.op_type in _BY_CHANNEL and scalars) or self.is_conv(node, depthwise=True)

    def pad_constant(self, node: NodeProto, place: int, axis: int, extra: int) -> None:
        """The node gets a copy of its own, as others may share the constant."""
        values, name = self.constants[node.input[place]], f"{node.name}/padded_{place}_{axis}"
        self.constants[name] = np.pad(values, [(0, extra * (own == axis)) for own in range(values.ndim)])
        self.graph.initializer.append(numpy_helper.from_array(self.constants[name], name))
        node.input[place] = name

    def tied_maps(self) -> list[set[str]]:
        """Sets of maps that must have the same channels."""
        sets: dict[str, set[str]] = {}
        for node in filter(self.keeps_channels, self.graph.node):
            tied = set().union(*(sets.get(name, {name}) for name in (*self.maps_in(node), *node.output)))
            sets |= dict.fromkeys(tied, tied)
        return list({id(tied): tied for tied in sets.values()}.values())

    def pad_maps(self, maps: set[str]) -> None:
        """Only if convolutions make and read them, and one that is depthwise lies between."""
        makers = [node for node in self.graph.node if not maps.isdisjoint(node.output)]
        readers = [node for node in self.graph.node if not maps.isdisjoint(node.input)]
        if not all(self.keeps_channels(node) or self.is_conv(node, depthwise=False) for node in makers + readers):
            return
        depthwise = [node for node in makers if self.is_conv(node, depthwise=True)]
        convolutions = [node for node in makers if node.op_type == "Conv"]
        widths = {len(self.constants[node.input[1]]) for node in convolutions}
        if not depthwise or len(widths) > 1 or not (extra := -min(widths) % _MAP_MULTIPLE):
            return
        for node in convolutions:
            for place in range(1, len(node.input)):
                self.pad_constant(node, place, 0, extra)
        for node in depthwise:
            next(one for one in node.attribute if one.name == "group").i += extra
        for node in readers:
            if self.is_conv(node, depthwise=False):
                self.pad_constant(node, 1, 1, extra)

    def pad_image(self) -> None:
        place, first = next((place, node) for place, node in enumerate(self.graph.node) if node.op_type == "Conv")
        if not self.is_conv(first, depthwise=False):
            return
        if extra := -self.constants[first.input[1]].shape[1] % _IMAGE_MULTIPLE:
            image, pads, padded = first.input[0], f"{first.name}/pads", f"{first.name}/padded_image"
            self.pad_constant(first, 1, 1, extra)
            first.input[0] = padded
            self.graph.initializer.append(numpy_helper.from_array(np.int64([0, 0, 0, 0, 0, extra, 0, 0]), pads))
            self.graph.node.insert(place, helper.make_node("Pad", [image, pads], [padded], padded))


def pad_channels(graph: onnx.GraphProto) -> None:
    """The graph's results stay the same."""
    padder = _Padder(graph)
    for maps in padder.tied_maps():
        padder.pad_maps(maps)
    if any(node.op_type == "Conv" for node in graph.node):
        padder.pad_image()
