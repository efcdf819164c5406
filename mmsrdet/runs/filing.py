"""Writing a model and its scores into a run folder, and copying them to another."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config

from ..evaluation.boxes import Metrics
from ..evaluation.thresholds import thresholds_from_files
from ..files import replacing, write_json
from .checkpoints import write_checkpoint
from .config_files import write_config
from .folder import CONFIG_HEADING, RunFolder


def write_model(folder: RunFolder, cfg: Config, checkpoint: Mapping[str, Any]) -> None:
    write_config(folder.config_file, cfg.to_dict(), heading=CONFIG_HEADING)
    write_checkpoint(folder.weights, checkpoint)


def write_scores(folder: RunFolder, metrics: Metrics) -> None:
    """After a validation into `folder`. This marks it as finished."""
    if folder.truth.is_file() and folder.results.is_file():
        write_json(folder.thresholds_file, thresholds_from_files(folder.truth, folder.results), indent=1)
    write_json(folder.metrics_file, metrics, indent=1)


def copy_file(source: Path, target: Path) -> None:
    with replacing(target) as partial:
        shutil.copyfile(source, partial)


def copy_model(source: RunFolder, target: RunFolder) -> None:
    copy_file(source.config_file, target.config_file)
    copy_file(source.weights, target.weights)


def copy_scores(source: RunFolder, target: RunFolder) -> None:
    for file in (source.results, source.truth, source.thresholds_file, source.metrics_file):
        if file.exists():
            copy_file(file, target.path / file.name)
