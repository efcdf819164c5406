"""Each feature of `predict` and `export`, timed as a whole command and as a Python call, on small and large inputs."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import rasterio
from rasterio.transform import from_origin

from ..errors import InputError
from ..inference.predict_files import predict_files
from ..inference.run_data import sample_images
from ..progress import progress
from ..reports.tables import rows_of_cells
from ..runs.folder import RunFolder
from .collages import collages
from .turns import own_process

_TOOLS = Path(__file__).parents[1] / ".mim/tools"


class Load(NamedTuple):
    """So many `images`, or as many frames, of this size. The GeoTIFF file has about their whole area."""

    images: int
    width: int
    height: int


LOADS = dict(Small=Load(50, 400, 300), Large=Load(4, 2048, 2048))


class Feature(NamedTuple):
    """`options` are those of `predict_files`, and `flags` say the same to the command."""

    flags: str = ""
    options: dict[str, Any] = {}
    model: str = "run"  # this and `inputs` are names in the working folder
    inputs: str = "images"


FEATURES = {
    "predict RUN": Feature(),
    "RUN with no kept graph": Feature(model="bare"),
    "--runtime torch": Feature("--runtime torch", dict(runtime="torch")),
    "MODEL.onnx": Feature(model="model.onnx"),
    "MODEL.onnx in int8": Feature(model="int8.onnx"),
    "--no-pictures": Feature("--no-pictures", dict(pictures=False)),
    "--format yolo": Feature("--format yolo", dict(label_format="yolo")),
    "--format coco": Feature("--format coco", dict(label_format="coco")),
    "--format csv": Feature("--format csv", dict(label_format="csv")),
    "--tile 512": Feature("--tile 512", dict(tile=512)),
    "video": Feature(inputs="video.mp4"),
    "GeoTIFF": Feature(inputs="survey.tif"),
}


def _write_inputs(folder: Path, sources: Sequence[Path], load: Load) -> None:
    """Collages of the `sources`."""
    (folder / "images").mkdir(parents=True)
    with av.open(str(folder / "video.mp4"), "w") as video:
        stream = video.add_stream("h264", 25, dict(preset="veryfast"))
        stream.width, stream.height = load.width, load.height
        for number, pixels in enumerate(collages(sources, load.width, load.height, load.images)):
            cv2.imwrite(str(folder / f"images/{number}.jpg"), pixels)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="bgr24")))
        video.mux(stream.encode(None))
    side = round((load.images * load.width * load.height) ** 0.5)
    place = dict(crs="EPSG:32633", transform=from_origin(500_000, 6_000_000, 0.1, 0.1))
    with rasterio.open(folder / "survey.tif", "w", "GTiff", side, side, 3, dtype="uint8", tiled=True, **place) as file:
        file.write(next(collages(sources, side, side, 1)).transpose(2, 0, 1)[::-1])


def _seconds(work: Callable[[], object]) -> float:
    """With an empty cache of graphs."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["MMSRDET_CACHE"] = cache
        start = time.perf_counter()
        work()
        return time.perf_counter() - start


def _run_tool(name: str, *arguments: str | Path) -> None:
    done = subprocess.run([sys.executable, _TOOLS / f"{name}.py", *arguments], capture_output=True, text=True)
    if done.returncode:
        raise InputError(f"{name} failed: {done.stderr.strip()}")


def _predict(model: Path, inputs: Path, out: Path, options: dict[str, Any]) -> None:
    _, problems = predict_files(model, [inputs], out, **options)
    if problems:
        raise InputError(problems[0])


def _export(run: Path, out: Path, *, int8: bool) -> None:
    from ..export.onnx_file import export_onnx

    export_onnx(RunFolder.open(run), out, int8=int8)


def _copy_with_and_without_graph(run: RunFolder, folder: Path) -> None:
    """It also loads all the libraries, which the Python calls are timed without."""
    from ..inference.kept_graph import keep_graph

    for name in ("run", "bare"):
        (folder / name).mkdir()
        for file in filter(Path.is_file, run.path.glob("[!.]*")):
            shutil.copyfile(file, folder / name / file.name)
    keep_graph(RunFolder(folder / "run"))


def predict_speed_rows(
    run: RunFolder, loads: dict[str, Load] = LOADS, features: dict[str, Feature] = FEATURES
) -> list[list[str]]:
    """Seconds, from one timing each. An export's own input is the run's data, so it has only the first columns."""
    rows = []
    with tempfile.TemporaryDirectory() as name, own_process() as worker:
        folder = Path(name)

        def cells(load: str, command: Callable[[], None], call: Callable[[], None]) -> dict[str, str]:
            seconds = (worker.submit(_seconds, work).result() for work in (command, call))
            return {f"{load}, {way} (s)": f"{own:.2f}" for way, own in zip(["command", "API"], seconds, strict=True)}

        sources = sample_images(run, 64, split="val")
        for load in loads:
            _write_inputs(folder / load, sources, loads[load])
        worker.submit(_copy_with_and_without_graph, run, folder).result()
        exports = []
        for file, flags in {"model.onnx": [], "int8.onnx": ["--int8"]}.items():
            if any(feature.model == file for feature in features.values()):
                command = partial(_run_tool, "export", run.path, "--format", "onnx", "--out", folder / file, *flags)
                call = partial(_export, run.path, folder / f"again_{file}", int8=bool(flags))
                exports.append({"Feature": " ".join(["export", *flags]), **cells(next(iter(loads)), command, call)})
        for number, (title, feature) in enumerate(progress(features.items(), "Features")):
            rows.append({"Feature": title})
            for load in loads:
                model, inputs, out = folder / feature.model, folder / load / feature.inputs, folder / load / str(number)
                command = partial(_run_tool, "predict", model, inputs, "--out", out / "a", *feature.flags.split())
                rows[-1] |= cells(load, command, partial(_predict, model, inputs, out / "b", feature.options))
    return rows_of_cells([dict.fromkeys(rows[0], "") | row for row in rows + exports])
