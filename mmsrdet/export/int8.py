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
from .padding import pad_channels

_JOINING = ("Add", "Concat", "Mul")
_MAPPING = ("HardSwish", "Sigmoid", "GlobalAveragePool")
_GATES = ("Sigmoid", "HardSigmoid")
_COPYING = ("MaxPool", "Resize")  # their output keeps the scale of their input
_DEAD_BELOW = {("HardSwish",): -3.0, ("Mul", "Sigmoid"): -8.0}  # by the kinds of node that read a map
_MOST_GAIN = 32


Chain = tuple[str, ...]  # convolutions of which each feeds only the next, as in a block


class _Seen(NamedTuple):
    """A map's least, greatest and mean value in each calibration image and channel, each (images, C)."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray


class _Grid(NamedTuple):
    """A value is `scale` × (its 8 bits − `zero`)."""

    scale: float
    zero: int


_GATE = _Grid(1 / 255, 0)
_HARD_GATE_INPUT = _Grid(6 / 255, 128)  # −3 to 3, so that the same bits on the grid `_GATE` are the hard sigmoid
_GATE_INPUT = _Grid(16 / 255, 128)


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
        onnx_graph.turn_means_into_pools(graph)
        pad_channels(graph)
        self.constants, self.readers = onnx_graph.constants(graph), onnx_graph.readers_of(graph)
        self.gates = {node.output[0] for node in graph.node if node.op_type in _GATES}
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
            maps = set(self._inputs(node)) - self.gates if node.op_type in (*_JOINING, *_COPYING, *_MAPPING) else set()
            between = maps and maps <= quantised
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

    def _lows(self, name: str) -> np.ndarray:
        """(images, C) the least values that matter: an activation may give 0 for all below some bound."""
        kinds = tuple(sorted(reader.op_type for reader in self.readers[name]))
        return self.seen[name].low.clip(min=_DEAD_BELOW.get(kinds, -np.inf))

    def _carriers(self, name: str, layers: Collection[str]) -> list[str]:
        """This map and those after it that would carry its gains. None do, unless every path can divide by them."""
        maps, pooled = [name], []
        for one in maps:
            for reader in self.readers[one]:
                is_gated = reader.op_type == "Mul" and not self.gates.isdisjoint(reader.input)
                if reader.name not in layers:
                    return []
                if reader.op_type == "GlobalAveragePool":
                    pooled.append(self._output(reader))
                elif is_gated or reader.op_type == "HardSwish":
                    maps.append(self._output(reader))
                elif reader.op_type not in ("Conv", "Sigmoid"):
                    return []
        return maps + pooled

    def _end_of(self, carriers: Sequence[str]) -> NodeProto | None:
        """The convolution that reads these maps, if there is just one."""
        ends = [reader for name in carriers for reader in self.readers[name] if reader.name in self.convolutions]
        return ends[0] if len(ends) == 1 else None

    def _gains(self, layers: Sequence[NodeProto]) -> dict[str, np.ndarray]:
        """For the maps between two convolutions, factors that bring their weak channels nearer to their strongest.

        The first convolution multiplies by them and the second divides, so one scale then suits all the channels.
        """
        names = {node.name for node in layers}
        gains: dict[str, np.ndarray] = {}
        for name in (self._output(node) for node in layers if node.op_type == "Conv"):
            maps = self._carriers(name, names)
            if end := self._end_of(maps):
                peaks = np.maximum(self.seen[name].high, -self._lows(name)).max(0) + 1e-12
                room = (peaks.max() / peaks / 1.5).clip(1, _MOST_GAIN)  # other images will peak higher
                # Only a depthwise reader has a weight scale for each input channel. Any other shares the burden.
                room = room if self.constants[end.input[1]].shape[1] == 1 else np.sqrt(room)
                gains |= dict.fromkeys(maps, 255 / np.ceil(255 / room))  # whose reciprocals are exact in 8 bits
        return gains

    def _grid(self, name: str, gain: np.ndarray | float) -> _Grid:
        """It leaves out the extremes of one image in ten, so that a rare spike does not coarsen all other values."""
        if name in self.gates:
            return _GATE
        low = min(np.percentile((self._lows(name) * gain).min(1), 10), 0.0)
        high = max(np.percentile((self.seen[name].high * gain).max(1), 90), 1e-6)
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
            if node.op_type in _COPYING:
                grids[result] = grids[node.input[0]]
            else:
                grids[result] = self._grid(result, gains.get(result, 1.0))
        for original in self.model.graph.node:
            node = copy.deepcopy(original)
            for place, name in enumerate(original.input):
                # A map that a float layer made stays exact for the float layers that read it.
                if name in results or (name in grids and node.name in names):
                    node.input[place] = f"{name}/rounded"
                if name in gains and node.name not in names and node.op_type != "Shape":
                    node.input[place] = writer.add_division(node.input[place], gains[name], f"{node.name}/{place}")
            kind, gain = node.op_type if node.name in names else None, gains.get([*original.input, ""][0])
            if kind == "Conv":
                node.input[1:] = self._write_weights(writer, original, grids[original.input[0]].scale, gains)
            elif kind == "HardSwish":
                gate = writer.add_without_gain(node, gain, _HARD_GATE_INPUT, read_as=_GATE)
                node = helper.make_node("Mul", [node.input[0], gate], node.output, node.name)
            elif kind == "Sigmoid" and gain is not None:
                node.input[0] = writer.add_without_gain(node, gain, _GATE_INPUT)
            writer.nodes.append(node)
            for name in grids.keys() & node.output:
                writer.round_map(name, grids[name])
        return onnx_graph.with_nodes(self.model, writer.nodes, writer.constants)

    def _write_weights(
        self, writer: _Writer, conv: NodeProto, input_scale: float, gains: dict[str, np.ndarray]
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

    def _chains(self) -> list[Chain]:
        names, chains = {node.name for node in self.layers}, {name: [name] for name in self.convolutions}
        for node in self.layers:
            if node.op_type == "Conv" and (end := self._end_of(self._carriers(self._output(node), names))):
                chains[end.name] = [*chains.pop(node.name), end.name]
        return [tuple(chain) for chain in chains.values()]

    def errors(self, images: Sequence[np.ndarray]) -> dict[Chain, float]:
        """How far each chain, quantised alone, moves the maps that the heads read, in relative squared error."""

        def maps_of(model: onnx.ModelProto) -> list[np.ndarray]:
            session = onnx_graph.session_of(onnx_graph.with_nodes(model, model.graph.node, outputs=self.head_inputs))
            each = [session.run(self.head_inputs, {INPUT: image}) for image in images]
            return [np.concatenate([one.ravel() for one in level]) for level in zip(*each, strict=True)]

        exact, errors = maps_of(self.model), {}
        for chain in progress(self._chains(), "Finding the sensitive layers"):
            pairs = zip(maps_of(self.quantised(chain)), exact, strict=True)
            errors[chain] = float(sum(np.square(new - old).mean() / (old.var() + 1e-12) for new, old in pairs))
        return errors


class _Writer:
    """Collects the nodes and the new constants of a quantised graph."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: dict[str, np.ndarray] = {}

    def _add_grid(self, name: str, scale: np.ndarray, zero: np.ndarray) -> list[str]:
        self.constants |= {f"{name}/scale": scale, f"{name}/zero": zero}
        return [f"{name}/scale", f"{name}/zero"]

    def _add_step(self, kind: str, source: str, grid: _Grid, result: str) -> None:
        stated = self._add_grid(result, np.array(grid.scale, np.float32), np.array(grid.zero, np.uint8))
        self.nodes.append(helper.make_node(kind, [source, *stated], [result]))

    def round_map(self, name: str, grid: _Grid, read_as: _Grid | None = None) -> str:
        """Makes the tensor `name`/rounded."""
        self._add_step("QuantizeLinear", name, grid, f"{name}/uint8")
        self._add_step("DequantizeLinear", f"{name}/uint8", read_as or grid, f"{name}/rounded")
        return f"{name}/rounded"

    def add_without_gain(
        self, node: NodeProto, gain: np.ndarray | None, grid: _Grid, read_as: _Grid | None = None
    ) -> str:
        """The node's input, divided by `gain` and rounded."""
        name = f"{node.name}/without_gain"
        bits = np.array([255]) if gain is None else np.round(255 / gain)
        self.constants[f"{name}/bits"] = bits.astype(np.uint8).reshape(1, -1, 1, 1)
        self._add_step("DequantizeLinear", f"{name}/bits", _GATE, f"{name}/factors")
        self.nodes.append(helper.make_node("Mul", [node.input[0], f"{name}/factors"], [name]))
        return self.round_map(name, grid, read_as)

    def add_division(self, source: str, gain: np.ndarray, name: str) -> str:
        """In float, for the one cell that a squeeze-and-excitation block reads."""
        self.constants[f"{name}/gain"] = gain.astype(np.float32).reshape(1, -1, 1, 1)
        self.nodes.append(helper.make_node("Div", [source, f"{name}/gain"], [f"{name}/divided"]))
        return f"{name}/divided"

    def add_weights(self, name: str, whole: np.ndarray, scale: np.ndarray) -> str:
        """Returns the name of the weights as floats."""
        self.constants[name] = whole
        stated = self._add_grid(name, scale, np.zeros(len(whole), whole.dtype))
        self.nodes.append(helper.make_node("DequantizeLinear", [name, *stated], [f"{name}/float"], axis=0))
        return f"{name}/float"
