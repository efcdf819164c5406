"""Choosing the layers to quantise, so that the file which is written keeps its accuracy and is faster."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from timeit import timeit
from typing import NamedTuple

import numpy as np
import onnx

from ..datasets.records import Box, Labels, Record
from ..errors import InputError
from ..evaluation.boxes import Detections
from ..evaluation.coco import score_coco
from ..inference.onnx_model import INPUT, OnnxModel
from ..inference.predictor import Predictor
from ..inference.run_data import detect_all
from ..progress import progress
from .int8 import Quantiser
from .onnx_graph import session_of

_FIGURES = {"AP": "coco/bbox_mAP", "AP_s": "coco/bbox_mAP_s"}
_MOST_LOST = 0.5  # points of either figure
_MOST_LOST_SHARE = 0.1  # of the figure, which is the stricter limit for a poor model
_LEAST_AGREEMENT = 95.0  # AP against the float32 file; a trained model had lost about half a point of real AP at 92
_ERROR_LEFT = (1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32, 1 / 100)  # after each round of layers is put back in float
_PROBES, _PROBE_SIDE = 6, 384
_LEAST_GAIN = 1.1  # in speed
_TIMED, _TURNS = 4, 4  # images, and runs on each


class Verdict(NamedTuple):
    passed: bool
    lines: list[str]


Judge = Callable[[OnnxModel], Verdict]


def judge_by_labels(exact: OnnxModel, labels: Labels) -> Judge:
    """Passes a file whose AP and AP_s on `labels` are each within half a point of the float32 file's."""

    def figures(model: OnnxModel) -> dict[str, float]:
        metrics = score_coco(labels, detect_all(Predictor(model), labels))
        return {name: 100 * value for name, key in _FIGURES.items() if (value := metrics[key]) is not None}

    before = figures(exact)
    if not before.get("AP"):
        raise InputError(f"{labels.source}: the model's AP on it is 0, so an int8 file cannot be checked")

    def judge(model: OnnxModel) -> Verdict:
        after = figures(model)
        allowed = min(_MOST_LOST, _MOST_LOST_SHARE * before["AP"])
        passed = all(before[name] - after[name] <= allowed for name in before)
        lines = [
            f"{name}: {old:.1f} in float32, {after[name]:.1f} in int8 ({after[name] - old:+.1f})"
            for name, old in before.items()
        ]
        return Verdict(passed, lines)

    return judge


def judge_by_agreement(exact: OnnxModel, images: Sequence[np.ndarray]) -> Judge:
    """For images with no labels: the float32 file's surer detections are taken as the truth."""
    found = exact(images)
    least = 0.5 * max(one.scores.max(initial=0) for one in found)
    labels, names = Labels("the float32 file's detections", exact.classes), list(exact.classes)
    for number, (image, own) in enumerate(zip(images, found, strict=True)):
        record = Record(number, "", width=image.shape[1], height=image.shape[0])
        sure = own[own.scores >= least]
        for box, label in zip(sure.boxes.tolist(), sure.labels, strict=True):
            labels.add(record, Box(names[label], tuple(box)))
        labels.records.append(record)

    def judge(model: OnnxModel) -> Verdict:
        each = (model([image])[0] for image in progress(images, "Comparing"))
        metrics = score_coco(labels, Detections.of_images([(one.labels, one.boxes, one.scores) for one in each]))
        agreement = 100 * min(value for key in _FIGURES.values() if (value := metrics[key]) is not None)
        line = f"With no labels, the float32 file's detections were taken as the truth: int8 scores {agreement:.1f}."
        return Verdict(agreement >= _LEAST_AGREEMENT, [line])

    return judge


def _choices(quantiser: Quantiser, images: Sequence[np.ndarray]) -> Iterator[list[str]]:
    """All the convolutions, and then fewer and fewer, as the most sensitive go back to float."""
    yield quantiser.convolutions
    side = _PROBE_SIDE
    errors = quantiser.errors([image[:side, :side].copy() for image in images[:: max(len(images) // _PROBES, 1)]])
    chosen = sorted(errors, key=errors.__getitem__)
    for share in _ERROR_LEFT:
        count = len(chosen)
        while sum(errors[chain] for chain in chosen) > share * sum(errors.values()):
            chosen.pop()
        if 0 < len(chosen) < count:
            yield [name for chain in chosen for name in chain]


def speed_up(exact: onnx.ModelProto, quantised: onnx.ModelProto, images: Sequence[np.ndarray]) -> float:
    """How many times as fast `quantised` is. One thread and the best of a few turns keep other work from counting."""
    runs = [partial(session_of(model, threads=1).run, None) for model in (exact, quantised)]
    seconds = [
        [[timeit(partial(run, {INPUT: image}), number=1) for run in runs] for _ in range(_TURNS)] for image in images
    ]
    before, after = np.min(seconds, axis=1).sum(0)
    return float(before / after)


def quantise(path: Path, images: Sequence[np.ndarray], judge: Judge | None) -> list[str]:
    """Rewrite the file at `path` with as many layers in 8 bits as `judge` passes, and return what was found.

    The file stays as it is if that would not be faster.
    """
    exact = onnx.load(path)
    quantiser = Quantiser(exact, images)
    found: list[str] = []
    if not (total := len(quantiser.convolutions)):
        return ["The file stays in float32, as the model has no convolution that can be quantised."]
    for chosen in _choices(quantiser, images):
        quantised = quantiser.quantised(chosen)
        gain = speed_up(exact, quantised, images[:: max(len(images) // _TIMED, 1)])
        count, speed = f"{len(chosen)} of {total} convolutions", f"{gain:.2f}× as fast as float32"
        if judge and gain < _LEAST_GAIN:
            return [
                *found,
                f"The file stays in float32: with {count} in int8 it ran {speed} here, which is no real gain.",
            ]
        content = quantised.SerializeToString()
        verdict = judge(OnnxModel(path, "cpu", content=content)) if judge else Verdict(True, [])
        if verdict.passed:
            path.write_bytes(content)
            return [f"{count} are in int8.", *verdict.lines, f"On this processor it runs {speed}."]
        found = [f"With {count} in int8, too much accuracy was lost.", *verdict.lines]
    return [*found, "The file stays in float32."]
