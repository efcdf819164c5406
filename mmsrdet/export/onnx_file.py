"""Exporting a run as one ONNX file, which is checked against PyTorch before it is kept."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from ..errors import InputError
from ..files import PathLike, replacing
from ..inference.found import unmatched
from ..inference.onnx_model import OnnxModel
from ..inference.run_data import sample_pixels
from ..inference.torch_model import TorchModel
from ..inference.tracing import trace
from ..outputs import check_output
from ..progress import progress
from ..runs.folder import RunFolder
from .int8_search import Judge, judge_by_agreement, judge_by_labels, quantise

_EXAMPLES = 48
_CHECKED = 8  # images in which something is found
_MOST_SCORED = 2000


def _check(model: TorchModel, exported: OnnxModel, images: Sequence[np.ndarray], name: Path) -> str:
    totals, odd = [], 0
    for image in progress(images, "Checking"):
        (first,), (second,) = model([image]), exported([image])
        totals.append(len(first) + len(second))
        odd += unmatched(first, second)
        if np.count_nonzero(totals) == _CHECKED:
            break
    if not (total := sum(totals)):
        raise InputError(
            f"{name}: not written, as the model finds nothing in {len(images)} images, so the file cannot be checked"
        )
    # Rounding can tip a near tie in a threshold or in NMS, so a few may differ.
    if odd > min(0.02 * total + 2, 0.2 * total):
        raise InputError(f"{name}: not written, as {odd} of {total} detections differ between PyTorch and ONNX Runtime")
    return f"The file matches PyTorch on {len(totals)} images: {total - odd} of {total} detections have a twin."


def _judge(run: RunFolder, exact: OnnxModel, stand_ins: Sequence[np.ndarray]) -> Judge:
    """By the run's validation set, or by the images that stand in for it if it is gone."""
    try:
        labels = run.labels("val")
    except InputError as error:
        if not stand_ins:
            raise InputError(f"{error}\n--images DIR can stand in for the data of {run.path}") from None
        return judge_by_agreement(exact, stand_ins)
    step = math.ceil(len(labels.records) / _MOST_SCORED)
    return judge_by_labels(exact, labels.with_records(labels.records[::step]))


def export_onnx(
    run: RunFolder, out: PathLike, *, int8: bool = False, images: Sequence[PathLike] = (), scored: bool = True
) -> list[str]:
    """Write the new file `out`, and return lines that say how it was checked.

    Args:
        images: files and folders that stand in for the run's own data.
        scored: False quantises every layer and does not check the result. Such a file is good only for timing.
    """
    if Path(out).suffix.lower() != ".onnx":
        raise InputError(f"{out}: the name must end in .onnx")
    out = check_output(out)
    model = TorchModel.of_run(run, "cpu")
    if model.no_graph:
        raise InputError(f"{run.path}: cannot be exported to ONNX, as {model.no_graph}")
    examples = sample_pixels(images or run, _EXAMPLES, round(1024 / (model.scale or 0.25)), model.decoding)
    with replacing(out) as partial:
        onnx.save(trace(model), partial)
        exact = OnnxModel(partial, "cpu")
        step = math.ceil(len(examples) / _CHECKED)  # the images that are checked first are spread over the rest
        checked = _check(model, exact, [one for start in range(step) for one in examples[start::step]], out)
        if not int8:
            return [checked]
        judge = _judge(run, exact, examples if images else ()) if scored else None
        return quantise(partial, examples, judge)
