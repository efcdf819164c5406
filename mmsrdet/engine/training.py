"""Training a config's stages, in order, into a run folder."""

import math
import shutil
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.dist import barrier, is_main_process
from mmengine.logging import print_log
from torch import Tensor, nn

from ..datasets.source import forget_labels
from ..errors import InputError
from ..evaluation.boxes import Metrics
from ..files import PathLike, replacing, write_json
from ..models.training_model import TrainingModel, deployed_config, deployed_state, start_from
from ..runs.checkpoints import classes_of, read_checkpoint, weights_of, write_checkpoint
from ..runs.claim import claim
from ..runs.config_files import write_config
from ..runs.folder import RUN_FORMAT, RunFolder, weights_file
from ..runs.weights import load_weights, with_prefix
from .config import stage_configs
from .data_checks import check_data, check_same_classes
from .models import build_model, check_same_conventions, detector_in
from .runner import StageRunner, latest_checkpoint, start_processes


def _hand_on(source: str, model: nn.Module) -> None:
    start_from(model, weights_of(read_checkpoint(source)), source)


def _fine_tune_from(source: str, model: nn.Module) -> None:
    """`load_from`: the whole backbone must fit; heads for other classes stay as they were initialised."""
    state = weights_of(read_checkpoint(source))
    detector = detector_in(model)
    load_weights(detector.backbone, with_prefix(state, "backbone."), source, spare=("",))
    own = detector.state_dict()
    fitting = {key: value for key, value in state.items() if key in own and own[key].shape == value.shape}
    if missing := detector.load_state_dict(fitting, strict=False).missing_keys:
        print_log(f"{source} has nothing that fits {len(missing)} weights, from {missing[0]} on", "current")


def clean_metrics(metrics: dict[str, Any]) -> Metrics:
    """Plain numbers, with None for an empty bin, which mmdet's metrics give as -1 or NaN."""
    numbers = {key: None if value is None else float(value) for key, value in metrics.items()}
    return {key: None if value is None or value == -1 or math.isnan(value) else value for key, value in numbers.items()}


def deployed_run_config(cfg: Config) -> Config:
    deployed = {
        key: value for key, value in cfg.to_dict().items() if key not in ("reuse", "score_only", "load_from", "resume")
    }
    deployed["model"] = deployed_config(deployed["model"])
    imports = (deployed.pop("custom_imports", None) or {}).get("imports", [])
    imports = dict.fromkeys(["mmsrdet", *([imports] if isinstance(imports, str) else imports)])
    return Config(dict(run_format=RUN_FORMAT, custom_imports=dict(imports=list(imports))) | deployed)


def _finish(stage: RunFolder, cfg: Config, state: dict[str, Tensor], dataset_meta: dict, metrics: Metrics) -> None:
    write_config(
        stage.config_file, deployed_run_config(cfg).to_dict(), heading="# The model in final.pth, and its data."
    )
    state = {key: value.contiguous() for key, value in state.items()}
    write_checkpoint(stage.weights, dict(meta=dict(dataset_meta=dataset_meta), state_dict=state))
    write_json(stage.metrics_file, metrics, indent=1)


def _train_stage(cfg: Config, stage: RunFolder, start: str | None, launcher: str) -> None:
    runner = StageRunner.for_stage(cfg, stage.path, launcher)
    if checkpoint := latest_checkpoint(stage.path):
        runner.resume_from(checkpoint)
    elif start:
        runner.load, runner.pretrained = partial(_hand_on, start), False
    elif cfg.get("load_from"):
        runner.load = partial(_fine_tune_from, weights_file(cfg.load_from))
    runner.prepare_weights() if cfg.get("score_only") else runner.train()
    metrics = runner.final_metrics()
    if is_main_process():
        state = deployed_state(cfg.model, runner.final_state())
        _finish(stage, cfg, state, runner.train_dataloader.dataset.metainfo, clean_metrics(metrics))
    runner.close_log()
    barrier()


def _check_stages(cfg: Config, stages: dict[str, Config]) -> None:
    """Build every stage's model and try the reused weights, so that a late stage cannot fail hours in."""
    reused = None
    for name, stage in stages.items():
        if stage.get("reuse"):
            reused = weights_file(stage.reuse)
            saved = read_checkpoint(reused)
            check_same_classes(reused, classes_of(saved), cfg.get("classes"))
            if name == list(stages)[-1]:
                raise InputError(f"stages.{name}.reuse: the last stage cannot be reused, as nothing would be trained")
            continue
        if stage.get("score_only") and name == next(iter(stages)):
            raise InputError(f"stages.{name}.score_only: there is no earlier stage whose weights it could score")
        model = build_model(stage)
        if isinstance(model, TrainingModel) and cfg.get("classes"):
            model.check_classes(cfg.classes)
        if reused:
            start_from(model, weights_of(saved), reused)
            if (source := RunFolder(Path(reused).parent)).config_file.is_file() and source.finished:
                check_same_conventions(source, model)
        reused = None


def checked(cfg: Config) -> tuple[Config, dict[str, Config]]:
    """A copy of `cfg` with its classes settled, and its stages. Raises if the data or any stage is at fault."""
    cfg = Config(cfg.to_dict(), filename=cfg.filename)
    cfg.setdefault("randomness", dict(seed=0))
    check_data(cfg, ("train", "val"))
    stages = stage_configs(cfg)
    _check_stages(cfg, stages)
    return cfg, stages


def train(cfg: Config, work_dir: PathLike, *, resume: bool = False, launcher: str = "none") -> RunFolder:
    """Train `cfg`, as read by `load_config`, and return the finished run."""
    start_processes(launcher, cfg.get("env_cfg", {}))
    run = RunFolder(Path(work_dir).expanduser())
    forget_labels()
    cfg, stages = checked(cfg)
    with claim(run, cfg, resume=resume) if is_main_process() else nullcontext():
        barrier()
        start = None
        for number, (name, stage_cfg) in enumerate(stages.items(), 1):
            stage = RunFolder(run.path / name)
            if stage_cfg.get("reuse"):
                start = weights_file(stage_cfg.reuse)
                continue
            if not stage.finished:
                if is_main_process():
                    print(f"Stage {number} of {len(stages)}: {name}", flush=True)
                _train_stage(stage_cfg, stage, start, launcher)
            start = str(stage.weights)
        if is_main_process():
            for file in (stage.config_file, stage.weights, stage.results, stage.truth, stage.metrics_file):
                if file.exists():
                    with replacing(run.path / file.name) as partial_file:
                        shutil.copyfile(file, partial_file)
        barrier()
    return run
