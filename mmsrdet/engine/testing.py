"""Scoring a checkpoint on a config's test split."""

from pathlib import Path

from mmengine import Config
from mmengine.dist import barrier, is_main_process

from ..datasets.source import forget_labels
from ..errors import InputError
from ..evaluation.boxes import Metrics
from ..files import PathLike, write_json
from ..models.training_model import deployed_state
from ..optimize.cores import sharing_cores
from ..optimize.process import tune_process
from ..outputs import check_output, has_runner_log, json_with
from ..runs.cap_area import settle_cap_area, usual_area
from ..runs.checkpoints import safe_loading
from ..runs.deployed import deployed_run_config
from ..runs.folder import RunFolder
from ..runs.weights import StoredWeights
from ..state_dicts import load_weights
from .classes import check_same_classes
from .config import stage_configs
from .data_checks import check_data, labels_in
from .device import on_default_device
from .runner import StageRunner, start_processes
from .validation import clean_metrics


def _holds_earlier_test(out: RunFolder) -> bool:
    """Our results always come with our `truth.json`. An earlier test's figures stay in its log."""
    if not has_runner_log(out.path):
        return False
    if out.truth.exists():
        return json_with("classes", "images")(out.truth)
    return not out.results.exists()


def _output_folder(work_dir: PathLike) -> RunFolder:
    """`work_dir` or, in a run or a stage, its test-results subfolder. Only an earlier test's files are replaced."""
    out = RunFolder(Path(work_dir).expanduser())
    if out.recipe.exists() or out.weights.exists() or out.is_stage():
        out = RunFolder(out.path / "test-results")
    if not _holds_earlier_test(out):
        for file in (out.metrics_file, out.results, out.truth):
            check_output(file, advice="choose another --work-dir")
    return out


@safe_loading()
@on_default_device()
@sharing_cores()
def score_checkpoint(cfg: Config, checkpoint: PathLike, work_dir: PathLike, *, launcher: str = "none") -> Metrics:
    """Test the deployed form of `cfg`'s model, and write the figures and the detections into `work_dir`."""
    if not cfg.get("test_dataloader"):
        raise InputError(f"{cfg.filename}: the config has no test_dataloader")
    start_processes(launcher, cfg.get("env_cfg", {}))
    out = _output_folder(work_dir)
    barrier()
    stored = StoredWeights.read(checkpoint)
    cfg = Config(cfg.to_dict(), filename=cfg.filename)
    if cfg.get("accelerate"):
        tune_process()
    forget_labels()
    check_data(cfg, ("test",), stored.classes, stored.decoding)
    check_same_classes(stored.source, stored.classes, cfg.get("classes"))
    *_, last = stage_configs(cfg).values()
    last.precision = "float32"  # as validation always is
    if tested := labels_in(last, ["test"]):
        settle_cap_area(last, lambda: stored.cap_area or usual_area(tested[0]))
    runner = StageRunner.for_stage(deployed_run_config(last), out.path, launcher)
    load_weights(runner.bare_model, deployed_state(last.model, stored.state), stored.source)
    try:
        metrics = clean_metrics(runner.test())
    finally:
        runner.close_log()
    if is_main_process():
        write_json(out.metrics_file, metrics, indent=1)
    return metrics
