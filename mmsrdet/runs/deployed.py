"""The config and the weights to deploy, from those that were trained."""

from collections.abc import Mapping
from typing import Any

from mmengine import Config

from ..models.training_model import deployed_config, deployed_state
from .checkpoints import weights_of
from .folder import RUN_FORMAT

_TRAINING_ONLY = ("reuse", "score_only", "load_from", "continues", "unlabelled", "resume", "data_digest", "run_format")


def deployed_run_config(cfg: Config) -> Config:
    """What a stage's config.py holds: the model to deploy, and nothing that names other weights."""
    deployed = {key: value for key, value in cfg.to_dict().items() if key not in _TRAINING_ONLY}
    deployed["model"] = deployed_config(deployed["model"])
    imports = (deployed.pop("custom_imports", None) or {}).get("imports", [])
    if isinstance(imports, str):
        imports = [imports]
    imports = list(dict.fromkeys(["mmsrdet", *imports]))
    return Config(dict(run_format=RUN_FORMAT, custom_imports=dict(imports=imports)) | deployed)


def deployed_checkpoint(cfg: Config, checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    """A checkpoint of the stage `cfg`, without its training-only weights and its optimiser."""
    state = deployed_state(cfg.model, weights_of(checkpoint))
    contiguous = {key: value.contiguous() for key, value in state.items()}
    return dict(meta=dict(checkpoint.get("meta", {})), state_dict=contiguous)
