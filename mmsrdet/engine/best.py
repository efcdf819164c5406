"""Settling a run's best checkpoint, once its last stage has been trained."""

from mmengine.dist import barrier, is_main_process

from ..runs.filing import copy_file, copy_model, copy_scores, write_scores
from ..runs.folder import RunFolder
from ..runs.history import History, figures_line, main_figure, watched_figures
from ..runs.stages import BEST
from .scoring import validate

_CLEAR_LEAD = 0.02  # on the sample, which is worth a whole validation whatever that costs


def _has_rival(history: History) -> bool:
    """Whether weights from before the end should be compared with the last ones on the whole validation set."""
    if history.best is None or history.best.step == history.steps:
        return False
    *_, last = [history.best, *(one for one in history.validations if one.sampled == history.best.sampled)]
    return history.can_repeat_whole or main_figure(history.best.figures) - main_figure(last.figures) > _CLEAR_LEAD


def _score_rival(stage: RunFolder, best: RunFolder, launcher: str) -> None:
    if is_main_process():
        copy_file(stage.config_file, best.config_file)
        copy_file(stage.best_weights, best.weights)
    barrier()
    metrics = validate(best, launcher)
    if is_main_process():
        write_scores(best, metrics)


def _beats(first: RunFolder, second: RunFolder) -> bool:
    return main_figure(watched_figures(first.metrics())) > main_figure(watched_figures(second.metrics()))


def settle_best(stage: RunFolder, run: RunFolder, launcher: str) -> None:
    """Give the run `best.pth` and its scored folder, from its finished last stage. All ranks call this.

    They are the last weights, unless earlier ones beat those on the whole validation set.
    """
    if not watched_figures(stage.metrics()):
        return
    history, best = History.read(stage), RunFolder(run.path / BEST)
    has_rival = history is not None and _has_rival(history)
    if has_rival:
        _score_rival(stage, best, launcher)
    if not is_main_process():
        return
    which = "the last weights"
    if history and history.best and has_rival and _beats(best, stage):
        which = f"the weights of step {history.best.step} of {history.steps}"
    else:
        copy_model(stage, best)
        copy_scores(stage, best)
    copy_file(best.weights, run.best_weights)
    print(f"{run.best_weights} has {which}: {figures_line(watched_figures(best.metrics()))}", flush=True)
