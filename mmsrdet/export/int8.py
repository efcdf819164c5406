"""Quantising any choice of an exported file's convolutions to 8 bits, from one calibration.

The result is in ONNX's QDQ form: a quantised tensor passes through QuantizeLinear and DequantizeLinear, and a runtime
fuses those with the layers between them. Maps are unsigned with one scale each; weights are signed with one scale for
each output channel. A layer is a node together with the ReLU or ReLU6 that follows it.
"""

import copy
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import onnx
from onnx import NodeProto, helper

from ..inference.onnx_model import INPUT
from ..progress import progress
from . import onnx_graph

_JOINING = ("Add", "Concat")
_COPYING = ("MaxPool", "Resize")  # their output keeps the scale of their input
_MOST_GAIN = 32


class _Seen(NamedTuple):
    """A map's least, greatest and mean value in each calibration image and channel, each (images, C)."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray


class _Grid(NamedTuple):
    """A value is `scale` × (its 8 bits − `zero`)."""

    scale: float
    zero: int


def _quantise_weights(
    weight: np.ndarray, bias: np.ndarray, input_scale: float, groups: int
) -> tuple[np.ndarray, np.ndarray]:
    """The weights as whole numbers, and their (C, 1, 1, 1) scales."""
    # On x86 without VNNI, sums of pairs of products overflow unless weights have 7 bits. Depthwise kernels make none.
    most = 127 if weight.shape[1] == 1 and groups == len(weight) > 1 else 63
    scale = np.abs(weight).max((1, 2, 3)) / most
    # A nearly dead channel would have a scale so small that its bias did not fit in 32 bits.
    scale = np.maximum(scale, np.abs(bias) / input_scale / 2**29).clip(min=1e-12)[:, None, None, None]
    return np.round(weight / scale).astype(np.int8), scale.astype(np.float32)


def _by_input_channel(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """One value for each input channel, shaped to multiply a convolution's weights, whatever its groups."""
    groups = values.reshape(-1, weight.shape[1])
    return groups.repeat(len(weight) // len(groups), axis=0)[:, :, None, None]


class Quantiser:
    """Calibrates `model` on 8-bit BGR `images`. `convolutions` names those that it can quantise."""

    def __init__(self, model: onnx.ModelProto, images: Sequence[np.ndarray]) -> None:
        self.model = copy.deepcopy(model)
        graph = self.model.graph
        onnx_graph.put_relu_before_max_pool(graph)
        onnx_graph.turn_average_pools_into_convolutions(self.model)
        self.constants, self.readers = onnx_graph.constants(graph), onnx_graph.readers_of(graph)
        inner, last = onnx_graph.dense_convolutions(graph)
        self.convolutions = [node.name for node in inner]
        self.head_inputs = list(dict.fromkeys(node.input[0] for node in last))
        self.layers = self._layers_with(self.convolutions)
        maps = (name for node in self.layers for name in (*self._inputs(node), self._output(node)))
        self.seen = self._calibrate(list(dict.fromkeys(maps)), images) if self.layers else {}

    def _inputs(self, node: NodeProto) -> list[str]:
        return list(node.input) if node.op_type in _JOINING else [node.input[0]]

    def _only_reader(self, name: str) -> NodeProto | None:
        return self.readers[name][0] if len(self.readers[name]) == 1 else None

    def _output(self, node: NodeProto) -> str:
        """The layer's result, which is that of its activation if it has one."""
        after = self._only_reader(node.output[0])
        if after is None or node.op_type in _COPYING:
            return node.output[0]
        clips_at_zero = after.op_type == "Clip" and self.constants.get([*after.input, ""][1]) == 0
        return after.output[0] if after.op_type == "Relu" or clips_at_zero else node.output[0]

    def _layers_with(self, convolutions: Collection[str]) -> list[NodeProto]:
        """These convolutions, and the layers between them that have only quantised inputs."""
        layers: list[NodeProto] = []
        quantised: set[str] = set()
        for node in self.model.graph.node:
            between = node.op_type in (*_JOINING, *_COPYING) and quantised.issuperset(self._inputs(node))
            if between or node.name in convolutions:
                layers.append(node)
                quantised.add(self._output(node))
        return layers

    def _calibrate(self, maps: list[str], images: Sequence[np.ndarray]) -> dict[str, _Seen]:
        session = onnx_graph.session_of(onnx_graph.with_nodes(self.model, self.model.graph.node, outputs=maps))
        each: dict[str, list] = {name: [] for name in maps}
        for image in progress(images, "Calibrating"):
            for name, values in zip(maps, session.run(maps, {INPUT: image}), strict=True):
                cells = values.reshape(values.shape[1], -1)
                each[name].append([cells.min(1), cells.max(1), cells.mean(1)])
        return {name: _Seen(*np.stack(rows, axis=1)) for name, rows in each.items()}

    def _gains(self, layers: Sequence[NodeProto]) -> dict[str, np.ndarray]:
        """For a map between two convolutions, factors that bring its weak channels nearer to its strongest.

        The first convolution multiplies by them and the second divides, so one scale then suits all the channels.
        """
        convolutions = {node.name: node for node in layers if node.op_type == "Conv"}
        gains = {}
        for name in map(self._output, convolutions.values()):
            reader = self._only_reader(name)
            if reader is not None and reader.name in convolutions:
                peaks = np.maximum(self.seen[name].high, -self.seen[name].low).max(0) + 1e-12
                room = (peaks.max() / peaks / 1.5).clip(1, _MOST_GAIN)  # other images will peak higher
                # Only a depthwise reader has a weight scale for each input channel. Any other shares the burden.
                gains[name] = room if self.constants[reader.input[1]].shape[1] == 1 else np.sqrt(room)
        return gains

    def _grid(self, name: str, gain: np.ndarray | float) -> _Grid:
        """It leaves out the extremes of one image in ten, so that a rare spike does not coarsen all other values."""
        low = min(np.percentile((self.seen[name].low * gain).min(1), 10), 0.0)
        high = max(np.percentile((self.seen[name].high * gain).max(1), 90), 1e-6)
        if all(reader.op_type == "HardSwish" for reader in self.readers[name]):
            low = max(low, -3.0)  # below which it gives 0
        scale = (high - low) / 255
        return _Grid(float(scale), round(-low / scale))

    def quantised(self, convolutions: Collection[str]) -> onnx.ModelProto:
        """The model with these convolutions in 8 bits."""
        layers = self._layers_with(convolutions)
        names, results = {node.name for node in layers}, {self._output(node) for node in layers}
        gains, writer = self._gains(layers), _Writer()
        grids: dict[str, _Grid] = {}
        for node in layers:
            for name in self._inputs(node):
                if name not in grids:
                    grids[name] = self._grid(name, 1.0)
            result = self._output(node)
            copies = node.op_type in _COPYING
            grids[result] = grids[node.input[0]] if copies else self._grid(result, gains.get(result, 1.0))
        for original in self.model.graph.node:
            node = copy.deepcopy(original)
            for place, name in enumerate(original.input):
                # A map that a float layer made stays exact for the float layers that read it.
                if name in results or (name in grids and node.name in names):
                    node.input[place] = f"{name}/rounded"
            if node.name in names and node.op_type == "Conv":
                node.input[1:] = self._write_weights(writer, original, grids[original.input[0]].scale, gains)
            writer.nodes.append(node)
            for name in grids.keys() & node.output:
                writer.round_map(name, grids[name])
        return onnx_graph.with_nodes(self.model, writer.nodes, writer.constants)

    def _write_weights(
        self, writer: "_Writer", conv: NodeProto, input_scale: float, gains: dict[str, np.ndarray]
    ) -> list[str]:
        weight, input_mean = self.constants[conv.input[1]], self.seen[conv.input[0]].mean.mean(0)
        bias = self.constants[conv.input[2]] if len(conv.input) > 2 else np.zeros(len(weight), np.float32)
        if (gain := gains.get(conv.input[0])) is not None:
            weight, input_mean = weight / _by_input_channel(gain, weight), input_mean * gain
        if (gain := gains.get(self._output(conv))) is not None:
            weight, bias = weight * gain[:, None, None, None], bias * gain
        whole, scale = _quantise_weights(weight, bias, input_scale, len(input_mean) // weight.shape[1])
        # Rounding the weights shifts each channel's mean, and the bias takes that back.
        bias = bias - ((whole * scale - weight) * _by_input_channel(input_mean, weight)).sum((1, 2, 3))
        bias_scale = scale.flatten() * np.float32(input_scale)
        return [
            writer.add_weights(f"{conv.name}/weight8", whole, scale.flatten()),
            writer.add_weights(f"{conv.name}/bias32", np.round(bias / bias_scale).astype(np.int32), bias_scale),
        ]

    def errors(self, images: Sequence[np.ndarray]) -> dict[str, float]:
        """How far each convolution, quantised alone, moves the maps that the heads read, in relative squared error."""

        def maps_of(model: onnx.ModelProto) -> list[np.ndarray]:
            session = onnx_graph.session_of(onnx_graph.with_nodes(model, model.graph.node, outputs=self.head_inputs))
            each = [session.run(self.head_inputs, {INPUT: image}) for image in images]
            return [np.concatenate([one.ravel() for one in level]) for level in zip(*each, strict=True)]

        exact, errors = maps_of(self.model), {}
        for name in progress(self.convolutions, "Finding the sensitive layers"):
            pairs = zip(maps_of(self.quantised([name])), exact, strict=True)
            errors[name] = float(sum(np.square(new - old).mean() / (old.var() + 1e-12) for new, old in pairs))
        return errors

    def next_convolutions(self, name: str) -> list[str]:
        """Those that read this convolution's result, which is rounded unless they are in float as well."""
        (node,) = (node for node in self.layers if node.name == name)
        return [reader.name for reader in self.readers[self._output(node)] if reader.op_type == "Conv"]


class _Writer:
    """Collects the nodes and the new constants of a quantised graph."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: dict[str, np.ndarray] = {}

    def _add_grid(self, name: str, scale: np.ndarray, zero: np.ndarray) -> list[str]:
        self.constants |= {f"{name}/scale": scale, f"{name}/zero": zero}
        return [f"{name}/scale", f"{name}/zero"]

    def round_map(self, name: str, grid: _Grid) -> None:
        """Makes the tensor `name`/rounded."""
        stated = self._add_grid(name, np.array(grid.scale, np.float32), np.array(grid.zero, np.uint8))
        self.nodes.append(helper.make_node("QuantizeLinear", [name, *stated], [f"{name}/uint8"]))
        self.nodes.append(helper.make_node("DequantizeLinear", [f"{name}/uint8", *stated], [f"{name}/rounded"]))

    def add_weights(self, name: str, whole: np.ndarray, scale: np.ndarray) -> str:
        """Returns the name of the weights as floats."""
        self.constants[name] = whole
        stated = self._add_grid(name, scale, np.zeros(len(whole), whole.dtype))
        self.nodes.append(helper.make_node("DequantizeLinear", [name, *stated], [f"{name}/float"], axis=0))
        return f"{name}/float"
