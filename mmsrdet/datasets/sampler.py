"""Epochs of a chosen length."""

from collections.abc import Iterator, Sized

import numpy as np
from mmdet.registry import DATA_SAMPLERS
from mmengine.dist import get_dist_info, sync_random_seed
from torch.utils.data import Sampler

from ..errors import InputError


@DATA_SAMPLERS.register_module()
class FixedLengthSampler(Sampler[int]):
    """Cuts shuffled passes over the data into epochs of `length` images, which the ranks share.

    A schedule then has the same number of steps, validations and checkpoints for 50 images as for 500,000.
    """

    def __init__(self, dataset: Sized, length: int, shuffle: bool = True, seed: int | None = None) -> None:
        if length < 1:
            raise InputError(f"FixedLengthSampler: length is {length}; it must be at least 1")
        self.dataset = dataset  # mmdet's batch samplers read it
        self.images, self.shuffle, self.epoch = len(dataset), shuffle, 0
        self.seed = sync_random_seed() if seed is None else seed
        self.rank, self.ranks = get_dist_info()
        self.own_length = -(-length // self.ranks)

    def _pass(self, number: int) -> np.ndarray:
        if not self.shuffle:
            return np.arange(self.images)
        return np.random.default_rng([self.seed, number]).permutation(self.images)

    def __iter__(self) -> Iterator[int]:
        length = self.own_length * self.ranks
        first, start = divmod(self.epoch * length, self.images)
        stream = np.concatenate([self._pass(first + more) for more in range((start + length) // self.images + 1)])
        return iter(stream[start + self.rank : start + length : self.ranks].tolist())

    def __len__(self) -> int:
        return self.own_length

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch
