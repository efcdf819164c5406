"""Taking a folder for a run without harming what is in it."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout
from mmengine import Config

from ..errors import InputError, raise_all
from ..outputs import RUN_FILES, check_writable
from .config_files import DATA_PATHS, read_config, walk, write_config
from .folder import CONFIG_HEADING, RunFolder
from .stages import BEST

# These can change on resuming, as they do not bear on the weights.
_FREE = ("work_dir", "launcher", "resume", "runner_type", "log_level", "log_processor", "env_cfg")
_FREE_IN_WATCHING = ("validations", "val_interval", "pictures", "visualizer", "vis_backends")
_FREE_IN_LOADERS = ("num_workers", "keep_copies")
# These are worked out from the other settings, the data or the model.
_DERIVED = ("data_digest", "truth", "apart_from", "decoding", "sub_stride", "sub_channels")
_WEIGHTS_PATHS = ("load_from", "reuse", "continues", "run", "config", "checkpoint")
_MARK = "# The config that this run was trained with."


class _Change(NamedTuple):
    path: str
    old: Any
    new: Any

    @property
    def moves_data(self) -> bool:
        *parents, key = self.path.split(".")
        return self._is_between_paths and (key in DATA_PATHS or "data_prefix" in parents)

    @property
    def follows_weights(self) -> bool:
        """Whether it names the new place of weights that have left the old one."""
        names_weights = self._is_between_paths and self.path.rpartition(".")[2] in _WEIGHTS_PATHS
        return names_weights and "://" not in self.old and not os.path.exists(os.path.expanduser(self.old))

    @property
    def _is_between_paths(self) -> bool:
        return isinstance(self.old, str) and isinstance(self.new, str)

    def __str__(self) -> str:
        return f"{self.path} was {self.old!r} and is now {self.new!r}"


def _recipe_hooks(hooks: dict | None) -> dict:
    """The default hooks that bear on the weights."""
    kinds = {name: str(hook.get("type")) for name, hook in (hooks or {}).items() if hook}
    return {name: (hooks or {})[name] for name, kind in kinds.items() if "EMA" in kind or kind == "PlainEndingHook"}


def _changes(old: Any, new: Any, path: str = "") -> Iterator[_Change]:
    if path.endswith("default_hooks"):
        old, new = _recipe_hooks(old), _recipe_hooks(new)
    if isinstance(old, list | tuple) and isinstance(new, list | tuple) and len(old) == len(new):
        if all(isinstance(item, dict) for item in old):
            old, new = dict(enumerate(old)), dict(enumerate(new))
        else:
            old, new = list(old), list(new)
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            if key not in (*_FREE, *_FREE_IN_WATCHING, *_FREE_IN_LOADERS, *_DERIVED):
                yield from _changes(old.get(key), new.get(key), f"{path}.{key}".lstrip("."))
    elif old != new:
        yield _Change(path, old, new)


def _ways_on(run: RunFolder) -> str:
    longer = shlex.join(["--from", str(run.path), "--work-dir", "NEW_FOLDER"])
    advice = f"To train its weights for longer, or with other settings, put this in place of --resume:\n  {longer}"
    if run.finished:
        return advice
    return f"To continue it as it was started:\n  {run.resume_command()}\n{advice}"


def _check_same_recipe(run: RunFolder, recipe: dict[str, Any]) -> dict[str, str]:
    """Only places may differ, and data in a new place must have the same labels. Returns the data's new places."""
    old = read_config(run.recipe).to_dict()
    changes = list(_changes(old, recipe))
    refused = [str(change) for change in changes if not change.moves_data and not change.follows_weights]
    raise_all(f"{run.path} was started with another config", refused, advice=_ways_on(run))
    moved = [change for change in changes if change.moves_data]
    # Runs of mmsrdet 0.2 recorded no digest.
    if moved and old.get("data_digest") not in (None, recipe["data_digest"]):
        raise InputError(f"{run.path} was started on other images or labels than these: {moved[0]}")
    return {change.old: change.new for change in moved}


def _follow_data(folder: RunFolder, places: dict[str, str]) -> None:
    """Change the paths in the config.py of a run, a stage or a checkpoint, and nothing else."""
    if not places or not folder.has_model:
        return
    settings = read_config(folder.config_file).to_dict()
    for path, part in walk(settings):
        for key in part if path.endswith("data_prefix") else DATA_PATHS:
            if isinstance(part.get(key), str):
                part[key] = places.get(part[key], part[key])
    write_config(folder.config_file, settings, heading=CONFIG_HEADING)


def is_started(run: RunFolder) -> bool:
    """Whether the folder has a recipe that we wrote."""
    return run.recipe.is_file() and run.recipe.read_bytes().startswith(_MARK.encode())


def _check_nothing_is_lost(run: RunFolder, folders: Sequence[Path]) -> None:
    if is_started(run):
        # With nothing to resume from, it failed before its first checkpoint and can simply start again.
        saved = [*run.path.glob("*.pth"), *run.path.glob("*/*.pth")]
        if any(file != RunFolder(file.parent).best_weights for file in saved):
            raise InputError(
                f"{run.path}: already holds a run; add --resume to continue it, or choose another --work-dir"
            )
        return
    for folder in folders:
        if checkpoint := next(folder.glob("*.pth"), None):
            raise InputError(f"{run.path}: already holds a run that cannot be resumed ({checkpoint}); choose another")
        if file := next((folder / name for name in RUN_FILES if (folder / name).exists()), None):
            raise InputError(f"{file}: would be overwritten; choose another --work-dir")


@contextmanager
def claim(run: RunFolder, cfg: Config, *, stages: Sequence[str], data_digest: str, resume: bool) -> Iterator[None]:
    """Lock the folder for the block, and record `cfg` in it. On resuming, it must agree with the recorded one."""
    check_writable(run.recipe)
    run.path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(run.path / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"{run.path}: another run is still going here") from None
    try:
        recipe = cfg.to_dict() | dict(data_digest=data_digest)
        folders = [run.path, *(run.path / name for name in (*stages, BEST))]
        if resume and is_started(run):
            places = _check_same_recipe(run, recipe)
            if run.finished and not places:
                print(f"{run.path}: has already finished. {_ways_on(run)}", flush=True)
            checkpoints = [file.parent for folder in folders for file in folder.glob("*_??????/config.py")]
            for folder in folders + checkpoints:
                _follow_data(RunFolder(folder), places)
        else:
            _check_nothing_is_lost(run, folders)
            if resume:  # it may have been stopped before it wrote anything
                print(f"{run.path}: there is no run here to resume, so it starts from the beginning", flush=True)
        write_config(run.recipe, recipe, heading=_MARK)
        yield
    finally:
        lock.release()
