"""Building a config's model, opening a run's, and checking that one can carry on from the other."""

from mmdet.models.detectors import BaseDetector
from mmdet.registry import MODELS
from mmengine import Config
from mmengine.registry import init_default_scope
from torch import nn

from ..errors import InputError
from ..models.training_model import TrainingModel
from ..runs.checkpoints import read_checkpoint, safe_loading, weights_of
from ..runs.folder import RunFolder
from ..state_dicts import load_weights


@safe_loading()  # some stock detectors read a teacher's checkpoint as they are built
def build_model(cfg: Config) -> BaseDetector:
    """The config's model, with no weights loaded."""
    init_default_scope("mmdet")
    try:
        return MODELS.build(Config(cfg.to_dict()).model)
    except (TypeError, KeyError, AssertionError) as error:
        raise InputError(f"{cfg.filename or 'The config'}: the model cannot be built: {error}") from error


def load_model(run: RunFolder) -> BaseDetector:
    """A finished run's model, on the CPU, in eval mode, and not accelerated."""
    model = build_model(run.config())
    load_weights(model, weights_of(read_checkpoint(run.weights)), run.weights)
    return model.eval()


def detector_in(model: nn.Module) -> BaseDetector:
    """The detector that learns: `model` itself, or the student in it."""
    return model.trained_detector() if isinstance(model, TrainingModel) else model


def _conventions(detector: BaseDetector) -> dict[str, list]:
    """The settings that weights are trained to and that no checkpoint holds."""
    preprocessor = detector.data_preprocessor
    mean_and_std = [buffer.tolist() for buffer in preprocessor.buffers()]
    found = {"input normalisation": [mean_and_std, vars(preprocessor).get("_channel_conversion")]}
    for name, module in detector.named_modules():
        if anchors := getattr(getattr(module, "prior_generator", None), "base_anchors", None):
            found[f"{name} anchors"] = [level.tolist() for level in anchors]
        if hasattr(coder := getattr(module, "bbox_coder", None), "stds"):
            found[f"{name} box coding"] = [*coder.means, *coder.stds]  # type: ignore[union-attr]
    return found


def check_same_conventions(run: RunFolder, model: nn.Module) -> None:
    """Weights of the right shapes still give wrong boxes under other anchors or another normalisation."""
    theirs, ours = _conventions(build_model(run.config())), _conventions(detector_in(model))
    if differing := [name for name, value in theirs.items() if ours.get(name, value) != value]:
        raise InputError(f"{run.path}: cannot be reused, as this config has other {' and '.join(differing)}")
