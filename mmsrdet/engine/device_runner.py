"""mmengine's Runner, fitted to the machine that it finds itself on."""

import math
import multiprocessing
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.evaluator import Evaluator
from mmengine.optim import BaseOptimWrapper, OptimWrapper, OptimWrapperDict
from mmengine.runner import Runner
from torch import Tensor, nn

from ..datasets.dataset import DetectionDataset
from ..optimize.cores import usable_cores
from .weight_groups import merged_groups

_LEAST_SHARE = 0.75  # of the cores that torch's threads keep, however many loader workers there are


def fitted_loader(loader: dict[str, Any]) -> dict[str, Any]:
    """A loader's config, which may come from a larger machine, with no more than this one has."""
    fitted = dict(loader, num_workers=min(loader.get("num_workers", 0), usable_cores(logical=True)))
    if get_device() == "cpu":
        fitted.pop("pin_memory", None)
    return fitted


def threads_beside(workers: int) -> int:
    """How many threads torch should have on the CPU, so that none waits for a core."""
    cores, logical = usable_cores(), usable_cores(logical=True)
    return min(cores, max(logical - workers, math.ceil(_LEAST_SHARE * cores)))


def on_host(figures: dict[str, Any]) -> dict[str, Any]:
    """`figures`, with the numbers that are on a device brought over in one transfer."""
    names = [name for name, value in figures.items() if isinstance(value, Tensor) and value.numel() == 1]
    names = [name for name in names if not figures[name].is_cpu]
    if not names:
        return figures
    values = torch.stack([figures[name].detach().float().reshape(()) for name in names]).cpu()
    return figures | dict(zip(names, values, strict=True))


class DeviceRunner(Runner):
    """Steps the optimiser in a few groups, and waits for a GPU once in a step to read all that is logged."""

    _unmerged_groups: list[dict[str, Any]] | None = None
    _gradient_norm: Tensor | None = None

    def setup_env(self, env_cfg: dict) -> None:
        """mmengine sets the start method, to fork by default, and warns if any library has used Python's default."""
        multiprocessing.set_start_method(None, force=True)
        super().setup_env(env_cfg)

    def train(self) -> nn.Module:
        loader, threads = self.train_dataloader, torch.get_num_threads()
        # Workers start anew in each epoch, and each would decode every image again.
        forks = loader.num_workers and multiprocessing.get_start_method() == "fork"
        if forks and isinstance(loader.dataset, DetectionDataset):
            loader.dataset.fill_cache()
        if "OMP_NUM_THREADS" in os.environ or threads <= threads_beside(loader.num_workers):
            return super().train()
        torch.set_num_threads(threads_beside(loader.num_workers))
        try:
            return super().train()
        finally:
            torch.set_num_threads(threads)

    def resume(self, filename: str, *args: Any, map_location: str = "cpu", **kwargs: Any) -> None:
        """By way of the CPU. On a GPU, Adam's count of steps would be read back for each weight in every step."""
        super().resume(filename, *args, map_location=map_location, **kwargs)

    def load_checkpoint(self, *args: Any, **kwargs: Any) -> dict:
        """A run that an older release started goes on with the optimiser's groups as they were then."""
        checkpoint = super().load_checkpoint(*args, **kwargs)
        saved = checkpoint.get("optimizer", {}).get("param_groups", ())
        if self._resume and self._unmerged_groups and len(saved) == len(self._unmerged_groups):
            self.optim_wrapper.optimizer.param_groups = self._unmerged_groups
        return checkpoint

    def build_evaluator(self, evaluator: Any) -> Evaluator:
        """Ranks send their results to each other. mmengine's default needs a current folder that all nodes share."""
        built = super().build_evaluator(evaluator)
        for metric in built.metrics:
            if getattr(metric, "collect_device", None) == "cpu" and metric.collect_dir is None:
                metric.collect_device = "gpu"  # which means the process group, on any device
        return built

    def build_optim_wrapper(self, optim_wrapper: Any) -> BaseOptimWrapper:
        built = super().build_optim_wrapper(optim_wrapper)
        if built is optim_wrapper or isinstance(built, OptimWrapperDict):
            return built
        optimiser = built.optimizer
        if type(optimiser).__module__.startswith("torch.optim."):  # which treat each weight alone
            self._unmerged_groups = optimiser.param_groups
            optimiser.param_groups = merged_groups(optimiser.param_groups)
        if isinstance(built, OptimWrapper) and built.clip_grad_kwargs:
            built.clip_func = partial(self._clip, built.clip_func)
        return built

    def _clip(self, clip: Callable[..., Tensor | None], *args: Any, **kwargs: Any) -> None:
        """Keeps the norm for the end of the step. Given it, mmengine would wait to read it before the update."""
        self._gradient_norm = clip(*args, **kwargs)

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        if fn_name == "after_train_iter" and kwargs.get("outputs"):
            figures = on_host({**kwargs["outputs"], "grad_norm": self._gradient_norm})
            self._gradient_norm = None
            if (norm := figures.pop("grad_norm")) is not None:
                self.message_hub.update_scalar("train/grad_norm", norm)
            kwargs["outputs"] = figures
        super().call_hook(fn_name, **kwargs)
