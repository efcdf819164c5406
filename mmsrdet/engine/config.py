"""Reading a config: command-line options, the `data_root` shortcut, and stages."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine import Config

from ..datasets.source import Source, keep_apart
from ..errors import InputError
from ..files import PathLike
from ..runs.config_files import DATA_PATHS, of_type, walk
from ..runs.folder import read_migrated
from ..runs.stages import stage_config, stage_names

SPLITS = ("train", "val", "test")


def datasets_of(cfg: Config, splits: Sequence[str] = SPLITS) -> list[dict]:
    """The config of each `DetectionDataset` in these splits' loaders."""
    return of_type([cfg.get(f"{split}_dataloader") for split in splits], "DetectionDataset")


def _override_in_stage(overrides: Any, dotted_key: str, value: Any) -> None:
    """Let an option win over a stage: drop the stage's own value, or set it in a part that inherits nothing."""
    if not isinstance(overrides, dict):
        return
    head, _, rest = dotted_key.partition(".")
    if overrides.get("_delete_"):
        part = Config(dict(overrides))
        part.merge_from_dict({dotted_key: value})
        overrides.update(part.to_dict())
    elif head in overrides and rest:
        _override_in_stage(overrides[head], rest, value)
    elif head in overrides:
        del overrides[head]


def _move_data(cfg: Config, new_root: str) -> None:
    """Repoint the paths that were made from the old `data_root` when the config was read."""
    old_root = cfg.get("data_root")
    if not old_root:
        return
    for _, part in walk(cfg._cfg_dict):
        # A data set's relative paths start from its root, and so move with it.
        has_root = "data_root" in part or part.get("type") == "DetectionDataset"
        for key in DATA_PATHS:
            if not isinstance(part.get(key), str):
                continue
            path = Path(part[key])
            follows_root = has_root and key != "data_root" and not path.is_absolute()
            if part[key] and not follows_root and path.is_relative_to(old_root):
                part[key] = str(Path(new_root, path.relative_to(old_root)))


def load_config(path: PathLike, options: Mapping[str, Any] | None = None) -> Config:
    """Read a config file. `options`, with dotted keys, win over the file and over its stages."""
    cfg = read_migrated(path)
    options = dict(options or {})
    stages = cfg.get("stages") or {}
    for key, value in options.items():
        head, _, rest = key.partition(".")
        if head == "stages" and rest and rest.partition(".")[0] not in stages:
            raise InputError(f"{key}: {path} has no such stage; it has {', '.join(stages) or 'none'}")
        for overrides in stages.values():
            _override_in_stage(overrides, key, value)
    if "data_root" in options:
        options["data_root"] = str(options["data_root"])
        _move_data(cfg, options["data_root"])
    if cfg.get("classes") == "auto" and any(key.endswith(".num_classes") for key in options):
        cfg.classes = None  # a number that was asked for is checked, not replaced
    cfg.merge_from_dict(options)
    cfg.setdefault("default_scope", "mmdet")
    if "model" not in cfg:
        raise InputError(f"{path}: the config has no model")
    bind_data(cfg)
    return cfg


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().resolve())


def bind_data(cfg: Config) -> None:
    """Give our data sets the config's `data_root`, made absolute, and our metrics their data set.

    Validation and test sets are told what is trained on, so that they leave its images out.
    """
    if datasets_of(cfg) and cfg.get("data_root"):
        cfg.data_root = _absolute(cfg.data_root)
    for dataset in datasets_of(cfg):
        dataset["data_root"] = _absolute(dataset.get("data_root") or cfg.get("data_root") or "")
    keep_apart(datasets_of(cfg, ["train"]), datasets_of(cfg, ["val", "test"]))
    for split in SPLITS:
        datasets = datasets_of(cfg, [split])
        for metric in of_type(cfg.get(f"{split}_evaluator"), "DetectionMetric"):
            if len(datasets) != 1:
                raise InputError(f"{cfg.filename}: DetectionMetric needs one DetectionDataset in {split}_dataloader")
            metric["truth"] = Source.from_config(datasets[0]).as_config()


def stage_configs(cfg: Config) -> dict[str, Config]:
    """Each stage's whole config, in order. A config that lists none has one, "train"."""
    configs = {name: stage_config(cfg, name) for name in stage_names(cfg)}
    for stage in configs.values():
        bind_data(stage)
    return configs
