"""Validating a checkpoint's folder, so that it has the scores of a finished run."""

import shutil
import sys

from ..errors import InputError
from ..evaluation.boxes import Metrics
from ..files import PathLike
from ..outputs import check_writable
from ..runs.config_files import of_type
from ..runs.folder import RunFolder


def validate(folder: RunFolder, launcher: str = "none") -> Metrics:
    """Score the folder's model on its whole validation set. The detections are written into it."""
    from ..runs.checkpoints import read_checkpoint, safe_loading, weights_of  # these load torch
    from ..state_dicts import load_weights
    from .device import on_default_device
    from .runner import StageRunner
    from .validation import clean_metrics

    cfg = folder.config()
    cfg.update(precision="float32", log_level="WARNING", visualizer=None)
    cfg.default_hooks, cfg.custom_hooks = dict(checkpoint=None), []
    with safe_loading(), on_default_device():
        runner = StageRunner.for_stage(cfg, folder.path, launcher)
        try:
            load_weights(runner.bare_model, weights_of(read_checkpoint(folder.weights)), folder.weights)
            return clean_metrics(runner.val())
        finally:
            runner.close_log()
            shutil.rmtree(runner.log_dir, ignore_errors=True)  # it is empty


def open_scored(source: PathLike) -> RunFolder:
    """`RunFolder.open`, for a caller that needs scores. A checkpoint is validated once, and keeps its scores."""
    folder = RunFolder.open(source)
    if folder.finished:
        return folder
    from ..runs.filing import write_scores  # loads torch

    loader = folder.config().get("val_dataloader")
    if not loader:
        raise InputError(f"{source}: cannot be scored, as its config has no val_dataloader")
    if of_type(loader, "DetectionDataset"):
        folder.labels("val")  # says what to do if the data has moved
    check_writable(folder.metrics_file)
    print(f"Validating {source}", file=sys.stderr)
    write_scores(folder, validate(folder))
    return folder
