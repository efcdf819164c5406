"""The discriminator between target features and super-resolved ones."""

from mmdet.registry import MODELS
from torch import Tensor, nn


@MODELS.register_module()
class SRDiscriminator(nn.Module):
    """A perceptron from (R, C, P, P) RoI features to R logits of being a target."""

    def __init__(self, *, channels: int, roi_size: int, hidden: int = 256, layers: int = 3) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Flatten())
        width = channels * roi_size**2
        for _ in range(layers - 1):
            self.layers.extend([nn.Linear(width, hidden), nn.LeakyReLU(0.2)])
            width = hidden
        self.layers.append(nn.Linear(width, 1))

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(features).squeeze(1)
