"""A `DetDataPreprocessor` that lets the host run ahead of a GPU."""

from typing import Any

from mmdet.models import DetDataPreprocessor
from mmengine.model import ImgDataPreprocessor, stack_batch
from torch import nn


class _Flipping(ImgDataPreprocessor):
    """mmengine reorders an image's channels with a list, and waits for that list to reach the GPU."""

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        if self.device.type == "cpu" or not (self._channel_conversion and self._enable_normalize):
            return super().forward(data, training)
        data = self.cast_data(data)
        images = [(image.flip(0) - self.mean) / self.std for image in data["inputs"]]
        return {"data_samples": None, **data, "inputs": stack_batch(images, self.pad_size_divisor, self.pad_value)}


class _Unwaiting(DetDataPreprocessor, _Flipping):
    """mmdet's `forward`, which then calls that of `_Flipping` in the place of mmengine's."""


def avoid_waits(preprocessor: nn.Module | None) -> None:
    """Change a plain `DetDataPreprocessor` in place. Its results stay the same."""
    if type(preprocessor) is DetDataPreprocessor:
        preprocessor.__class__ = _Unwaiting
        vars(preprocessor).update(_non_blocking=True)
