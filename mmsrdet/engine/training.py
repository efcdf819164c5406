"""Training a config's stages, in order, into a run folder."""

from contextlib import nullcontext
from pathlib import Path

from mmengine import Config
from mmengine.dist import barrier, is_main_process

from ..datasets.source import forget_labels
from ..files import PathLike
from ..optimize.cores import sharing_cores
from ..optimize.process import tune_process
from ..runs.checkpoints import safe_loading
from ..runs.claim import claim, is_started
from ..runs.deployed import deployed_checkpoint, deployed_run_config
from ..runs.filing import copy_model, copy_scores, write_model, write_scores
from ..runs.folder import RunFolder
from ..runs.weights import StoredWeights
from .best import settle_best
from .data_checks import data_digest
from .device import on_default_device
from .plan import Plan, checked
from .runner import StageRunner, start_processes
from .unlabelled import with_unlabelled
from .validation import clean_metrics


def _train_stage(plan: Plan, name: str, stage: RunFolder, previous: RunFolder | None, launcher: str) -> None:
    cfg = plan.stages[name]
    runner = StageRunner.for_stage(with_unlabelled(cfg, stage.path), stage.path, launcher)
    runner.share_of_run = plan.share_of(name)
    if checkpoint := stage.latest_checkpoint():
        runner.resume_from(checkpoint)
    elif name in plan.reused:
        runner.previous_stage = plan.reused[name]
    elif previous:
        runner.previous_stage = StoredWeights.read(previous.weights)
    else:
        runner.fine_tuned = plan.load_from
    runner.continued = None if checkpoint else plan.continued
    try:
        if cfg.get("score_only"):
            runner.prepare_weights()
        else:
            runner.train()
        metrics = clean_metrics(runner.final_metrics())
    finally:
        runner.close_log()
    if is_main_process():
        last = dict(meta=runner.data_meta(), state_dict=runner.final_state())
        write_model(stage, deployed_run_config(cfg), deployed_checkpoint(cfg, last))
        write_scores(stage, metrics)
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


def _finish(run: RunFolder, last: RunFolder, launcher: str) -> None:
    settle_best(last, run, launcher)
    if is_main_process():
        copy_model(last, run)
        copy_scores(last, run)


@safe_loading()
@on_default_device()
@sharing_cores()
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
        if not run.finished:
            _finish(run, last, launcher)
        barrier()
    return run
