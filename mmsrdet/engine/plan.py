"""All that is read and checked before a run writes anything, so that a late stage cannot fail hours in."""

import os
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

from mmengine import Config

from ..datasets.decoding import Decoding
from ..errors import InputError
from ..models.training_model import TrainingModel, start_from
from ..runs.cap_area import settle_cap_area, usual_area
from ..runs.config_files import read_config, walk
from ..runs.folder import RunFolder, decoding_in
from ..runs.weights import StoredWeights
from .classes import check_same_classes
from .config import stage_configs
from .continuing import check_continues, continued_weights
from .data_checks import check_data, labels_in
from .models import build_model, check_same_conventions
from .unlabelled import check_unlabelled


@dataclass(frozen=True)
class Plan:
    """A config with its classes settled, and its stages.

    Attributes:
        reused: for a stage that follows a reused one, the weights that it starts from.
        load_from: the weights that the first stage is fine-tuned from.
        continued: the weights that are trained for longer.
    """

    cfg: Config
    stages: dict[str, Config]
    reused: dict[str, StoredWeights]
    load_from: StoredWeights | None
    continued: StoredWeights | None

    def share_of(self, name: str) -> float:
        """A stage's share of the epochs that the run trains for."""
        trained = [name for name, stage in self.stages.items() if not (stage.get("reuse") or stage.get("score_only"))]
        epochs = {name: self.stages[name].train_cfg.get("max_epochs", 1) for name in trained}
        return epochs.get(name, 0) / max(sum(epochs.values()), 1)


def _check_order(stages: dict[str, Config]) -> None:
    first, last = next(iter(stages)), next(reversed(stages))
    if stages[last].get("reuse"):
        raise InputError(f"stages.{last}.reuse: the last stage cannot be reused, as nothing would be trained")
    if stages[first].get("score_only") and not stages[first].get("reuse"):
        raise InputError(f"stages.{first}.score_only: there is no earlier stage whose weights it could score")
    for name, stage in stages.items():
        reused = RunFolder(Path(stage.get("reuse") or "").expanduser())
        if stage.get("reuse") and (reused.recipe.is_file() or reused.is_stage()) and not reused.finished:
            raise InputError(f"{reused.path}: not a finished run; resume it, or let {name} reuse a checkpoint of it")
        if stage.get("load_from") not in (None, stages[first].get("load_from")):
            raise InputError(f"stages.{name}.load_from: a later stage starts from the one before; let that one `reuse`")


def _check_model(stage: Config, reused: StoredWeights | None) -> None:
    """Build the stage's model, and try the reused weights in it."""
    classes = stage.get("classes")
    if reused:
        check_same_classes(reused.source, reused.classes, classes)
    model = build_model(stage)
    if isinstance(model, TrainingModel) and classes:
        model.check_classes(classes)
    if reused:
        start_from(model, reused.state, reused.source)
        run = RunFolder(Path(reused.source).parent)
        if run.config_file.is_file() and run.finished:
            check_same_conventions(run, model)


def _pin_teachers(cfg: Config) -> None:
    """Name a teacher that is a checkpoint, or is still training, by the folder that keeps its present weights."""
    for path, part in walk([cfg.model, cfg.get("stages")]):
        if path.endswith(".teacher") and part.get("run"):
            named = RunFolder(Path(part["run"]).expanduser())
            if named.path.parent.is_dir() and not named.has_model and (named.path.exists() or named.path.suffix):
                part["run"] = os.path.abspath(RunFolder.open(named.path).path)


def _remaining(stages: dict[str, Config], resumed: RunFolder | None) -> list[str]:
    """The stages that are neither reused nor finished."""
    finished = [name for name in stages if resumed and RunFolder(resumed.path / name).finished]
    return [name for name, stage in stages.items() if not stage.get("reuse") and name not in finished]


def checked(cfg: Config, resumed: RunFolder | None = None) -> Plan:
    """Raise if the data or any stage is at fault. Weights that a `resumed` run has left behind need not exist."""
    cfg = Config(cfg.to_dict(), filename=cfg.filename)
    cfg.setdefault("randomness", dict(seed=0))
    _pin_teachers(cfg)
    stages = stage_configs(cfg)
    _check_order(stages)
    remaining = _remaining(stages, resumed)
    fresh = [name for name in remaining if not (resumed and RunFolder(resumed.path / name).latest_checkpoint())]
    first = next(iter(stages))
    load_from = None
    continued = continued_weights(cfg.continues) if fresh and cfg.get("continues") else None
    if first in fresh and stages[first].get("load_from") and not continued:
        load_from = StoredWeights.read(stages[first].load_from)
    reused = {
        name: StoredWeights.read(stages[before].reuse)
        for before, name in pairwise(stages)
        if name in fresh and stages[before].get("reuse")
    }
    # Weights that are carried on must go on seeing images as they did.
    if resumed:
        decoding: Decoding | None = decoding_in(read_config(resumed.recipe))
    else:
        decoding = next((weights.decoding for weights in [continued, *reused.values()] if weights), None)
    check_data(cfg, ("train", "val"), decoding=decoding)
    stages = stage_configs(cfg)
    for name in remaining:
        if training := labels_in(stages[name], ["train"]):
            settle_cap_area(stages[name], partial(usual_area, training[0]))
        _check_model(stages[name], reused.get(name))
        if name in fresh:
            check_unlabelled(stages[name])
    if continued:
        check_continues(continued, stages[next(reversed(stages))])
    return Plan(cfg, stages, reused, load_from, continued)
