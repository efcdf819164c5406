"""A model's `DetectionGraph` as an ONNX graph, for one image of any size."""

import copy
import io
import threading
import warnings
from typing import Any

import numpy as np
import onnx
import torch
import torchvision
from mmcv.ops import RoIAlign, RoIPool
from torch import Tensor, nn

from ..compat.ops import roi_pool_bins
from ..errors import InputError
from ..models.layers import replace_modules
from ..models.modes import recording
from ..optimize.roi_align import GatherRoIAlign
from .found import Found, unmatched
from .graph import DetectionGraph
from .onnx_model import INPUT, OUTPUTS, metadata_for, new_session
from .torch_model import TorchModel

_TRACED_SHAPE = 200, 264, 3
_PROBE_SHAPES = (67, 45, 3), (301, 283, 3)
_TRACING = threading.Lock()  # torch's exporter keeps its state in globals


class _PortablePooling(nn.Module):
    """A RoI layer on torchvision's kernels, for which ONNX has operators."""

    def __init__(self, layer: RoIAlign | GatherRoIAlign | RoIPool) -> None:
        super().__init__()
        self.output_size, self.scale = layer.output_size, layer.spatial_scale
        self.aligning = dict(
            sampling_ratio=getattr(layer, "sampling_ratio", 0), aligned=getattr(layer, "aligned", True)
        )
        if getattr(layer, "pool_mode", "avg") != "avg":
            raise InputError("a RoIAlign with pool_mode='max' cannot be exported to ONNX")
        self.takes_maximum = isinstance(layer, RoIPool)

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        if not self.takes_maximum:
            return torchvision.ops.roi_align(features, rois, self.output_size, self.scale, **self.aligning)
        bins = torchvision.ops.roi_pool(features, roi_pool_bins(rois, self.scale, *self.output_size), (1, 1))
        return bins.reshape(-1, *self.output_size, int(features.shape[1])).permute(0, 3, 1, 2)


class _WithMaps(nn.Module):
    """Gives the boxes, scores and labels, and then each map of the head that reads every cell."""

    def __init__(self, graph: DetectionGraph) -> None:
        super().__init__()
        self.graph = graph

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        with recording(self.graph.dense_head()) as calls:
            found = self.graph(image)
        return *found, *(level for output in calls[0] for level in output)


def _traced(graph: nn.Module, model: TorchModel) -> onnx.ModelProto:
    graph = copy.deepcopy(graph)
    pooling = (RoIAlign, GatherRoIAlign, RoIPool)
    replace_modules(graph, lambda part: _PortablePooling(part) if isinstance(part, pooling) else None)
    axes = {INPUT: {0: "height", 1: "width"}} | {name: {0: "detections"} for name in OUTPUTS}
    file, image = io.BytesIO(), torch.zeros(_TRACED_SHAPE, dtype=torch.uint8)
    with _TRACING, warnings.catch_warnings(record=True) as caught, torch.no_grad():
        warnings.simplefilter("always")
        # torch.export cannot follow sizes that depend on the data, so the graph is traced.
        options: dict[str, Any] = dict(dynamo=False, opset_version=17, dynamic_axes=axes)
        try:
            torch.onnx.export(graph.eval(), (image,), file, input_names=[INPUT], output_names=OUTPUTS, **options)  # type: ignore[arg-type]
        except torch.onnx.OnnxExporterError as error:
            raise InputError(f"the model cannot be exported to ONNX: {str(error).splitlines()[0]}") from None
    # mmdet's extractors skip what has no RoIs, and the file would then skip it for every image.
    if any("roi_extractors" in one.filename and "Python boolean" in str(one.message) for one in caught):
        raise InputError("the model cannot be exported to ONNX, as its RoI extractor branches on the number of RoIs")
    traced = onnx.load_from_string(file.getvalue())
    traced.graph.output[0].type.tensor_type.shape.dim[1].dim_value = 4
    # The exporter gives maps of different sizes the same names for their sides, and runtimes would believe it.
    for output in traced.graph.output[len(OUTPUTS) :]:
        output.type.tensor_type.ClearField("shape")
    onnx.helper.set_model_props(traced, metadata_for(model))
    return traced


def trace(model: TorchModel) -> onnx.ModelProto:
    """The model must have a graph, and be on the CPU."""
    assert model.graph is not None
    return _traced(model.graph, model)


def _is_close(ours: np.ndarray, theirs: np.ndarray) -> bool:
    return ours.shape == theirs.shape and np.abs(ours - theirs).max() <= 1e-3 * (1 + np.abs(theirs).max())


@torch.no_grad()
def checked_trace(model: TorchModel) -> onnx.ModelProto:
    """`trace`, checked against PyTorch with no data at hand, on noise of other sizes than the one that was traced.

    A trained model finds little in noise, so the dense head's maps must agree as well as the detections.
    """
    assert model.graph is not None
    with_maps, count = _WithMaps(model.graph), len(OUTPUTS)
    traced = _traced(with_maps, model)
    session = new_session(traced.SerializeToString())
    for shape in _PROBE_SHAPES:
        image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        ours = session.run(None, {INPUT: image})
        theirs = [output.numpy() for output in with_maps(torch.from_numpy(image))]
        odd = unmatched(Found(*ours[:count]), Found(*theirs[:count]))
        if odd > 0.04 * len(theirs[0]) + 2 or not all(map(_is_close, ours[count:], theirs[count:], strict=True)):
            raise InputError(f"the traced model differs from PyTorch on an image of {shape[1]}×{shape[0]} px")
    del traced.graph.output[count:]
    return traced
