"""Choosing a recipe's batch, loader workers, precision and learning rate for the machine.

The recipes are tuned at small batches, on two cores. A larger machine gets a larger batch. It never sees fewer images
for that, and takes fewer optimiser steps only where there are plenty.
"""

import copy
import math
from typing import Any, NamedTuple

from mmengine import Config

from ..datasets.cells import count_samples
from ..engine.machine import Machine
from ..runs.config_files import read_config, walk
from .recipe_types import SHIPPED_CONFIGS, Settings, TrainingData

_MANY_CORES = 8
_CORE_PIXELS = 3 * 256**2 // 4  # of a batch, to give each core work
_GPU_BYTES_A_PIXEL = 4096  # about twice what Faster R-CNN with ResNet-50 and an FPN is published to take in float32
_MOST_PIXELS = 1 << 22
_MOST_GROWTH_ON_CPU, _MOST_GROWTH_ON_GPU = 4, 8
_LEAST_BATCHES = 8  # in one pass over the data
_ENOUGH_STEPS = 6000
_MOST_RATE_GROWTH = 2.0
_MOST_WORKERS, _MOST_SCORING_WORKERS = 8, 2
_STEPS_A_WORKER = 5  # in an epoch, to be worth starting it
_BYTES_IN_TRANSIT = 4 * 3  # of each pixel of a batch, for each worker: four batches of three channels


class Schedule(NamedTuple):
    """A recipe's own, for a data set."""

    batch: int
    pixels: float  # of the largest training input
    images: int  # or cells, in the data set
    epoch: int  # the images in an epoch
    steps: float  # of the first stage


class Choice(NamedTuple):
    batch: int
    epoch: int
    rate_factor: float
    workers: int
    precision: str


def _batch_for(own: Schedule, machine: Machine) -> int:
    if machine.gpu:
        pixels, growth = min(machine.gpu.memory // _GPU_BYTES_A_PIXEL, _MOST_PIXELS), _MOST_GROWTH_ON_GPU
    elif machine.cores >= _MANY_CORES:
        pixels, growth = machine.cores * _CORE_PIXELS, _MOST_GROWTH_ON_CPU
    else:
        return own.batch
    return max(min(int(pixels // own.pixels), growth * own.batch, own.images // _LEAST_BATCHES), own.batch)


def _workers_for(machine: Machine, batch_pixels: float, epoch_steps: int) -> int:
    workers = machine.logical_cores - 1 if machine.gpu else machine.cores // _MANY_CORES
    if machine.shared_memory is not None:
        workers = min(workers, int(machine.shared_memory // (_BYTES_IN_TRANSIT * batch_pixels)))
    return min(workers, _MOST_WORKERS, epoch_steps // _STEPS_A_WORKER)


def _precision_for(machine: Machine) -> str:
    """With "auto" it follows the machine that trains, but that leaves out the GPUs that are quick in float16 only."""
    return "mixed" if machine.gpu and (7, 0) <= machine.gpu.capability < (8, 0) else "auto"


def choose(own: Schedule, machine: Machine) -> Choice:
    """The rate grows with the square root of the factor by which the steps are cut."""
    batch = _batch_for(own, machine)
    growth = batch / own.batch
    cut = min(max(own.steps / _ENOUGH_STEPS, 1), growth)
    epoch = own.epoch if cut == growth else math.ceil(math.ceil(own.epoch / own.batch) / cut) * batch
    workers = _workers_for(machine, batch * own.pixels, epoch // batch)
    return Choice(batch, epoch, min(cut**0.5, _MOST_RATE_GROWTH), workers, _precision_for(machine))


def _merged(overrides: dict[str, Any], base: dict[str, Any]) -> dict[str, Any]:
    """Overrides on top of overrides, which unlike mmengine's merge keeps `_delete_`."""
    merged = dict(base)
    for key, value in overrides.items():
        is_nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(value, base[key]) if is_nested else value
    return merged


def _whole(settings: Settings) -> Config:
    """The config that `settings` stand for, but for its model."""
    own = copy.deepcopy(settings.others | dict(train_dataloader=settings.train_loader))
    return Config(Config._merge_a_into_b(own, read_config(SHIPPED_CONFIGS / settings.parent).to_dict()))


def _schedule_of(cfg: Config, data: TrainingData, scale: float, length: float) -> Schedule:
    loader = cfg.train_dataloader
    images = count_samples(data.labels, loader.dataset.get("cell"))
    epoch = loader.sampler.get("length", images)
    pixels = data.sizing.at_scale(scale).largest_area
    for _, step in walk(loader.dataset.pipeline):
        if step.get("type") == "CropMosaic":
            pixels = step["size"] ** 2
        elif step.get("type") == "ObjectCrop":
            pixels = min(pixels, math.prod(step["size"]))
    # At the recipe's own length, so that the time that a config takes stays in proportion to `length`.
    steps = math.ceil(epoch / loader.batch_size) * cfg.train_cfg.max_epochs / length
    return Schedule(loader.batch_size, pixels, images, epoch, steps)


def _rate_times(factor: float, part: dict[str, Any]) -> dict[str, Any]:
    """Overrides for the learning rate of a config or a stage, if it states one."""
    rate = part.get("optim_wrapper", {}).get("optimizer", {}).get("lr")
    return {} if rate is None else dict(optim_wrapper=dict(optimizer=dict(lr=float(f"{rate * factor:.3g}"))))


def fit_to_machine(settings: Settings, data: TrainingData, machine: Machine, *, length: float = 1.0) -> Settings:
    """`settings`, which were made for a schedule of this `length`, with the machine's choices written out."""
    cfg = _whole(settings)
    own = _schedule_of(cfg, data, settings.scale, length)
    choice = choose(own, machine)
    loader: dict[str, Any] = dict(batch_size=choice.batch, num_workers=choice.workers, pin_memory=bool(machine.gpu))
    if choice.epoch != own.epoch:
        loader["sampler"] = dict(_delete_=True, type="FixedLengthSampler", length=choice.epoch)
    others = dict(precision=choice.precision) | _rate_times(choice.rate_factor, cfg)
    for name, stage in cfg.get("stages", {}).items():
        if choice.rate_factor != 1 and (rate := _rate_times(choice.rate_factor, stage or {})):
            others = _merged(dict(stages={name: rate}), others)
    return settings._replace(
        train_loader=_merged(loader, settings.train_loader), others=_merged(others, settings.others)
    )


def scoring_loader(settings: Settings) -> dict[str, Any]:
    """What the validation and test loaders of fitted settings add to their parent's."""
    workers = min(settings.train_loader["num_workers"], _MOST_SCORING_WORKERS)
    return dict(num_workers=workers) if workers else {}


def describe_choices(settings: Settings, machine: Machine) -> str:
    """What `fit_to_machine` chose, and for what."""
    hardware = f"{machine.cores} core{'s' * (machine.cores > 1)}"
    if machine.gpu:
        hardware = f"one {machine.gpu.name} with {machine.gpu.memory / 2**30:.0f} GB, and {hardware}"
    loader, rate = settings.train_loader, settings.others["optim_wrapper"]["optimizer"]["lr"]
    return (
        f"{hardware}: batch {loader['batch_size']}, {loader['num_workers']} loader workers, "
        f"rate {rate:g}, precision {settings.others['precision']}"
    )
