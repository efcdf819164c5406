"""Training a config's stages, in order, into a run folder."""

import math
import shutil
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.dist import barrier, is_main_process

from ..datasets.source import forget_labels
from ..evaluation.boxes import Metrics
from ..files import PathLike, replacing, write_json
from ..models.training_model import deployed_config, deployed_state
from ..optimize.process import tune_process
from ..runs.checkpoints import safe_loading, write_checkpoint
from ..runs.claim import claim, is_started
from ..runs.config_files import write_config
from ..runs.folder import CONFIG_HEADING, RUN_FORMAT, RunFolder
from ..runs.weights import StoredWeights
from .data_checks import data_digest
from .device import on_default_device
from .plan import Plan, checked
from .runner import StageRunner, start_processes

_TRAINING_ONLY = ("reuse", "score_only", "load_from", "resume", "data_digest", "run_format")


def clean_metrics(metrics: dict[str, Any]) -> Metrics:
    """Plain numbers, with None for an empty bin, which mmdet's metrics give as -1 or NaN."""
    numbers = {key: None if value is None else float(value) for key, value in metrics.items()}
    return {key: None if value is None or value == -1 or math.isnan(value) else value for key, value in numbers.items()}


def deployed_run_config(cfg: Config) -> Config:
    """What a finished stage's config.py holds: the model to deploy, and nothing that names other weights."""
    deployed = {key: value for key, value in cfg.to_dict().items() if key not in _TRAINING_ONLY}
    deployed["model"] = deployed_config(deployed["model"])
    imports = (deployed.pop("custom_imports", None) or {}).get("imports", [])
    if isinstance(imports, str):
        imports = [imports]
    imports = list(dict.fromkeys(["mmsrdet", *imports]))
    return Config(dict(run_format=RUN_FORMAT, custom_imports=dict(imports=imports)) | deployed)


def _train_stage(plan: Plan, name: str, stage: RunFolder, previous: RunFolder | None, launcher: str) -> None:
    cfg = plan.stages[name]
    runner = StageRunner.for_stage(cfg, stage.path, launcher)
    if checkpoint := stage.latest_checkpoint():
        runner.resume_from(checkpoint)
    elif name in plan.reused:
        runner.previous_stage = plan.reused[name]
    elif previous:
        runner.previous_stage = StoredWeights.read(previous.weights)
    else:
        runner.fine_tuned = plan.load_from
    if cfg.get("score_only"):
        runner.prepare_weights()
    else:
        runner.train()
    metrics = clean_metrics(runner.final_metrics())
    if is_main_process():
        state = {key: value.contiguous() for key, value in deployed_state(cfg.model, runner.final_state()).items()}
        write_config(stage.config_file, deployed_run_config(cfg).to_dict(), heading=CONFIG_HEADING)
        write_checkpoint(stage.weights, dict(meta=runner.data_meta(), state_dict=state))
        write_json(stage.metrics_file, metrics, indent=1)
    runner.close_log()
    barrier()


def _train_stages(plan: Plan, run: RunFolder, launcher: str) -> RunFolder:
    """Train each stage that is neither reused nor finished, and return the last one's folder."""
    previous = None
    for number, (name, cfg) in enumerate(plan.stages.items(), 1):
        if cfg.get("reuse"):
            continue
        stage = RunFolder(run.path / name)
        if not stage.finished:
            if is_main_process():
                print(f"Stage {number} of {len(plan.stages)}: {name}", flush=True)
            _train_stage(plan, name, stage, previous, launcher)
        previous = stage
    return stage


def _copy_results(stage: RunFolder, run: RunFolder) -> None:
    for file in (stage.config_file, stage.weights, stage.results, stage.truth, stage.metrics_file):
        if file.exists():
            with replacing(run.path / file.name) as partial:
                shutil.copyfile(file, partial)


@safe_loading()
@on_default_device()
def train(cfg: Config, work_dir: PathLike, *, resume: bool = False, launcher: str = "none") -> RunFolder:
    """Train `cfg`, as read by `load_config`, and return the finished run."""
    start_processes(launcher, cfg.get("env_cfg", {}))
    run = RunFolder(Path(work_dir).expanduser())
    if cfg.get("accelerate"):
        tune_process()
    forget_labels()
    plan = checked(cfg, run if resume and is_started(run) else None)
    claimed = claim(run, plan.cfg, stages=list(plan.stages), data_digest=data_digest(plan.cfg), resume=resume)
    with claimed if is_main_process() else nullcontext():
        barrier()
        last = _train_stages(plan, run, launcher)
        if is_main_process() and not run.finished:
            _copy_results(last, run)
        barrier()
    return run
