"""Settling a run's best checkpoint, once its last stage has been trained."""

from mmengine.dist import barrier, is_main_process

from ..runs.filing import copy_file, copy_model, copy_scores, write_scores
from ..runs.folder import RunFolder
from ..runs.history import History, figures_line, main_figure, watched_figures
from ..runs.stages import BEST
from .scoring import validate


def _score_earlier_best(stage: RunFolder, best: RunFolder, launcher: str) -> None:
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
    """Give the run its `best.pth`, from its finished last stage. All ranks call this.

    Weights from before the end are scored on the whole validation set, into `best/`, and give way to the last weights
    unless they beat them. If that would be no small share of the run, they are taken unscored.
    """
    if not watched_figures(stage.metrics()):
        return
    history, best = History.read(stage), RunFolder(run.path / BEST)
    earlier = history and history.best and history.best.step < history.steps
    if history and earlier and not history.can_repeat_whole:
        if is_main_process():
            copy_file(stage.best_weights, run.best_weights)
        return
    if earlier:
        _score_earlier_best(stage, best, launcher)
    if not is_main_process():
        return
    if earlier and _beats(best, stage):
        print(f"An earlier checkpoint is the best: {figures_line(watched_figures(best.metrics()))}", flush=True)
    else:
        copy_model(stage, best)
        copy_scores(stage, best)
    copy_file(best.weights, run.best_weights)
