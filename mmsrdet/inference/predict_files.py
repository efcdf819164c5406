"""The `predict` command: from files and folders to `results.json`, pictures and GeoJSON."""

import signal
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ..datasets.decoding import Bands
from ..datasets.images import inspect, is_tiff
from ..datasets.rasters import RasterValues
from ..datasets.windows import Windowed
from ..errors import InputError
from ..files import PathLike, replacing, write_text
from ..outputs import check_output
from ..progress import progress
from .drawing import draw_found
from .found import Found, Model
from .geojson import write_geojson
from .image_files import find_images
from .predictor import Predictor
from .prefetch import prefetch
from .results_file import ResultsFile

PICTURE_SIDE = 8192  # a larger image's picture is shrunk to this, which viewers can open
_PREVIEW_SIDE = 4096  # for an image that is read in windows
_FOLDERS = "pictures", "geojson"
_UNFINISHED = "unfinished.txt"


class _Opened(NamedTuple):
    number: int
    name: str
    path: Path
    orientation: int
    pixels: Windowed


def _check_out(out: Path, images: dict[str, Path], overwrite: bool) -> None:
    advice = "add --overwrite, or choose another --out"
    check_output(out / "results.json", replaces=_is_prediction if overwrite else None, advice=advice)
    check_output(out / _UNFINISHED, replaces=lambda path: b"results.json" in path.read_bytes())
    for folder in ((out / name).resolve() for name in _FOLDERS):
        if inside := next((path for path in images.values() if path.resolve().is_relative_to(folder)), None):
            raise InputError(f"{inside}: is an input, and results are written to its folder; choose another --out")
        if not overwrite and folder.is_dir() and any(folder.iterdir()):
            raise InputError(f"{folder}: is not empty; {advice}")


def _is_prediction(path: Path) -> bool:
    """Results are a JSON list. Labels, such as Label Studio's result files, are not."""
    with path.open("rb") as file:
        return file.read(64).lstrip().startswith(b"[")


def _picture_name(name: str, images: dict[str, Path]) -> str:
    """With .jpg added, as often as it takes to be no other image's."""
    picture = name if name.endswith(".jpg") else f"{name}.jpg"
    while picture != name and picture in images:
        picture = f"{picture.removesuffix('.jpg')}_.jpg"
    return picture


@contextmanager
def _sigterm_interrupts() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


class _Prediction:
    """One command's work. Whatever goes wrong with one image is put in `problems`, and the next is taken."""

    def __init__(self, predictor: Predictor, images: dict[str, Path], out: Path, draw_above: float | None) -> None:
        self.predictor, self.images, self.out, self.draw_above = predictor, images, out, draw_above
        self.results = ResultsFile(out / "results.json")
        self.done = 0
        self.problems: list[str] = []

    def run(self) -> None:
        for future in prefetch(self._write_extras, self._recorded()):
            future.result()

    @contextmanager
    def _reporting(self, path: Path, what: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.problems.append(str(error))
        except Exception as error:  # each runtime has its own error for too little memory
            self.problems.append(f"{path}: {what}: {type(error).__name__}: {str(error).strip()}")

    def _open(self, numbered: tuple[int, str]) -> _Opened | None:
        number, name = numbered
        path = self.images[name]
        with self._reporting(path, "not read"):
            return _Opened(number, name, path, inspect(path, whole=False).orientation, self.predictor.open(path))
        return None

    def _detected(self) -> Iterator[tuple[_Opened, Found]]:
        waiting: deque[_Opened] = deque()

        def readable() -> Iterator[Windowed]:
            for future in progress(prefetch(self._open, enumerate(self.images, 1)), "Images", len(self.images)):
                if image := future.result():
                    waiting.append(image)
                    yield image.pixels

        for batch in self.predictor.batches(readable()):
            yield from self._detect([waiting.popleft() for _ in batch])

    def _detect(self, batch: Sequence[_Opened]) -> list[tuple[_Opened, Found]]:
        """If a batch fails, each of its images is tried alone."""
        with self._reporting(batch[0].path, "not done") if len(batch) == 1 else suppress(Exception):
            return list(zip(batch, self.predictor.detect([image.pixels for image in batch]), strict=True))
        return [pair for image in batch for pair in self._detect([image])] if len(batch) > 1 else []

    def _recorded(self) -> Iterator[tuple[_Opened, Found]]:
        for image, found in self._detected():
            self.results.add(self._rows(image, found))
            self.done += 1
            yield image, found

    def _rows(self, image: _Opened, found: Found) -> Iterator[dict]:
        names, ids = self.predictor.classes, list(self.predictor.model.classes.values())
        frame = {} if image.orientation == 1 else dict(exif="applied" if self.predictor.decoding.exif else "ignored")
        corners = found.boxes.astype(float)
        xywh = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).round(3)
        for box, score, label in zip(xywh, found.scores.tolist(), found.labels.tolist(), strict=True):
            yield dict(
                image_id=image.number,
                file_name=image.name,
                category_id=ids[label],
                category_name=names[label],
                bbox=box.tolist(),
                score=round(score, 6),
                **frame,
            )

    def _write_extras(self, result: tuple[_Opened, Found]) -> None:
        image, found = result
        with self._reporting(image.path, "its GeoJSON was not written"):
            as_stored = image.orientation == 1 or not self.predictor.decoding.exif
            if as_stored and is_tiff(image.path) and (raster := RasterValues(image.path)).is_georeferenced:
                write_geojson(self.out / "geojson" / f"{image.name}.geojson", raster, found, self.predictor.classes)
        if self.draw_above is None:
            return
        with self._reporting(image.path, "its picture was not written"):
            side = PICTURE_SIDE if isinstance(image.pixels, np.ndarray) else _PREVIEW_SIDE
            shown = found[found.scores >= self.draw_above]
            picture = draw_found(image.pixels, shown, self.predictor.classes, max_side=side)
            with replacing(self.out / "pictures" / _picture_name(image.name, self.images)) as partial:
                partial.write_bytes(cv2.imencode(".jpg", picture)[1].data)


def predict_files(
    model: PathLike | Model,
    sources: Sequence[PathLike],
    out: PathLike,
    *,
    tile: int | None = None,
    device: str | None = None,
    bands: Bands | None = None,
    exif: bool | None = None,
    draw_above: float | None = 0.3,
    overwrite: bool = False,
) -> tuple[int, list[str]]:
    """Returns how many images were done, and why each other was not.

    Each image's results are on disk before the next is started. `unfinished.txt` lies beside them until the end.
    """
    out = Path(out).expanduser()
    images = find_images(sources, skip=out / "pictures")
    _check_out(out, images, overwrite)
    predictor = Predictor(model, tile=tile, device=device, bands=bands, exif=exif)
    work = _Prediction(predictor, images, out, draw_above)
    write_text(out / _UNFINISHED, f"predict has not finished: results.json may lack some of {len(images)} images.\n")
    try:
        with _sigterm_interrupts():
            work.run()
    except KeyboardInterrupt:
        work.problems.append(f"interrupted after {work.done} of {len(images)} images")
    else:
        (out / _UNFINISHED).unlink()
    if not work.results.path.exists():
        work.results.add([])
    return work.done, work.problems
