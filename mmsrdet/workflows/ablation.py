"""Training a set of configs over seeds, with each distinct first stage trained once."""

import hashlib
from collections.abc import Mapping, Sequence
from inspect import signature
from itertools import product
from pathlib import Path
from typing import Any

from mmdet.models import FasterRCNN, StandardRoIHead
from mmengine import Config
from mmengine.runner import Runner

from ..engine.config import load_config, stage_configs
from ..engine.plan import checked
from ..engine.training import train
from ..errors import InputError
from ..models import SRFasterRCNN, SRRoIHead
from ..runs.config_files import read_config
from ..runs.folder import RunFolder

# What a run reads of a config, which may also hold variables of its own.
_SETTINGS = (
    *signature(Runner).parameters,
    "classes",
    "precision",
    "accelerate",
    "custom_imports",
    "model_wrapper_cfg",
    "sync_bn",
    "unlabelled",
)


def config_files(sources: Sequence[str]) -> dict[str, Path]:
    """The files, and those directly in the folders, by name."""
    files: dict[str, Path] = {}
    for source in map(Path, sources):
        own = sorted(source.glob("*.py")) if source.is_dir() else [source]
        if not own:
            raise InputError(f"{source}: holds no configs")
        for path in own:
            if files.setdefault(path.stem, path).resolve() != path.resolve():
                raise InputError(f"{path} and {files[path.stem]} would share a run folder; rename one")
    return files


def _sorted(value: object) -> object:
    """The same settings, in an order that does not depend on how they were written."""
    if isinstance(value, Mapping):
        return sorted((str(key), _sorted(item)) for key, item in value.items())
    return [_sorted(item) for item in value] if isinstance(value, list | tuple) else value


def _as_stock(settings: Mapping[str, Any], ours: type, stock: type) -> dict[str, Any]:
    """The settings of `stock`, from those of its subclass `ours`, without the arguments that only `ours` takes."""
    added = signature(ours).parameters.keys() - signature(stock).parameters.keys()
    return {key: value for key, value in settings.items() if key not in added} | dict(type=stock.__name__)


def _simplest_form(model: dict[str, Any]) -> dict[str, Any]:
    """An SR detector with no generator, no margin and one predictor trains just as a plain Faster R-CNN does."""
    head = model.get("roi_head") or {}
    if (model["type"], head.get("type")) != (SRFasterRCNN.__name__, SRRoIHead.__name__) or "trainable" in model:
        return model
    if head.get("generator") or head.get("margin") or head.get("separate", True):
        return model
    return _as_stock(model, SRFasterRCNN, FasterRCNN) | dict(roi_head=_as_stock(head, SRRoIHead, StandardRoIHead))


def first_stage_key(cfg: Config) -> str:
    """Equal for two configs whose first stages train the same model in the same way."""
    first, *_ = stage_configs(cfg).values()
    settings = {key: value for key, value in first.to_dict().items() if key in _SETTINGS}
    settings["model"] = _simplest_form(settings["model"])
    return hashlib.sha256(repr(_sorted(settings)).encode()).hexdigest()


def _teacher(cfg: Config) -> str | None:
    """The name of its teacher's run folder."""
    run = (cfg.model.get("teacher") or {}).get("run")
    return Path(run).name if run else None


def _share_first_stage(cfg: Config, run: RunFolder, trained: Path | None) -> None:
    """Let a config of several stages start from the first stage in `trained`, if there is one."""
    first, *later = stage_configs(cfg)
    if not later or cfg.stages[first].get("reuse"):
        return
    if run.recipe.is_file():  # a run that has begun keeps the base that it began on
        trained = read_config(run.recipe).get("stages", {}).get(first, {}).get("reuse")
    if trained:
        cfg.stages[first]["reuse"] = str(trained)


def train_ablation(
    files: Mapping[str, Path], folder: Path, seeds: Sequence[int], options: Mapping[str, Any]
) -> list[RunFolder]:
    """The finished runs, in the order of `files`. A config that names another's run as its teacher is given it."""
    configs = {name: load_config(path, options) for name, path in files.items()}
    teachers = {name: teacher for name, cfg in configs.items() if (teacher := _teacher(cfg)) and teacher in configs}
    for name, cfg in configs.items():  # so that the last config cannot fail hours in
        if name not in teachers:
            checked(cfg)
    # Teachers go before their students, and a plain detector before those that can start from it.
    order = sorted(configs, key=lambda name: (name in teachers, len(stage_configs(configs[name]))))
    runs = {(name, seed): RunFolder(folder.resolve() / f"{name}_seed{seed}") for name in files for seed in seeds}
    first_stages: dict[str, Path] = {}
    for number, (seed, name) in enumerate(product(seeds, order), 1):
        run = runs[name, seed]
        own_options = {**options, "randomness.seed": seed}
        if name in teachers:
            own_options["model.teacher.run"] = str(runs[teachers[name], seed].path)
        cfg = load_config(files[name], own_options)
        key = first_stage_key(cfg)
        _share_first_stage(cfg, run, first_stages.get(key))
        state = " is finished" if run.finished else ""
        print(f"Run {number} of {len(runs)}: {run.path.name}{state}", flush=True)
        train(cfg, run.path, resume=run.recipe.is_file())
        first_stage = run.path / next(iter(stage_configs(cfg)))
        if first_stage.is_dir():
            first_stages.setdefault(key, first_stage)
    return list(runs.values())
