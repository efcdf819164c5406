"""What a distillation loss is told when it is built, and what it is given at each step."""

import math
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
from .masks import anchor_grid, square_anchor
from .teacher import TeacherView

DEFAULT_BALANCE = 0.3


def dense_head(detector: BaseDetector) -> nn.Module | None:
    """The head that reads the maps: the RPN, or a one-stage detector's own."""
    return getattr(detector, "rpn_head", None) or getattr(detector, "bbox_head", None)


def anchors_on(
    detector: BaseDetector, sizes: Sequence[Sequence[int]], strides: Sequence[float], device: torch.device
) -> list[Tensor]:
    """The detector's (H, W, K, 4) anchors on maps of these sizes and strides, or squares where it has none."""
    generator = getattr(dense_head(detector), "prior_generator", None)
    own = {}
    if isinstance(generator, AnchorGenerator):
        own = {stride: base for (stride, _), base in zip(generator.strides, generator.base_anchors, strict=True)}
    return [
        anchor_grid(own.get(stride, square_anchor(stride)), size, stride, device)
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
    teacher_view: TeacherView | None = None  # for a loss that `reads_heads`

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

    reads_heads = False  # whether it runs the teacher's heads
    needs_same_image = False  # whether the teacher must see the image at the student's size
    balance: float | None = None  # if set, the size of its gradient at the student's maps, against that of the heads

    def prepare(self, student: BaseDetector, teacher: BaseDetector, pairs: Sequence[Pair]) -> Sequence[nn.Module]:
        """Check the wiring, make any weights, and return the student's modules whose calls it must see."""
        return ()


class WeightedLoss(DistillationLoss):
    """A loss on the student's maps, with either a fixed `loss_weight` or a `balance`.

    With a `balance`, `loss_weight` is 1, and the loss should be a mean, as it also trains the adapters.
    """

    default_weight: float | None = None  # for when neither is given. With None the loss is balanced.

    def __init__(self, loss_weight: float | None = None, balance: float | None = None) -> None:
        super().__init__()
        name = type(self).__name__
        if loss_weight is not None and balance is not None:
            raise InputError(f"{name}: give either loss_weight or balance, and set the other to None")
        if balance is not None and not 0 < balance < math.inf:
            raise InputError(f"{name}: balance is {balance}; it must be above 0")
        if loss_weight is None and balance is None:
            loss_weight = self.default_weight
        self.loss_weight = 1.0 if loss_weight is None else loss_weight
        if loss_weight is None:
            self.balance = balance or DEFAULT_BALANCE
