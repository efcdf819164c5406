"""The commands as Python calls, which `mmsrdet` exposes. They raise `InputError`, and leave the process as it was."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..datasets.decoding import Bands
from ..engine.borrowing import process_restored
from ..errors import InputError
from ..files import PathLike
from ..runs.folder import RunFolder
from .new_config import config_for_data
from .recipe_types import Request
from .train_run import train_run


@process_restored()
def new_config(
    data: PathLike,
    out: PathLike,
    *,
    recipe: str | None = None,
    size: str | None = None,
    backbone: str | None = None,
    minutes: float | None = None,
    val: PathLike | None = None,
    images: PathLike | None = None,
    from_run: PathLike | None = None,
    teacher: PathLike | None = None,
    unlabelled: PathLike | None = None,
    seed: int = 0,
    bands: Bands | None = None,
    exif: bool | None = None,
) -> Path:
    """Check a data set, write a config that is sized for it into the `.py` file `out`, and return its path.

    The arguments are the `new_config` command's. The recipe is by default that of `from_run`, or else "sr-fast".
    """
    request = Request(recipe or (None if from_run else "sr-fast"), size, backbone)
    request = request.with_paths(teacher=teacher, unlabelled=unlabelled, from_run=from_run)
    reading = dict(val=val, images=images, seed=seed, bands=bands and tuple(bands), exif=exif)
    print(*config_for_data(data, request, out, minutes=minutes, **reading), sep="\n")
    return Path(out).expanduser()


@process_restored()
def train(
    config: PathLike,
    work_dir: PathLike | None = None,
    *,
    resume: bool = False,
    from_run: PathLike | None = None,
    amp: bool = False,
    options: Mapping[str, Any] | None = None,
) -> RunFolder:
    """Train a config file in this process, and return the finished run.

    Args:
        work_dir: the run folder. By default it is `work_dirs/` and the config's name.
        resume: continue where the run in that folder stopped. A finished run is returned as it is.
        from_run: a run or a checkpoint whose weights are trained for longer.
        amp: mixed precision.
        options: settings that win over the config, by dotted keys, such as `{"train_cfg.max_epochs": 20}`.
    """
    return train_run(config, work_dir, resume=resume, from_run=from_run, amp=amp, options=options)


@process_restored()
def export_model(
    run: PathLike, out: PathLike, *, format: str = "onnx", int8: bool = False, images: Sequence[PathLike] = ()
) -> Path:
    """Export a run or one of its checkpoints to `out`, and return that path.

    Args:
        format: "onnx" for one file, or "mmdet" for a folder that MMDetection opens without mmsrdet.
        int8: quantise the layers that can bear it.
        images: files and folders to check and calibrate on, if the run's data is gone.
    """
    from ..export.mmdet_files import export_mmdet
    from ..export.onnx_file import export_onnx

    if format not in ("onnx", "mmdet"):
        raise InputError(f"format is {format!r}; choose 'onnx' or 'mmdet'")
    if format == "mmdet" and (int8 or images):
        raise InputError("int8 and images go with format='onnx'")
    if format == "mmdet":
        return export_mmdet(RunFolder.open(run), out)
    sources = [images] if isinstance(images, str | Path) else images
    print(*export_onnx(RunFolder.open(run), out, int8=int8, images=sources), sep="\n")
    return Path(out).expanduser()
