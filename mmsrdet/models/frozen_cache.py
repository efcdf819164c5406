"""Remembers what frozen layers made of each training image, so that later epochs skip them."""

import hashlib
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from mmdet.structures import SampleList
from mmengine.structures import InstanceData
from torch import Tensor


class Frozen(NamedTuple):
    """For one batch: groups of (N, C, H, W) maps, and each image's proposals if there are any."""

    maps: list[list[Tensor]]
    proposals: Sequence[InstanceData] = ()

    @property
    def nbytes(self) -> int:
        maps = sum(level.nbytes for group in self.maps for level in group)
        return maps + sum(found.bboxes.nbytes for found in self.proposals)


def round_up(side: int, divisor: int) -> int:
    return math.ceil(side / divisor) * divisor


def stack_padded(maps: Sequence[Tensor], value: float = 0.0) -> Tensor:
    """Join (1, C, H, W) maps of any sizes, padded at the bottom and right."""
    height, width = (max(one.shape[axis] for one in maps) for axis in (2, 3))
    batch = maps[0].new_full((len(maps), height, width, maps[0].shape[1]), value).permute(0, 3, 1, 2)
    for slot, one in zip(batch, maps, strict=True):
        slot[:, : one.shape[2], : one.shape[3]] = one[0]
    return batch


class FrozenCache:
    """Holds up to `megabytes`. The key is the pixels, so it is right under any augmentation.

    Each image is computed alone, so the result depends neither on its batch nor on being cached. A GPU
    gains more from whole batches than from the cache, and goes without, as does a size of 0.
    """

    def __init__(self, megabytes: float, size_divisor: int) -> None:
        self.megabytes = megabytes
        self.free = megabytes * 2**20
        self.size_divisor = size_divisor
        self.entries: dict[tuple, Frozen] = {}

    @torch.no_grad()
    def __call__(self, compute: Callable[[Tensor, SampleList], Frozen], images: Tensor, samples: SampleList) -> Frozen:
        if not (self.megabytes and images.is_cpu):
            return compute(images, samples)
        each = []
        for image, sample in zip(images, samples, strict=True):
            height, width = (round_up(side, self.size_divisor) for side in sample.img_shape)
            image = image[None, :, :height, :width].contiguous()
            key = (*sample.img_shape, hashlib.sha1(image.numpy().data, usedforsecurity=False).digest())
            entry = self.entries.get(key)
            if entry is None:
                entry = compute(image, [sample])
                if entry.nbytes <= self.free:
                    self.free -= entry.nbytes
                    self.entries[key] = entry
            each.append(entry)
        groups = zip(*(entry.maps for entry in each), strict=True)
        maps = [[stack_padded(level) for level in zip(*group, strict=True)] for group in groups]
        return Frozen(maps, [proposals for entry in each for proposals in entry.proposals])
