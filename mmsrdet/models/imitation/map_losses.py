"""Later distillation losses on whole (N, C, H, W) maps. Each is summed over the paired levels."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmdet.models.detectors import BaseDetector
from mmdet.registry import MODELS
from torch import Tensor, nn

from ...errors import InputError
from .distillation import DistillationInputs, WeightedLoss, checked_temperature
from .levels import Pair


def pkd_loss(student: Tensor, teacher: Tensor) -> Tensor:
    def standard(maps: Tensor) -> Tensor:
        spread, mean = torch.std_mean(maps, dim=(0, 2, 3), keepdim=True, correction=int(maps[:, 0].numel() > 1))
        return (maps - mean) / (spread + 1e-6)

    return F.mse_loss(standard(student), standard(teacher)) / 2


def cwd_loss(student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
    ours, theirs = (F.log_softmax(maps.flatten(2) / temperature, dim=2) for maps in (student, teacher))
    return temperature**2 * F.kl_div(ours, theirs, log_target=True, reduction="none").sum(2).mean()


class MapLoss(WeightedLoss):
    """A loss on each adapted student map and the teacher's. It is logged as `loss_` and its `name`."""

    name: str

    def level_loss(self, level: int, student: Tensor, teacher: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, inputs: DistillationInputs) -> dict[str, Tensor]:
        levels = enumerate(zip(inputs.adapted, inputs.teacher_maps, strict=True))
        losses = [self.level_loss(level, student, teacher.float()) for level, (student, teacher) in levels]
        return {f"loss_{self.name}": self.loss_weight * torch.stack(losses).sum()}


@MODELS.register_module()
class PKDLoss(MapLoss):
    """Pearson distillation (Cao et al. 2022): half the mean squared error of standardised channels."""

    name = "pkd"
    default_weight = 10.0

    def level_loss(self, level: int, student: Tensor, teacher: Tensor) -> Tensor:
        return pkd_loss(student, teacher)


@MODELS.register_module()
class CWDLoss(MapLoss):
    """Channel-wise distillation (Shu et al. 2021): KL between each channel's softmax over space."""

    name = "cwd"
    default_weight = 10.0

    def __init__(
        self, *, temperature: float = 1.0, loss_weight: float | None = None, balance: float | None = None
    ) -> None:
        super().__init__(loss_weight, balance)
        self.temperature = checked_temperature(self, temperature)

    def level_loss(self, level: int, student: Tensor, teacher: Tensor) -> Tensor:
        return cwd_loss(student, teacher, self.temperature)


@MODELS.register_module()
class MGDLoss(MapLoss):
    """Masked generative distillation (Yang et al. 2022): rebuild the teacher from a student with cells dropped.

    The error is summed over each image, so `loss_weight` depends on the size and scale of the teacher's maps.
    """

    name = "mgd"
    default_weight = 2e-5

    def __init__(self, *, drop: float = 0.5, loss_weight: float | None = None, balance: float | None = None) -> None:
        super().__init__(loss_weight, balance)
        if not 0 <= drop < 1:
            raise InputError(f"MGDLoss: drop is {drop}; it must be at least 0 and below 1")
        self.drop = drop

    def prepare(self, student: BaseDetector, teacher: BaseDetector, pairs: Sequence[Pair]) -> Sequence[nn.Module]:
        self.rebuild = nn.ModuleList(
            nn.Sequential(nn.Conv2d(width, width, 3, padding=1), nn.ReLU(True), nn.Conv2d(width, width, 3, padding=1))
            for width in (pair.teacher_channels for pair in pairs)
        )
        return ()

    def level_loss(self, level: int, student: Tensor, teacher: Tensor) -> Tensor:
        kept = torch.rand(len(student), 1, *student.shape[2:], device=student.device) <= 1 - self.drop
        error = F.mse_loss(self.rebuild[level](student * kept).float(), teacher)
        return error if self.balance else error * teacher[0].numel()
