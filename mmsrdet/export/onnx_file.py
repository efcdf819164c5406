"""Exporting a run as one ONNX file, which is checked against PyTorch before it is kept."""

import copy
import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import torchvision
from mmcv.ops import RoIAlign, RoIPool
from torch import Tensor, nn

from ..compat.ops import roi_pool_bins
from ..errors import InputError
from ..files import PathLike, replacing
from ..inference.found import Found
from ..inference.onnx_model import INPUT, OUTPUTS, OnnxModel, metadata_for
from ..inference.predictor import Predictor, load_image
from ..inference.run_data import sample_images, score_on_validation
from ..inference.torch_model import TorchModel
from ..models.layers import replace_modules
from ..optimize.roi_align import GatherRoIAlign
from ..progress import progress
from ..runs.folder import RunFolder
from .int8 import quantise

_CHECKED = 8
_CALIBRATED = 48


class _PortablePooling(nn.Module):
    """A RoI layer on torchvision's kernels, for which ONNX has operators."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.output_size, self.scale = layer.output_size, layer.spatial_scale
        self.aligning = dict(
            sampling_ratio=getattr(layer, "sampling_ratio", 0), aligned=getattr(layer, "aligned", True)
        )
        self.takes_maximum = isinstance(layer, RoIPool)

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        if not self.takes_maximum:
            return torchvision.ops.roi_align(features, rois, self.output_size, self.scale, **self.aligning)
        bins = torchvision.ops.roi_pool(features, roi_pool_bins(rois, self.scale, *self.output_size), (1, 1))
        return bins.reshape(-1, *self.output_size, int(features.shape[1])).permute(0, 3, 1, 2)


def trace(model: TorchModel) -> onnx.ModelProto:
    graph = copy.deepcopy(model.graph)
    assert graph is not None
    pooling = (RoIAlign, GatherRoIAlign, RoIPool)
    replace_modules(graph, lambda part: _PortablePooling(part) if isinstance(part, pooling) else None)
    file, axes = io.BytesIO(), {INPUT: {0: "height", 1: "width"}} | {name: {0: "detections"} for name in OUTPUTS}
    image = torch.zeros(200, 264, 3, dtype=torch.uint8)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        # torch.export cannot follow sizes that depend on the data, so the graph is traced.
        options: dict[str, Any] = dict(dynamo=False, opset_version=17, dynamic_axes=axes)
        torch.onnx.export(graph.eval(), (image,), file, input_names=[INPUT], output_names=OUTPUTS, **options)  # type: ignore[arg-type]
    traced = onnx.load_from_string(file.getvalue())
    onnx.helper.set_model_props(traced, metadata_for(model.classes, model.tile, model.scale))
    return traced


def unmatched(first: Found, second: Found) -> int:
    """How many detections of either have no twin in the other, to a quarter of a pixel and 0.005 of score."""
    twins = (np.abs(first.boxes[:, None] - second.boxes).max(2, initial=0) < 0.25) & (
        first.labels[:, None] == second.labels
    )
    twins &= np.abs(first.scores[:, None] - second.scores) < 0.005
    return int((~twins.any(1)).sum() + (~twins.any(0)).sum())


def _check(model: TorchModel, exported: OnnxModel, images: Sequence[np.ndarray], name: PathLike) -> str:
    pairs = [(model([image])[0], exported([image])[0]) for image in progress(images, "Checking")]
    total, odd = sum(len(one) for pair in pairs for one in pair), sum(unmatched(*pair) for pair in pairs)
    # Rounding can tip a near tie in a threshold or in NMS, so a few may differ.
    if odd > 0.02 * total + 2:
        raise InputError(f"{name}: not written, as {odd} of {total} detections differ between PyTorch and ONNX Runtime")
    return f"Checked against PyTorch on {len(images)} images: {total - odd} of {total} detections have their twin."


def _changes(run: RunFolder, *models: OnnxModel) -> list[str]:
    before, after = (score_on_validation(Predictor(model), run) for model in models)
    figures = [(name, before[key], after[key]) for name, key in [("AP", "coco/bbox_mAP"), ("AP_s", "coco/bbox_mAP_s")]]
    return [
        f"{name}: n/a"
        if old is None or new is None
        else f"{name}: {100 * old:.1f} in float32, {100 * new:.1f} in int8 ({100 * (new - old):+.1f})"
        for name, old, new in figures
    ]


def export_onnx(
    run: RunFolder, out: PathLike, *, int8: bool = False, images: Sequence[PathLike] = (), scored: bool = True
) -> list[str]:
    """Write the new file `out`, and return what was found. `images` stand in for the run's own data."""
    out = Path(out).expanduser()
    if out.suffix.lower() != ".onnx":
        raise InputError(f"{out}: the name must end in .onnx")
    if out.exists():
        raise InputError(f"{out}: already exists; remove it or choose another name")
    examples = sample_images(images or run, _CALIBRATED if int8 else _CHECKED)
    model = TorchModel.of_run(run, "cpu")
    if model.no_graph:
        raise InputError(f"{run.path}: cannot be exported to ONNX, as {model.no_graph}")
    side = round(1024 / (model.scale or 0.25))
    pixels = [_middle(load_image(path), side) for path in examples]
    with replacing(out) as partial:
        onnx.save(trace(model), partial)
        exact = OnnxModel(partial, "cpu")
        notes = [_check(model, exact, pixels[:_CHECKED], out)]
        if int8:
            quantise(partial, pixels)
            quantised = OnnxModel(partial, "cpu")
        if int8 and scored:
            notes += ["The change in AP needs the run's own data."] if images else _changes(run, exact, quantised)
    return notes


def _middle(image: np.ndarray, side: int) -> np.ndarray:
    top, left = (max(length - side, 0) // 2 for length in image.shape[:2])
    return image[top : top + side, left : left + side].copy()
