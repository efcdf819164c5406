"""A recipe's stages."""

import copy

from mmengine import Config

from ..errors import InputError

BEST = "best"  # the subfolder of a run's best checkpoint


def stage_names(recipe: Config) -> list[str]:
    """In order. A config that lists none has one, "train"."""
    return [name for name, overrides in (recipe.get("stages") or {}).items() if overrides is not None] or ["train"]


def stage_config(recipe: Config, name: str) -> Config:
    """The whole config of one stage."""
    if not name.isidentifier() or name == BEST:
        raise InputError(f"{recipe.filename}: the stage name {name!r} must be a plain word other than {BEST!r}")
    whole = copy.deepcopy(recipe.to_dict())
    overrides = (whole.pop("stages", None) or {}).get(name) or {}
    return Config(Config._merge_a_into_b(overrides, whole))
