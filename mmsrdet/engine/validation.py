"""Validating in the course of training, at a small share of its cost and with no effect on its result.

Costs are counted in the network's input pixels and not in seconds, so that every rank, and a resumed run, plans alike.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from mmdet.registry import LOOPS
from mmengine.dataset import BaseDataset
from mmengine.hooks import EMAHook
from mmengine.runner import EpochBasedTrainLoop, Runner
from torch.utils._pytree import tree_leaves
from torch.utils.data import DataLoader

from ..datasets.dataset import DetectionDataset
from ..evaluation.boxes import Metrics
from ..evaluation.metric import DetectionMetric
from ..runs.config_files import of_type
from .console import ProgressHook
from .random_state import random_state_kept, seed_all

VALIDATIONS = 10
# For each pixel that is trained on. One costs about a third as much in validation as in training.
VALIDATED_PIXELS = 0.15
_FREE_PIXELS = 10**7  # a few seconds' work, which even the shortest run is allowed
_LEAST_PIXELS = 10**6  # in one validation
_LEAST_STEPS = 4  # between two
_PROBED = 8  # training images


class ValidationPlan(NamedTuple):
    steps: Sequence[int] = ()  # after which the images are scored
    images: list[int] | None = None  # their places in the validation set, if they are not all of it
    can_repeat_whole: bool = True  # whether one more validation of the whole set is a small share too


def clean_metrics(metrics: dict[str, Any]) -> Metrics:
    """Plain numbers, with None for an empty bin, which mmdet's metrics give as -1 or NaN."""
    numbers = {key: None if value is None else float(value) for key, value in metrics.items()}
    return {key: None if value is None or value == -1 or math.isnan(value) else value for key, value in numbers.items()}


def spread_steps(count: int, steps: int, epoch_steps: int) -> list[int]:
    """At most `count` steps, evenly spread up to the last, and at the ends of epochs if there are enough."""
    unit = epoch_steps if steps >= 0.8 * count * epoch_steps else 1
    return sorted({unit * math.ceil(number * steps / (count * unit)) for number in range(1, count + 1)})


def choose_images(costs: np.ndarray, has_objects: np.ndarray, room: float) -> list[int]:
    """A fixed random draw of images that cost `room` at most. The first one drawn has objects, whatever it costs."""
    order = np.random.default_rng(0).permutation(len(costs))
    first = min(order, key=lambda place: (not has_objects[place], costs[place] > room))
    chosen, room = [int(first)], room - costs[first]
    for place in order:
        if place != first and costs[place] <= room:
            chosen.append(int(place))
            room -= costs[place]
    return sorted(chosen)


def _pixels(item: dict[str, Any]) -> int:
    """Of an item's image, or of all its images if it has several views."""
    return sum(math.prod(image.shape[-2:]) for image in tree_leaves(item["inputs"]) if image is not None)


def _training_pixels(runner: Runner) -> float:
    loader = runner.train_dataloader
    places = np.linspace(0, len(loader.dataset) - 1, _PROBED).astype(int).tolist()
    with random_state_kept():
        seed_all(0)
        each = np.mean([_pixels(loader.dataset[place]) for place in places])
    return float(each * runner.max_iters * runner.world_size * runner.cfg.train_dataloader.get("batch_size", 1))


def _validation_costs(dataset: BaseDataset, infos: Sequence[dict]) -> np.ndarray:
    areas = np.array([info.get("width", 1) * info.get("height", 1) for info in infos], float)
    if isinstance(dataset, DetectionDataset) and not dataset.with_pixels:  # tiles, of images too large to try
        scales = (getattr(step, "scale_factor", None) for step in dataset.pipeline.transforms)
        return areas * np.max(next(filter(None, scales), 1)) ** 2
    with random_state_kept():
        return areas * _pixels(dataset[0]) / areas[0]


def plan_validations(runner: Runner, share_of_run: float) -> ValidationPlan:
    """Nothing is planned for a loop whose own `val_interval` validates before the end."""
    loop, wanted = runner.train_loop, runner.cfg.get("validations", VALIDATIONS) * share_of_run
    by_epoch = isinstance(loop, EpochBasedTrainLoop)
    length = loop.max_epochs if by_epoch else loop.max_iters
    if runner.val_loop is None or min(getattr(loop, "dynamic_intervals", [0])) < length or round(wanted) < 2:
        return ValidationPlan()
    dataset = runner.val_dataloader.dataset
    infos = [dataset.get_data_info(place) for place in range(len(dataset))]
    costs = _validation_costs(dataset, infos)
    budget = max(VALIDATED_PIXELS * _training_pixels(runner), _FREE_PIXELS * share_of_run)
    # mmdet's metrics would count the images that they are not shown as missed.
    divisible = all(isinstance(metric, DetectionMetric) for metric in runner.val_evaluator.metrics)
    divisible &= isinstance(dataset, DetectionDataset) and runner.cfg.val_dataloader.dataset.get("indices") is None
    least = min(costs.sum(), max(np.median(costs), _LEAST_PIXELS)) if divisible else costs.sum()
    count = min(round(wanted), int(budget // least), loop.max_iters // _LEAST_STEPS)
    if count < 2:
        return ValidationPlan()
    steps = spread_steps(count, loop.max_iters, len(loop.dataloader) if by_epoch else 1)
    room = max(budget / wanted, budget / count if count < round(wanted) else 0)
    if costs.sum() <= room or not divisible:
        return ValidationPlan(steps[:-1])  # the loop validates its last step itself
    has_objects = np.array([any(not one["ignore_flag"] for one in info["instances"]) for info in infos])
    return ValidationPlan(steps, choose_images(costs, has_objects, room), bool(costs.sum() <= budget))


class _Aside:
    """The runner as a loop sees it, but for its hooks. Those that act on a validation could change the training."""

    val_dataloader: DataLoader

    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def __getattr__(self, name: str) -> Any:
        return getattr(self._runner, name)

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        for hook in self._runner.hooks:
            if isinstance(hook, EMAHook | ProgressHook):
                getattr(hook, fn_name)(self, **kwargs)


class InterimValidation:
    """Scores the weights in training on some of the validation images, or on all, and writes no file."""

    def __init__(self, runner: Runner, images: list[int] | None) -> None:
        settings = runner.cfg.to_dict()
        loader, evaluator = settings["val_dataloader"], settings["val_evaluator"]
        for metric in of_type(evaluator, "DetectionMetric"):
            metric["out_dir"] = None
        if images is not None:
            loader["dataset"]["indices"] = images
        self.runner = _Aside(runner)
        parts = dict(runner=self.runner, dataloader=loader, evaluator=evaluator)
        with random_state_kept():
            self.loop = LOOPS.build({"type": "ValLoop", **settings["val_cfg"]}, default_args=parts)
        self.runner.val_dataloader = self.loop.dataloader

    def __call__(self) -> Metrics:
        with random_state_kept():
            metrics = self.loop.run()
        self.runner.model.train()
        return clean_metrics(metrics)
