"""Taking a folder for a run without harming what is in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from filelock import FileLock, Timeout
from mmengine import Config

from ..errors import InputError, raise_all
from ..files import read_text
from .config_files import read_config, write_config
from .folder import RunFolder

# These can change on resuming, as they do not bear on the recipe.
_FREE = ("work_dir", "launcher", "resume", "log_level", "log_processor", "default_hooks", "env_cfg", "num_workers")
_MARK = "# The config that this run was trained with."


def _differences(old: Any, new: Any, path: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            if key not in _FREE:
                yield from _differences(old.get(key), new.get(key), f"{path}.{key}".lstrip("."))
    elif old != new:
        yield f"{path} was {old!r} and is now {new!r}"


@contextmanager
def claim(run: RunFolder, cfg: Config, *, resume: bool) -> Iterator[None]:
    """Lock the folder for the block, and record `cfg` in it or check it against the recorded one."""
    run.path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(run.path / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"{run.path}: another run is still going here") from None
    try:
        holds_weights = any(run.path.glob("*.pth")) or (run.recipe.is_file() and any(run.path.glob("*/*.pth")))
        if resume and run.recipe.is_file():
            raise_all(
                f"{run.path} was started with another config",
                list(_differences(read_config(run.recipe).to_dict(), cfg.to_dict())),
            )
        elif holds_weights:
            raise InputError(
                f"{run.path}: already holds a run; add --resume to continue it, or choose another --work-dir"
            )
        elif run.config_file.exists() or (run.recipe.exists() and not read_text(run.recipe).startswith(_MARK)):
            raise InputError(f"{run.path}: its config.py or recipe.py would be overwritten; choose another --work-dir")
        else:
            if resume:  # it may have been stopped before it wrote anything
                print(f"{run.path}: there is no run here to resume, so it starts from the beginning", flush=True)
            write_config(run.recipe, cfg.to_dict(), heading=_MARK)
        yield
    finally:
        lock.release()
