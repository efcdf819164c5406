"""What the engine asks of a model that trains with more parts than it deploys."""

import copy
from collections.abc import Sequence

from mmdet.models.detectors import BaseDetector
from mmdet.registry import MODELS
from torch import Tensor, nn

from ..state_dicts import load_weights


class TrainingModel:
    """A mixin. The functions below also serve any other model, which is deployed just as it is trained."""

    @classmethod
    def deployed_config(cls, cfg: dict) -> dict:
        """The config of the model to deploy, from this model's. `cfg` is not changed."""
        raise NotImplementedError

    @classmethod
    def deployed_state(cls, cfg: dict, state: dict[str, Tensor]) -> dict[str, Tensor]:
        """The weights for `deployed_config`, from this model's. Deployed weights pass through."""
        raise NotImplementedError

    def start_from(self, state: dict[str, Tensor], source: str) -> None:
        """Take the weights of an earlier stage, strictly but for the parts that this stage adds."""
        raise NotImplementedError

    def trained_detector(self) -> BaseDetector:
        """The detector that learns, which is the model itself unless it wraps one."""
        return self

    def check_classes(self, classes: Sequence[str]) -> None:
        """Raise if the model cannot train on these classes."""


def class_of(cfg: dict) -> type | None:
    """The class that a model part's config names, if it is registered."""
    return MODELS.get(cfg["type"]) if isinstance(cfg["type"], str) else cfg["type"]


def _training_model(cfg: dict) -> type[TrainingModel] | None:
    kind = class_of(cfg)
    return kind if kind and issubclass(kind, TrainingModel) else None


def deployed_config(cfg: dict) -> dict:
    kind = _training_model(cfg)
    return copy.deepcopy(cfg) if kind is None else kind.deployed_config(cfg)


def deployed_state(cfg: dict, state: dict[str, Tensor]) -> dict[str, Tensor]:
    kind = _training_model(cfg)
    return state if kind is None else kind.deployed_state(cfg, state)


def start_from(model: nn.Module, state: dict[str, Tensor], source: str) -> None:
    if isinstance(model, TrainingModel):
        model.start_from(state, source)
    else:
        load_weights(model, state, source)
