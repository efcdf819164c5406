"""Finding the images among a user's files and folders."""

import os
from collections.abc import Sequence
from pathlib import Path

from ..datasets.images import SUFFIXES
from ..errors import InputError, raise_all
from ..files import PathLike

# Listed too, so that they are reported as unreadable rather than passed over in silence.
_OTHER_IMAGES = (".jfif", ".gif", ".avif", ".heic", ".heif", ".jp2")


def _in_folder(folder: Path, skip: Path | None) -> list[Path]:
    found, seen = [], {skip}
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent).resolve()
        folders[:] = [] if here in seen else [name for name in folders if not name.startswith(".")]
        if here not in seen:
            found += [Path(parent, n) for n in names if n.lower().endswith((*SUFFIXES, *_OTHER_IMAGES)) and n[0] != "."]
        seen.add(here)
    return sorted(found)


def find_images(sources: Sequence[PathLike], *, skip: Path | None = None) -> dict[str, Path]:
    """Each file, and each image at any depth of a folder but `skip`, by its name relative to the folder they share."""
    paths = [Path(os.path.abspath(Path(source).expanduser())) for source in sources]
    each = [_in_folder(path, skip and skip.resolve()) if path.is_dir() else [path] for path in paths]
    raise_all("No images", [f"{source}: holds no images" for source, own in zip(sources, each, strict=True) if not own])
    if not any(path.exists() for path in paths):
        raise InputError(f"{sources[0]}: no such file or folder")
    root = os.path.commonpath([path if path.is_dir() else path.parent for path in paths if path.exists()])
    return {Path(os.path.relpath(path, root)).as_posix(): path for own in each for path in own}
