"""What a distillation loss is told when it is built, and what it is given at each step."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from mmdet.models.detectors import BaseDetector
from mmdet.models.task_modules import AnchorGenerator
from mmdet.structures import SampleList
from mmdet.structures.bbox import get_box_tensor
from torch import Tensor, nn

from ...errors import InputError
from .adapter import Adapter
from .levels import Pair
from .masks import square_anchors


def dense_head(detector: BaseDetector) -> nn.Module | None:
    """The head that reads the maps: the RPN, or a one-stage detector's own."""
    return getattr(detector, "rpn_head", None) or getattr(detector, "bbox_head", None)


def anchors_on(
    detector: BaseDetector, sizes: Sequence[Sequence[int]], strides: Sequence[float], device: torch.device
) -> list[Tensor]:
    """The detector's (H, W, K, 4) anchors on maps of these sizes and strides, or squares where it has none."""
    generator = getattr(dense_head(detector), "prior_generator", None)
    own = [stride for stride, _ in generator.strides] if isinstance(generator, AnchorGenerator) else []
    return [
        generator.single_level_grid_priors(size, own.index(stride), device=device).view(*size, -1, 4)
        if generator and stride in own
        else square_anchors(size, stride, device)
        for size, stride in zip(sizes, strides, strict=True)
    ]


class Call(NamedTuple):
    """What a module was given and what it returned."""

    args: tuple
    output: Any


@dataclass
class DistillationInputs:
    """What a loss can read at one step. Lists over levels follow `pairs`, and (N, C, H, W) maps are cut to one size."""

    student: BaseDetector
    teacher: BaseDetector
    pairs: Sequence[Pair]
    adapters: Sequence[Adapter]
    samples: SampleList
    all_student_maps: Sequence[Tensor]
    all_teacher_maps: Sequence[Tensor]
    calls: dict[nn.Module, Call]  # the first call of each student module that a loss asked to see

    @cached_property
    def sizes(self) -> list[tuple[int, int]]:
        """(H, W) of each paired level: the part that both detectors' maps have."""
        sizes = []
        for pair in self.pairs:
            ours, theirs = self.all_student_maps[pair.student].shape, self.all_teacher_maps[pair.teacher].shape
            sizes.append((min(ours[2], theirs[2]), min(ours[3], theirs[3])))
        return sizes

    def cut(self, maps: Sequence[Tensor]) -> list[Tensor]:
        return [one[..., :height, :width] for one, (height, width) in zip(maps, self.sizes, strict=True)]

    @cached_property
    def student_maps(self) -> list[Tensor]:
        return self.cut([self.all_student_maps[pair.student] for pair in self.pairs])

    @cached_property
    def teacher_maps(self) -> list[Tensor]:
        return self.cut([self.all_teacher_maps[pair.teacher] for pair in self.pairs])

    @cached_property
    def adapted(self) -> list[Tensor]:
        """The student's maps with the teacher's channels."""
        return [adapter(one).float() for adapter, one in zip(self.adapters, self.student_maps, strict=True)]

    @property
    def boxes(self) -> list[Tensor]:
        """Each image's (G, 4) objects, in input pixels."""
        return [get_box_tensor(sample.gt_instances.bboxes) for sample in self.samples]

    @cached_property
    def anchors(self) -> list[Tensor]:
        return anchors_on(self.student, self.sizes, [pair.stride for pair in self.pairs], self.student_maps[0].device)


def checked_temperature(loss: nn.Module, temperature: float) -> float:
    if temperature <= 0:
        raise InputError(f"{type(loss).__name__}: temperature is {temperature}; it must be above 0")
    return temperature


class DistillationLoss(nn.Module):
    """`forward(inputs)` returns named losses, and figures to log under names without "loss"."""

    reads_heads = False  # whether it runs the teacher's heads, whose classes must then be the student's

    def prepare(self, student: BaseDetector, teacher: BaseDetector, pairs: Sequence[Pair]) -> Sequence[nn.Module]:
        """Check the wiring, make any weights, and return the student's modules whose calls it must see."""
        return ()
