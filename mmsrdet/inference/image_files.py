"""Finding the images and videos among a user's files and folders."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from ..datasets.images import SUFFIXES
from ..errors import InputError, raise_all
from ..files import PathLike

# Listed too, so that they are reported as unreadable rather than passed over in silence.
_OTHER_IMAGES = (".jfif", ".gif", ".avif", ".heic", ".heif", ".jp2")
_VIDEOS: tuple[str, ...] = (
    ".mp4",
    ".m4v",
    ".mov",
    ".avi",
    ".mkv",
    ".webm",
    ".wmv",
    ".asf",
    ".flv",
    ".mpg",
    ".mpeg",
    ".3gp",
    ".ogv",
)
_VIDEOS += (".ts", ".mts", ".m2ts", ".mxf", ".h264", ".h265", ".hevc", ".mjpeg", ".mjpg")


def is_video(path: PathLike) -> bool:
    return Path(path).suffix.lower() in _VIDEOS


def _in_folder(folder: Path, suffixes: tuple[str, ...], skip: Collection[Path]) -> list[Path]:
    found, seen = [], {path.resolve() for path in skip}
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent).resolve()
        folders[:] = [] if here in seen else [name for name in folders if not name.startswith(".")]
        if here not in seen:
            found += [Path(parent, n) for n in names if n.lower().endswith(suffixes) and n[0] != "."]
        seen.add(here)
    return sorted(found)


def find_images(sources: Sequence[PathLike], *, videos: bool = False, skip: Collection[Path] = ()) -> dict[str, Path]:
    """Each file, and each image at any depth of a folder but `skip`, by its name relative to the folder they share.

    With `videos`, a folder's videos are among them.
    """
    suffixes = (*SUFFIXES, *_OTHER_IMAGES, *(_VIDEOS if videos else ()))
    wanted = "images or videos" if videos else "images"
    paths = [Path(os.path.abspath(Path(source).expanduser())) for source in sources]
    each = [_in_folder(path, suffixes, skip) if path.is_dir() else [path] for path in paths]
    empty = [source for source, own in zip(sources, each, strict=True) if not own]
    raise_all(f"No {wanted}", [f"{source}: holds no {wanted}" for source in empty])
    if not any(path.exists() for path in paths):
        raise InputError(f"{sources[0]}: no such file or folder")
    root = os.path.commonpath([path if path.is_dir() else path.parent for path in paths if path.exists()])
    return {Path(os.path.relpath(path, root)).as_posix(): path for own in each for path in own}
