"""All that is read and checked before a run writes anything, so that a late stage cannot fail hours in."""

from dataclasses import dataclass
from pathlib import Path

from mmengine import Config

from ..errors import InputError
from ..models.training_model import TrainingModel, start_from
from ..runs.folder import RunFolder
from ..runs.weights import StoredWeights
from .classes import check_same_classes
from .config import stage_configs
from .data_checks import check_data
from .models import build_model, check_same_conventions


@dataclass(frozen=True)
class Plan:
    """A config with its classes settled, and its stages.

    Attributes:
        reused: for a stage that follows a reused one, the weights that it starts from.
        load_from: the weights that the first stage is fine-tuned from.
    """

    cfg: Config
    stages: dict[str, Config]
    reused: dict[str, StoredWeights]
    load_from: StoredWeights | None


def _check_order(stages: dict[str, Config]) -> None:
    first, last = next(iter(stages)), next(reversed(stages))
    if stages[last].get("reuse"):
        raise InputError(f"stages.{last}.reuse: the last stage cannot be reused, as nothing would be trained")
    if stages[first].get("score_only") and not stages[first].get("reuse"):
        raise InputError(f"stages.{first}.score_only: there is no earlier stage whose weights it could score")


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


def checked(cfg: Config, resumed: RunFolder | None = None) -> Plan:
    """Raise if the data or any stage is at fault. What the `resumed` run has already used up is not looked for."""
    cfg = Config(cfg.to_dict(), filename=cfg.filename)
    cfg.setdefault("randomness", dict(seed=0))
    check_data(cfg, ("train", "val"))
    stages = stage_configs(cfg)
    _check_order(stages)
    reused, load_from, previous = {}, None, None
    for name, stage in stages.items():
        folder = RunFolder(resumed.path / name) if resumed else None
        if not stage.get("reuse") and not (folder and folder.finished):
            fresh = not (folder and folder.latest_checkpoint())
            if fresh and previous is None and stage.get("load_from"):
                load_from = StoredWeights.read(stage.load_from)
            elif fresh and previous is not None and previous.get("reuse"):
                reused[name] = StoredWeights.read(previous.reuse)
            _check_model(stage, reused.get(name))
        previous = stage
    return Plan(cfg, stages, reused, load_from)
