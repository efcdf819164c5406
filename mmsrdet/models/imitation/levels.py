"""Measuring a detector's feature maps, and pairing a student's with a teacher's."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from mmdet.models.detectors import BaseDetector

from ...errors import InputError
from ..modes import evaluating

_PROBE = 256


class Level(NamedTuple):
    stride: float
    channels: int


class Pair(NamedTuple):
    """A student's level and the teacher's of the same stride, by their places in `extract_feat`'s result."""

    student: int
    teacher: int
    stride: float
    student_channels: int
    teacher_channels: int


@torch.no_grad()
def measure_levels(detector: BaseDetector) -> list[Level]:
    """A level's stride is how many more pixels give it one more cell, whatever its padding and rounding."""
    with evaluating(detector):
        narrow, wide = (detector.extract_feat(torch.zeros(1, 3, _PROBE // 2, _PROBE * n)) for n in (1, 2))
    return [Level(_PROBE / max(b.shape[3] - a.shape[3], 1), a.shape[1]) for a, b in zip(narrow, wide, strict=True)]


def pair_levels(student: Sequence[Level], teacher: Sequence[Level], wanted: Sequence[float] | None) -> list[Pair]:
    """Every stride that both have, or exactly the `wanted` ones."""
    ours, theirs = ({level.stride: index for index, level in enumerate(side)} for side in (student, teacher))
    shared = [stride for stride in ours if stride in theirs]
    if not shared or not set(wanted or ()) <= set(shared):
        listed = [", ".join(f"{stride:g}" for stride in strides) for strides in (ours, theirs, wanted or ())]
        raise InputError(
            f"The levels cannot be paired: the student's strides are {listed[0]} and the teacher's are {listed[1]}"
            + (f", but `strides` asks for {listed[2]}" if wanted else "")
        )
    return [
        Pair(ours[stride], theirs[stride], stride, student[ours[stride]].channels, teacher[theirs[stride]].channels)
        for stride in wanted or shared
    ]
