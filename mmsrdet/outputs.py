"""The guard that every command puts its outputs through, before any long work.

An existing file is replaced only if the command recognises it as its own earlier output, which it can make again.
"""

import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from .errors import InputError
from .files import PathLike

# Says whether a file is an earlier output of the command that is running.
Recogniser = Callable[[Path], bool]

RUN_FILES = (
    *("recipe.py", "config.py", "final.pth", "best.pth", "metrics.json", "results.json", "truth.json"),
    *("thresholds.json", "history.json", "curves.png", "batch.jpg"),
)
_MARK_REACH = 1 << 16
_LARGEST_SUMMARY = 1 << 26


def mark(kind: str) -> str:
    """The text to put in the metadata of a picture or a page, so that `marked(kind)` knows the file again."""
    return f"Made by mmsrdet [{kind}]"


def marked(kind: str) -> Recogniser:
    """Recognises a file that has `mark(kind)` near its start or, as a PDF does, near its end."""

    def recognise(path: Path) -> bool:
        with path.open("rb") as file:
            start = file.read(_MARK_REACH)
            file.seek(max(path.stat().st_size - _MARK_REACH, 0))
            return mark(kind).encode() in start + file.read()

    return recognise


def _json_object(path: Path) -> dict:
    """The file's top-level object, or an empty one if it holds anything else."""
    if path.stat().st_size > _LARGEST_SUMMARY:
        return {}
    try:
        value = json.loads(path.read_bytes())
    except ValueError, RecursionError:
        return {}
    return value if isinstance(value, dict) else {}


def json_with(*keys: str) -> Recogniser:
    """Recognises a JSON object that has all of `keys`."""
    return lambda path: set(keys) <= _json_object(path).keys()


def scores_of(protocol: str) -> Recogniser:
    """Recognises one protocol's flat figures, such as `{"coco/bbox_mAP": 0.3}`."""

    def recognise(path: Path) -> bool:
        figures = _json_object(path)
        return bool(figures) and all(name.startswith(f"{protocol}/") for name in figures)

    return recognise


def has_runner_log(folder: Path) -> bool:
    """Whether something was trained or tested in `folder`. mmengine logs to a subfolder named after the time."""
    return any(folder.glob(f"{'[0-9]' * 8}_{'[0-9]' * 6}/*.log"))


def _belongs_to_a_run(path: Path) -> bool:
    if path.name not in RUN_FILES:
        return False
    if path.with_name("recipe.py").is_file() or path.with_name("final.pth").is_file():
        return True
    return has_runner_log(path.parent)


def check_writable(path: PathLike) -> None:
    """Raise unless the folders that lead to `path` exist or can be made, and can be written in."""
    nearest = next(folder for folder in Path(path).resolve().parents if folder.exists())
    if not nearest.is_dir():
        raise InputError(f"{path}: cannot be written, as {nearest} is a file and not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{path}: cannot be written, as there is no permission to write in {nearest}")


def check_new_folder(path: PathLike, *, advice: str = "choose another") -> Path:
    """Raise unless the folder `path` can be made, or has only hidden files. Returns it, with `~` expanded."""
    path = Path(path).expanduser()
    check_writable(path / "file")
    if path.exists() and any(not name.startswith(".") for name in os.listdir(path)):
        raise InputError(f"{path}: is not empty; {advice}")
    return path


def check_output(
    path: PathLike,
    *,
    replaces: Recogniser | None = None,
    inputs: Iterable[PathLike | None] = (),
    advice: str = "choose another name, or delete it first",
) -> Path:
    """Raise unless the file `path` can be written with nothing lost. Returns it, with `~` expanded.

    Args:
        replaces: recognises the command's own earlier output. Without it, only an empty file is replaced.
        inputs: the files that the command reads. Neither they nor a run's files are replaced, whatever
            `replaces` says.
        advice: what the error tells the user to do about a file that is in the way.
    """
    path = Path(path).expanduser()
    real = path.resolve()
    check_writable(path)
    if _belongs_to_a_run(real):
        raise InputError(f"{path}: is one of the files of the run or test in {real.parent}; choose another place")
    if not real.exists():
        return path
    if not real.is_file():
        raise InputError(f"{path}: is a folder or a device, and a file is to be written; choose another name")
    sources = (Path(source).expanduser() for source in inputs if source)
    if any(source.exists() and source.samefile(real) for source in sources):
        raise InputError(f"{path}: is an input, and would be overwritten; choose another name")
    # An empty .txt file is a label: it says that its image holds no objects.
    placeholder = real.stat().st_size == 0 and real.suffix != ".txt"
    if not placeholder and not (replaces and replaces(real)):
        raise InputError(f"{path}: already exists, and would be overwritten; {advice}")
    return path
