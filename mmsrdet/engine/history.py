"""Following a stage as it trains: its losses, its validations and its best weights."""

import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from mmdet.registry import HOOKS
from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.runner import EpochBasedTrainLoop

from ..evaluation.boxes import Metrics
from ..runs.checkpoints import read_checkpoint, write_checkpoint
from ..runs.deployed import deployed_checkpoint
from ..runs.folder import RunFolder
from ..runs.history import History, Losses, Validation, figures_line, main_figure, watched_figures
from .validation import InterimValidation, ValidationPlan, clean_metrics, plan_validations

if TYPE_CHECKING:
    from .runner import StageRunner

_LOSS_ENTRIES = 100  # in a stage
_WRITE_SECONDS = 30


def loss_steps(steps: int, validated: Sequence[int]) -> set[int]:
    """The steps that end an entry of the losses. No entry is much shorter than the others, as it would be a spike."""
    length, fixed = max(steps // _LOSS_ENTRIES, 1), {*validated, steps}
    return fixed | {step for step in range(length, steps, length) if all(abs(step - at) > length / 2 for at in fixed)}


@HOOKS.register_module()
class HistoryHook(Hook):
    """Runs the interim validations, prints a line for each validation, and keeps `history.json` and `best.pth`."""

    priority = "LOW"  # after the weights are averaged, and before a checkpoint is saved

    def __init__(self) -> None:
        self.history: History | None = None
        self.plan = ValidationPlan()
        self.terms: dict[str, list[float]] = defaultdict(list)
        self.written = time.monotonic()

    def before_train(self, runner: StageRunner) -> None:
        self.stage = RunFolder(Path(runner.work_dir))
        self.plan = plan_validations(runner, runner.share_of_run)
        self.loss_steps = loss_steps(runner.max_iters, self.plan.steps)
        if self.plan.steps:
            self.validate = InterimValidation(runner, self.plan.images)
        self.sampled = len(self.plan.images) if self.plan.images else None
        self.history = History(runner.max_iters, runner.max_epochs, can_repeat_whole=self.plan.can_repeat_whole)
        if runner.iter and (earlier := History.read(self.stage)):
            self.history.losses = [entry for entry in earlier.losses if entry.step <= runner.iter]
            self.history.validations = [entry for entry in earlier.validations if entry.step <= runner.iter]
        if runner.iter and self.stage.best_weights.is_file():
            recorded = read_checkpoint(self.stage.best_weights)["meta"].get("validation")
            if recorded and recorded["sampled"] == self.sampled:
                self.history.best = Validation(**recorded)

    def after_train_iter(
        self, runner: StageRunner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        assert self.history is not None
        for name, value in outputs.items():
            if "loss" in name:
                self.terms[name].append(value.item())
        step = runner.iter + 1
        if step in self.loss_steps:
            self.history.losses.append(Losses(step, {name: fmean(values) for name, values in self.terms.items()}))
            self.terms.clear()
            if time.monotonic() - self.written > _WRITE_SECONDS:
                self._write()
        if step in self.plan.steps:
            self._record(runner, step, self.validate(), self.sampled)

    def after_val_epoch(self, runner: StageRunner, metrics: Any = None) -> None:
        if self.history:
            self._record(runner, runner.iter, clean_metrics(metrics), None)

    def before_save_checkpoint(self, runner: StageRunner, checkpoint: dict) -> None:
        if "optimizer" in checkpoint:  # a run may resume from it
            self._write()

    def after_train(self, runner: StageRunner) -> None:
        if runner.val_loop is None:
            self._write()

    def _write(self) -> None:
        if self.history and is_main_process():
            self.history.write(self.stage)
        self.written = time.monotonic()

    def _record(self, runner: StageRunner, step: int, metrics: Metrics, sampled: int | None) -> None:
        assert self.history is not None
        validation = Validation(step, watched_figures(metrics), sampled)
        kept = [one for one in self.history.validations if (one.step, one.sampled) != (step, sampled)]
        self.history.validations = [*kept, validation]
        best = self.history.best
        is_comparable = bool(validation.figures) and sampled == self.sampled
        is_best = is_comparable and (best is None or main_figure(validation.figures) >= main_figure(best.figures))
        has_risen = is_best and main_figure(validation.figures) > (main_figure(best.figures) if best else 0)
        if is_best:
            self.history.best = validation
            self._save_best(runner, validation)
        self._write()
        runner.logger.info(self._line(runner, validation) + ("  best so far" if has_risen else ""))
        group = "val_sample" if sampled else "val"
        runner.visualizer.add_scalars({f"{group}/{name}": value for name, value in validation.figures.items()}, step)

    def _save_best(self, runner: StageRunner, validation: Validation) -> None:
        if is_main_process():
            meta = runner.data_meta() | dict(validation=vars(validation))
            checkpoint = dict(meta=meta, state_dict=runner.final_state())
            write_checkpoint(self.stage.best_weights, deployed_checkpoint(runner.cfg, checkpoint))

    def _line(self, runner: StageRunner, validation: Validation) -> str:
        assert self.history is not None
        images = len(runner.val_dataloader.dataset)
        loss = f"loss {self.history.loss_before(validation.step):.3f}  " if self.history.losses else ""
        scored = f"{validation.sampled} of {images}" if validation.sampled else f"all {images}"
        if isinstance(runner.train_loop, EpochBasedTrainLoop):
            position = f"Epoch {round(self.history.epoch_at(validation.step), 2):g}/{runner.max_epochs}"
        else:
            position = f"Step {validation.step}/{runner.max_iters}"
        return f"{position:<14} {loss}{figures_line(validation.figures)}  on {scored} images"
