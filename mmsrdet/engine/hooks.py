"""Hooks that every run has."""

from contextlib import suppress
from typing import Any

import numpy as np
import torch
from mmdet.registry import HOOKS
from mmengine.hooks import CheckpointHook, Hook
from mmengine.runner import EpochBasedTrainLoop, Runner

from ..errors import InputError
from .random_state import seed_all

_HISTORY = 10_000


@HOOKS.register_module()
class EpochSeedHook(Hook):
    """Seeds each epoch afresh, so that a resumed run draws the same numbers as an unbroken one."""

    def before_train_epoch(self, runner: Runner) -> None:
        seed_all(int(np.random.SeedSequence([runner.seed, runner.rank, runner.epoch]).generate_state(1)[0]))


@HOOKS.register_module()
class WholeEpochsHook(Hook):
    """Ends each epoch on an update, as a checkpoint holds no accumulated gradients."""

    def before_train_epoch(self, runner: Runner) -> None:
        if (
            isinstance(runner.train_loop, EpochBasedTrainLoop)
            and getattr(runner.optim_wrapper, "_accumulative_counts", 1) > 1
        ):
            runner.optim_wrapper.initialize_count_status(torch.nn.Identity(), 0, len(runner.train_dataloader))


@HOOKS.register_module()
class ShortHistoryHook(Hook):
    """mmengine keeps a million values of each logged figure, and copies them all at every step."""

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        for history in runner.message_hub.log_scalars.values():
            history.max_length = _HISTORY


@HOOKS.register_module()
class StageCheckpointHook(CheckpointHook):
    """Always keeps a checkpoint to resume from, in a folder of any name."""

    def __init__(self, **options: Any) -> None:
        if options.get("max_keep_ckpts") == 1:
            options["max_keep_ckpts"] = 2  # the oldest is deleted before the newest is written
        super().__init__(**options)

    def _save_checkpoint_with_step(self, runner: Runner, step: int, meta: dict) -> None:
        # It ends by noting the path, in the locale's encoding, in a file that we never read.
        with suppress(UnicodeEncodeError):
            super()._save_checkpoint_with_step(runner, step, meta)


@HOOKS.register_module()
class FiniteLossHook(Hook):
    """Stops the run at the first loss that is not finite, before anything is saved."""

    priority = "HIGHEST"

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if not outputs["loss"].isfinite():
            terms = [name for name, value in outputs.items() if name != "loss" and not value.isfinite()]
            raise InputError(
                f"{', '.join(terms) or 'loss'} is not finite at step {runner.iter + 1}. "
                "Earlier checkpoints are kept; try a lower learning rate."
            )
