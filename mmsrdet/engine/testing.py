"""Scoring a checkpoint on a config's test split."""

from pathlib import Path

from mmengine import Config
from mmengine.dist import is_main_process

from ..datasets.source import forget_labels
from ..errors import InputError
from ..evaluation.boxes import Metrics
from ..files import PathLike, write_json
from ..models.training_model import deployed_state
from ..runs.checkpoints import classes_of, read_checkpoint, weights_of
from ..runs.folder import RunFolder, weights_file
from ..runs.weights import load_weights
from .config import stage_configs
from .data_checks import check_data, check_same_classes
from .runner import StageRunner, start_processes
from .training import clean_metrics, deployed_run_config


def score_checkpoint(cfg: Config, checkpoint: PathLike, work_dir: PathLike, *, launcher: str = "none") -> Metrics:
    """Test the deployed form of `cfg`'s model. A run's own files in `work_dir` are left as they are."""
    if not cfg.get("test_dataloader"):
        raise InputError(f"{cfg.filename}: the config has no test_dataloader")
    start_processes(launcher, cfg.get("env_cfg", {}))
    source = weights_file(checkpoint)
    saved = read_checkpoint(source)
    cfg = Config(cfg.to_dict(), filename=cfg.filename)
    forget_labels()
    check_data(cfg, ("test",), classes_of(saved))
    check_same_classes(source, classes_of(saved), cfg.get("classes"))
    *_, last = stage_configs(cfg).values()
    out = RunFolder(Path(work_dir).expanduser())
    if out.recipe.exists() or out.weights.exists():
        out = RunFolder(out.path / "test-results")
    runner = StageRunner.for_stage(deployed_run_config(last), out.path, launcher)
    load_weights(runner.bare_model, deployed_state(last.model, weights_of(saved)), source)
    metrics = clean_metrics(runner.test())
    if is_main_process():
        write_json(out.metrics_file, metrics, indent=1)
    runner.close_log()
    return metrics
