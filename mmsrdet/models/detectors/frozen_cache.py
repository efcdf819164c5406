"""Remembers what frozen layers made of each training image, so that later epochs skip them."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from mmdet.structures import SampleList
from mmengine.structures import InstanceData
from torch import Tensor


class Frozen(NamedTuple):
    """For one batch: groups of (N, C, H, W) maps, and each image's proposals."""

    maps: list[list[Tensor]]
    proposals: list[InstanceData]


def _stack(maps: tuple[Tensor, ...]) -> Tensor:
    height, width = (max(one.shape[axis] for one in maps) for axis in (2, 3))
    return torch.cat([F.pad(one, (0, width - one.shape[3], 0, height - one.shape[2])) for one in maps])


class FrozenCache:
    """Holds up to `megabytes`. The key is the pixels, so it is right under any augmentation.

    Each image is computed alone, so the result depends neither on its batch nor on being cached.
    """

    def __init__(self, megabytes: float, size_divisor: int) -> None:
        self.free = megabytes * 2**20
        self.size_divisor = size_divisor
        self.entries: dict[tuple, Frozen] = {}

    def __call__(self, compute: Callable[[Tensor, SampleList], Frozen], images: Tensor, samples: SampleList) -> Frozen:
        each = []
        for image, sample in zip(images, samples, strict=True):
            height, width = (side + -side % self.size_divisor for side in sample.img_shape)
            image = image[None, :, :height, :width].contiguous()
            key = (sample.img_shape, hashlib.sha1(image.numpy().data, usedforsecurity=False).digest())
            entry = self.entries.get(key)
            if entry is None:
                entry = compute(image, [sample])
                size = sum(one.nbytes for group in entry.maps for one in group) + entry.proposals[0].bboxes.nbytes
                if size <= self.free:
                    self.free -= size
                    self.entries[key] = entry
            each.append(entry)
        groups = zip(*(entry.maps for entry in each), strict=True)
        maps = [[_stack(level) for level in zip(*group, strict=True)] for group in groups]
        return Frozen(maps, [entry.proposals[0] for entry in each])
