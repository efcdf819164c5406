"""What the terminal shows of a stage: progress bars and short lines. Its log file has all that mmengine says."""

import logging
import re
import sys
from typing import Any

from mmdet.registry import HOOKS
from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..progress import Bar, progress_bar

_LOG_FILE_ONLY = re.compile(r"(Epoch|Iter)\((train|val|test)\)|Loads checkpoint by|Load checkpoint from")
_LOSS_MEMORY = 0.98  # a step


class _Console(logging.Handler):
    """Prints a message alone, above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno >= logging.WARNING:
            Bar.write(f"{record.levelname.lower()}: {message}", file=sys.stderr)
        elif not _LOG_FILE_ONLY.match(message):
            Bar.write(message, file=sys.stdout)
            sys.stdout.flush()


def shorten_console(logger: logging.Logger) -> None:
    for place, handler in enumerate(logger.handlers):
        if type(handler) is logging.StreamHandler:
            logger.handlers[place] = _Console(handler.level)
            logger.handlers[place].filters = handler.filters


@HOOKS.register_module()
class ProgressHook(Hook):
    """A bar for the stage, with its recent loss, and one for each validation or test."""

    def __init__(self) -> None:
        self.training: Bar | None = None
        self.scoring: Bar | None = None
        self.loss: float | None = None

    def before_train(self, runner: Runner) -> None:
        if is_main_process():
            self.training = progress_bar("Training", runner.max_iters, initial=runner.iter, unit="step")

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if self.training is None:
            return
        loss = outputs["loss"].item()
        self.loss = loss if self.loss is None else _LOSS_MEMORY * self.loss + (1 - _LOSS_MEMORY) * loss
        self.training.set_postfix_str(f"epoch {runner.epoch + 1}/{runner.max_epochs}, loss {self.loss:.3f}", False)
        self.training.update()
        if runner.iter + 1 == runner.max_iters:
            self.training.close()

    def start_scoring(self, description: str, batches: int) -> None:
        if is_main_process():
            self.scoring = progress_bar(description, batches, unit="batch")

    def before_val(self, runner: Runner) -> None:
        self.start_scoring("Validating", len(runner.val_dataloader))

    def before_test(self, runner: Runner) -> None:
        self.start_scoring("Testing", len(runner.test_dataloader))

    def _after_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        if self.scoring is not None:
            self.scoring.update()

    def _after_epoch(self, runner: Runner, mode: str = "train") -> None:
        if self.scoring is not None:
            self.scoring.close()

    def close(self) -> None:
        for bar in (self.scoring, self.training):
            if bar is not None:
                bar.close()
