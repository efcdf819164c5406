"""Training a set of configs over seeds, with each distinct first stage trained once."""

import hashlib
from collections.abc import Mapping, Sequence
from inspect import signature
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.runner import Runner

from ..engine.config import load_config, stage_configs
from ..engine.training import checked, train
from ..errors import InputError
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
)
# With no generator and one predictor, these have no effect, and the model is a plain Faster R-CNN.
_SR_ONLY = ("sub_layer", "target_neck", "cache_mb")
_SR_HEAD_ONLY = (
    "small_area",
    "sub_stride",
    "separate",
    "generator",
    "discriminator",
    "loss_content",
    "loss_adversarial",
)


def config_files(sources: Sequence[str]) -> dict[str, Path]:
    """The files, and those directly in the folders, by name."""
    files: dict[str, Path] = {}
    for source in map(Path, sources):
        if not (own := sorted(source.glob("*.py")) if source.is_dir() else [source]):
            raise InputError(f"{source}: holds no configs")
        for path in own:
            if files.setdefault(path.stem, path).resolve() != path.resolve():
                raise InputError(f"{path} and {files[path.stem]} would share a run folder; rename one")
    return files


def _sorted(value: Any) -> Any:
    if isinstance(value, Mapping):
        return sorted((str(key), _sorted(item)) for key, item in value.items())
    return [_sorted(item) for item in value] if isinstance(value, list | tuple) else value


def first_stage_key(cfg: Config) -> str:
    """Equal for two configs whose first stages train the same model in the same way."""
    first = next(iter(stage_configs(cfg).values())).to_dict()
    stage = {key: value for key, value in first.items() if key in _SETTINGS}
    model, head = stage["model"], stage["model"].get("roi_head", {})
    plain = head.get("type") == "SRRoIHead" and not head.get("generator") and not head.get("separate", True)
    if plain and "trainable" not in model:
        head = {key: value for key, value in head.items() if key not in _SR_HEAD_ONLY} | dict(type="StandardRoIHead")
        stage["model"] = {k: v for k, v in model.items() if k not in _SR_ONLY} | dict(type="FasterRCNN", roi_head=head)
    return hashlib.sha256(repr(_sorted(stage)).encode()).hexdigest()


def _teacher(cfg: Config) -> str | None:
    run = (cfg.model.get("teacher") or {}).get("run")
    return Path(run).name if run else None


def train_ablation(
    files: Mapping[str, Path], folder: Path, seeds: Sequence[int], options: Mapping[str, Any]
) -> list[RunFolder]:
    """The finished runs, in the order of `files`. A config that names another's run as its teacher is given it."""
    configs = {name: load_config(path, options) for name, path in files.items()}
    for cfg in configs.values():  # so that the last config cannot fail hours in
        if _teacher(cfg) not in configs:
            checked(cfg)
    order = sorted(configs, key=lambda name: (_teacher(configs[name]) in configs, len(stage_configs(configs[name]))))
    runs = {(name, seed): RunFolder(folder.resolve() / f"{name}_seed{seed}") for name in files for seed in seeds}
    first_stages: dict[str, Path] = {}
    for number, (seed, name) in enumerate(((seed, name) for seed in seeds for name in order), 1):
        run, own = runs[name, seed], {**options, "randomness.seed": seed}
        if (teacher := _teacher(configs[name])) in configs:
            own["model.teacher.run"] = str(runs[teacher, seed].path)
        cfg = load_config(files[name], own)
        key, (first, *later) = first_stage_key(cfg), stage_configs(cfg)
        if later and not cfg.stages[first].get("reuse"):
            # A run that has begun keeps the base that it began on.
            begun = read_config(run.recipe).get("stages", {}).get(first, {}) if run.recipe.is_file() else None
            if shared := first_stages.get(key) if begun is None else begun.get("reuse"):
                cfg.stages[first]["reuse"] = str(shared)
        print(f"Run {number} of {len(runs)}: {run.path.name}{' is finished' * run.finished}", flush=True)
        train(cfg, run.path, resume=run.recipe.is_file())
        if (run.path / first).is_dir():
            first_stages.setdefault(key, run.path / first)
    return list(runs.values())
