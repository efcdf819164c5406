"""A student detector and the frozen teacher that it learns from."""

import copy
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple, Self

import torch
from mmdet.models.detectors import BaseDetector
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from torch import Tensor, nn

from ...errors import InputError
from ...state_dicts import with_prefix
from ..detections import Features
from ..frozen_cache import Frozen, FrozenCache
from ..training_model import TrainingModel, deployed_config, deployed_state, start_from
from .adapter import Adapter
from .balance import fork
from .distillation import Call, DistillationInputs, DistillationLoss
from .levels import measure_levels, pair_levels
from .teacher import Teacher, TeacherView


class _StudentPass(NamedTuple):
    losses: dict[str, Any]
    calls: dict[nn.Module, Call]
    copies: dict[nn.Module, Sequence[Tensor]]  # each balanced loss's own copy of the student's maps


@MODELS.register_module()
class ImitationDetector(TrainingModel, BaseDetector):
    """Trains `student` on its own losses and on `losses`. Only the student is deployed.

    Args:
        teacher: `dict(run=...)`, or `dict(config=..., checkpoint=...)`. With `scale=2` it sees the image at
            twice the size, and its stride-8 level pairs with the student's stride-4 one. With `resample=True` any
            scale will do, and its stride-8 level is resized to pair with the student's stride-8 one.
        strides: the levels to pair; by default every stride that both detectors have.
        adapter: `kernel_size` and `relu` of the layer that each paired level gets.
        cache_mb: memory for the teacher's maps, on the CPU only.
    """

    factors: Tensor

    def __init__(
        self,
        *,
        student: dict,
        teacher: dict,
        losses: Sequence[dict],
        strides: Sequence[float] | None = None,
        adapter: dict | None = None,
        cache_mb: float = 2048,
    ) -> None:
        super().__init__(data_preprocessor=student.get("data_preprocessor"))
        self.student = MODELS.build(copy.deepcopy(student))
        self.teacher = Teacher(**teacher)
        self.pairs = pair_levels(measure_levels(self.student), self.teacher.levels(), strides)
        self.adapters: Any = nn.ModuleList(
            Adapter(pair.student_channels, pair.teacher_channels, **(adapter or {})) for pair in self.pairs
        )
        built = [MODELS.build(loss) for loss in losses]
        if not built or not all(isinstance(loss, DistillationLoss) for loss in built):
            raise InputError("model.losses must list one or more distillation losses, such as FeatureImitationLoss")
        self.losses = nn.ModuleList(built)
        self.balanced = {loss: loss.balance for loss in built if loss.balance}
        self.register_buffer("factors", torch.zeros(len(self.balanced)), persistent=False)
        self.reads_heads = any(loss.reads_heads for loss in built)
        if self.teacher.scale != 1 and any(loss.needs_same_image for loss in built):
            raise InputError("distilling scores needs a teacher that sees the student's image; remove teacher.scale")
        self.adapters.requires_grad_(not all(loss.reads_heads for loss in built))
        # A plain list, so that the student's modules are not registered twice.
        self.watched = [self.student.neck if self.student.with_neck else self.student.backbone]
        for loss in built:
            self.watched += loss.prepare(self.student, self.teacher.detector, self.pairs)
        if not self.reads_heads:
            self.teacher.skip_all_but([pair.teacher for pair in self.pairs])
        self.cache = FrozenCache(cache_mb, self.data_preprocessor.pad_size_divisor)

    def _apply(self, fn: Callable, recurse: bool = True) -> Self:
        """Moves and casts reach the teacher too."""
        self.teacher.detector._apply(fn)
        return super()._apply(fn, recurse)

    def check_classes(self, classes: Sequence[str]) -> None:
        known = self.teacher.classes
        if self.reads_heads and known is not None and tuple(known) != tuple(classes):
            raise InputError(
                f"{self.teacher.source}: the teacher's classes are {tuple(known)} and the student's are "
                f"{tuple(classes)}; distilling scores needs the same ones in the same order"
            )

    def _teacher_maps(self, images: Tensor, samples: SampleList) -> Frozen:
        """The paired levels on the student's grid, then the pyramid and early map for the heads, if they are run.

        Levels that no loss reads are left empty, so that the cache does not hold them.
        """
        pyramid, early = self.teacher.extract_features(images, samples, self.data_preprocessor)
        paired, empty = [pair.teacher for pair in self.pairs], images.new_zeros(len(images), 0, 0, 0)
        maps = [self.teacher.on_students_grid(one) if level in paired else empty for level, one in enumerate(pyramid)]
        if not self.reads_heads:
            return Frozen([maps, [], []])
        return Frozen([maps, list(pyramid), [] if early is None else [early]])

    def _run_student(self, images: Tensor, samples: SampleList) -> _StudentPass:
        calls: dict[nn.Module, Call] = {}
        copies: dict[nn.Module, Sequence[Tensor]] = {}

        def watch(module: nn.Module, args: tuple, output: Any) -> Any:
            if module in calls:
                return None
            calls[module] = Call(args, output)
            if module is not self.watched[0] or not self.balanced:
                return None
            forked = fork(output, list(self.balanced.values()), self.factors)
            copies.update(zip(self.balanced, forked.balanced, strict=True))
            return forked.own

        with ExitStack() as hooks:
            for module in self.watched:
                hooks.enter_context(module.register_forward_hook(watch))
            return _StudentPass(dict(self.student.loss(images, samples)), calls, copies)

    def loss(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> dict[str, Any]:
        """The student's losses and the distillation losses. A balanced loss also logs the weight of its last step."""
        losses, calls, copies = self._run_student(batch_inputs, batch_data_samples)
        teacher_maps, pyramid, early = self.cache(self._teacher_maps, batch_inputs, batch_data_samples).maps
        inputs = DistillationInputs(
            student=self.student,
            teacher=self.teacher.detector,
            pairs=self.pairs,
            adapters=self.adapters,
            samples=batch_data_samples,
            all_student_maps=calls[self.watched[0]].output,
            all_teacher_maps=pyramid if self.reads_heads and not self.teacher.resample else teacher_maps,
            calls=calls,
            teacher_view=TeacherView(Features(pyramid, *early), self.teacher.scale) if self.reads_heads else None,
        )
        weights = dict(zip(self.balanced, self.factors.clone(), strict=True))
        for number, loss in enumerate(self.losses, 1):
            if loss in self.balanced:
                figures = loss(replace(inputs, all_student_maps=copies[loss])) | {"imitation_weight": weights[loss]}
            else:
                figures = loss(inputs)
            for name, value in figures.items():
                losses[f"{name}_{number}" if name in losses else name] = value
        return losses

    def predict(self, batch_inputs: Tensor, batch_data_samples: SampleList, rescale: bool = True) -> SampleList:
        return self.student.predict(batch_inputs, batch_data_samples, rescale=rescale)

    def _forward(self, batch_inputs: Tensor, batch_data_samples: SampleList | None = None) -> Any:
        return self.student._forward(batch_inputs, batch_data_samples)

    def extract_feat(self, batch_inputs: Tensor) -> Sequence[Tensor]:
        return self.student.extract_feat(batch_inputs)

    @classmethod
    def deployed_config(cls, cfg: dict) -> dict:
        return deployed_config(cfg["student"])

    def trained_detector(self) -> BaseDetector:
        return self.student

    @classmethod
    def deployed_state(cls, cfg: dict, state: dict[str, Tensor]) -> dict[str, Tensor]:
        return deployed_state(cfg["student"], with_prefix(state, "student.") or state)

    def start_from(self, state: dict[str, Tensor], source: str) -> None:
        start_from(self.student, state, source)
