"""Reading a config: command-line options, the `data_root` and `classes` shortcuts, and stages."""

import copy
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mmengine import Config

from ..datasets.source import Source
from ..errors import InputError
from ..files import PathLike
from ..runs.config_files import of_type, read_config, walk

SPLITS = ("train", "val", "test")


def _give_way(overrides: Any, dotted_key: str, value: Any) -> None:
    """Let an option reach a stage: drop the stage's own value, or set it in a part that inherits nothing."""
    head, _, rest = dotted_key.partition(".")
    if isinstance(overrides, dict) and overrides.get("_delete_"):
        part = Config(dict(overrides))
        part.merge_from_dict({dotted_key: value})
        overrides.update(part.to_dict())
    elif isinstance(overrides, dict) and head in overrides:
        _give_way(overrides[head], rest, value) if rest else overrides.pop(head)


def _move_data(cfg: Config, new_root: str) -> None:
    """Repoint the paths that were made from the old `data_root` when the config was read."""
    old_root = cfg.get("data_root")
    for _, part in walk(cfg._cfg_dict) if old_root else ():
        for key in ("data_root", "ann_file"):
            if part.get(key) and Path(part[key]).is_relative_to(old_root):
                part[key] = str(Path(new_root, Path(part[key]).relative_to(old_root)))


def load_config(path: PathLike, options: Mapping[str, Any] | None = None) -> Config:
    """Read a config file. `options`, with dotted keys, win over the file and over its stages."""
    cfg = read_config(path)
    options = dict(options or {})
    stages = cfg.get("stages") or {}
    for key in options:
        head, _, rest = key.partition(".")
        if head == "stages" and rest and rest.partition(".")[0] not in stages:
            raise InputError(f"{key}: {path} has no such stage; it has {', '.join(stages) or 'none'}")
        for overrides in stages.values():
            _give_way(overrides, key, options[key])
    if "data_root" in options:
        options["data_root"] = str(options["data_root"])
        _move_data(cfg, options["data_root"])
    if cfg.get("classes") == "auto" and any(key.endswith(".num_classes") for key in options):
        cfg.classes = None  # a number that was asked for is checked, not replaced
    cfg.merge_from_dict(options)
    cfg.setdefault("default_scope", "mmdet")
    if "model" not in cfg:
        raise InputError(f"{path}: the config has no model")
    _bind_data(cfg)
    return cfg


def _bind_data(cfg: Config) -> None:
    """Give our data sets the config's `data_root`, made absolute, and our metrics their data set."""
    ours = [of_type(cfg.get(f"{split}_dataloader"), "DetectionDataset") for split in SPLITS]
    if any(ours) and cfg.get("data_root"):
        cfg.data_root = str(Path(cfg.data_root).expanduser().resolve())
    for split, datasets in zip(SPLITS, ours, strict=True):
        for dataset in datasets:
            dataset["data_root"] = str(
                Path(dataset.get("data_root") or cfg.get("data_root") or "").expanduser().resolve()
            )
        for metric in of_type(cfg.get(f"{split}_evaluator"), "DetectionMetric"):
            if len(datasets) != 1:
                raise InputError(f"{cfg.filename}: DetectionMetric needs one DetectionDataset in {split}_dataloader")
            metric["truth"] = asdict(Source.from_config(datasets[0]))


def stage_configs(cfg: Config) -> dict[str, Config]:
    """Each stage's whole config, in order. A config that lists none has one, "train"."""
    stages = {name: overrides for name, overrides in (cfg.get("stages") or {}).items() if overrides is not None}
    configs = {}
    for name, overrides in (stages or {"train": {}}).items():
        if not name.isidentifier():
            raise InputError(f"{cfg.filename}: the stage name {name!r} must be a plain word")
        whole = copy.deepcopy({key: value for key, value in cfg.to_dict().items() if key != "stages"})
        configs[name] = Config(Config._merge_a_into_b(copy.deepcopy(overrides), whole))
        _bind_data(configs[name])
    return configs
