"""`continues`: training a run's weights for longer, in another folder."""

import os
from dataclasses import replace
from pathlib import Path

from mmengine import Config
from torch import nn

from ..errors import InputError
from ..files import PathLike
from ..runs.checkpoints import read_checkpoint, weights_of
from ..runs.deployed import deployed_run_config
from ..runs.folder import RunFolder
from ..runs.weights import StoredWeights
from ..state_dicts import load_weights
from .classes import check_same_classes
from .models import build_model, check_same_conventions, detector_in


def continue_from(cfg: Config, source: PathLike) -> None:
    """Make `cfg` start from the weights that `source` names, and draw other samples than they were trained on."""
    run = RunFolder.open(source)
    cfg.continues = os.path.abspath(run.path)
    randomness, used = cfg.setdefault("randomness", dict(seed=0)), run.config().get("randomness", {}).get("seed")
    if used is not None and randomness.get("seed") is not None and randomness["seed"] <= used:
        cfg.randomness.seed = used + 1


def continued_weights(source: PathLike) -> StoredWeights:
    """The deployed weights, with the training-only ones, such as an adapter's, if the run's last checkpoint is kept."""
    run = RunFolder.open(source)
    stored = StoredWeights.read(run.weights)
    if checkpoint := [run, *run.stages()][-1].latest_checkpoint():
        return replace(stored, state=weights_of(read_checkpoint(checkpoint)) | stored.state)
    return stored


def check_continues(stored: StoredWeights, last_stage: Config) -> None:
    """Raise unless the stage ends with the same model as the one that is continued."""
    run = RunFolder(Path(stored.source).parent)
    try:
        check_same_classes(stored.source, stored.classes, last_stage.get("classes"))
        model = build_model(deployed_run_config(last_stage))
        load_weights(model, StoredWeights.read(run.weights).state, stored.source)
        check_same_conventions(run, model)
    except InputError as error:
        advice = "For other data or classes, make a config with `mim run mmsrdet new_config DATA --from RUN`"
        raise InputError(f"{error}\n--from needs the model that the run has. {advice}") from None


def carry_on(stored: StoredWeights, model: nn.Module, *, apart_from: StoredWeights | None) -> None:
    """Load what `stored` has of a stage's model, but for the weights that the stage before has handed on."""
    detector = detector_in(model)
    handed = apart_from.state if apart_from else {}
    kept = {weight.data_ptr() for key, weight in detector.state_dict().items() if key in handed}
    for part in dict.fromkeys([model, detector]):  # a student's weights are stored without its wrapper's prefix
        fitting = {
            key: stored.state[key]
            for key, weight in part.state_dict().items()
            if key in stored.state and stored.state[key].shape == weight.shape and weight.data_ptr() not in kept
        }
        part.load_state_dict(fitting, strict=False)
