"""Giving a checkpoint a run folder of its own, which stays as it is while training replaces or deletes the file."""

import hashlib
import os
import sys
from pathlib import Path

from mmengine import Config

from ..errors import InputError
from ..files import filling
from .cap_area import area_of_run, settle_cap_area
from .folder import RunFolder, read_migrated
from .stages import BEST, stage_config


def latest_of(run: RunFolder) -> Path:
    """The newest weights of an unfinished run or stage."""
    for stage in reversed(run.stages() or [run]):
        if checkpoint := stage.weights if stage.weights.is_file() else stage.latest_checkpoint():
            print(f"{run.path} has not finished, so {checkpoint} stands for it", file=sys.stderr)
            return checkpoint
    if run.recipe.is_file() or run.is_stage():
        raise InputError(f"{run.path}: has saved no checkpoint yet")
    missing = [file.name for file in (run.config_file, run.weights) if not file.is_file()]
    raise InputError(f"{run.path}: not a run folder; it lacks {', '.join(missing)}")


def best_of(run: RunFolder) -> Path:
    """`best.pth`, which until a run has finished is that of its latest stage."""
    for folder in [run, *reversed(run.stages())]:
        if folder.best_weights.is_file():
            return folder.best_weights
    reason = "was trained without keeping one" if run.finished else "has not validated yet"
    raise InputError(f"{run.best_weights}: there is no best checkpoint, as {run.path} {reason}")


def _trained_config(checkpoint: Path) -> Config:
    folder = RunFolder(checkpoint.parent)
    if folder.is_stage():
        path = folder.path.resolve()
        return stage_config(read_migrated(RunFolder(path.parent).recipe), path.name)
    if not folder.config_file.is_file():
        raise InputError(f"{checkpoint}: is not in a run folder; put its run's config.py beside it")
    return folder.config()


def _write(checkpoint: Path, content: bytes, cfg: Config, snapshot: RunFolder) -> None:
    from .checkpoints import checkpoint_in  # these load torch
    from .deployed import deployed_checkpoint, deployed_run_config
    from .filing import write_model

    source = RunFolder(checkpoint.parent)
    saved = deployed_checkpoint(cfg, checkpoint_in(content, checkpoint))
    if source.truth.is_file():
        saved["meta"]["category_ids"] = source.classes()
    # A finished stage's own config has followed its data, and has the format that it was trained under.
    deployed = source.config() if source.config_file.is_file() else cfg
    if cap_area := saved["meta"].get("cap_area") or (source.finished and area_of_run(source)):
        settle_cap_area(deployed, lambda: cap_area)
    with filling(snapshot.path) as partial:
        write_model(RunFolder(partial), deployed_run_config(deployed), saved)


def folder_of(checkpoint: Path) -> RunFolder:
    """The run folder whose weights are this file's. It is made on first use, beside the file."""
    parent = RunFolder(checkpoint.parent)
    if checkpoint == parent.weights and parent.has_model:
        return parent
    scored = RunFolder(parent.path / BEST)
    if checkpoint == parent.best_weights and parent.finished and scored.finished:
        return scored
    if checkpoint.suffix != ".pth":
        raise InputError(f"{checkpoint}: is neither a run folder nor a .pth checkpoint")
    cfg, content = _trained_config(checkpoint), checkpoint.read_bytes()
    snapshot = RunFolder(parent.path / f"{checkpoint.stem}_{hashlib.sha256(content).hexdigest()[:6]}")
    if not snapshot.has_model:
        if not os.access(parent.path, os.W_OK):
            raise InputError(f"{checkpoint}: its model is unpacked beside it, where you may not write; copy the run")
        _write(checkpoint, content, cfg, snapshot)
    return snapshot
