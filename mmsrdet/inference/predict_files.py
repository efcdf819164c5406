"""The `predict` command: from images, videos and folders to `results.json`, pictures, GeoJSON and labels."""

import re
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from ..datasets.images import from_array, inspect, is_tiff
from ..datasets.rasters import RasterValues
from ..errors import InputError
from ..files import PathLike, replacing, write_text
from ..outputs import check_output
from ..progress import progress
from .drawing import draw_found
from .found import Found, Model
from .geojson import write_geojson
from .image_files import find_images, is_video
from .label_writers import LabelWriter, earlier_data_sets, writer_for
from .opened import UNREAD, Opened
from .predictor import Predictor
from .prefetch import prefetch, read_ahead
from .ranks import ALONE, LostRank, Ranks
from .results_file import ResultsFile

_Detected = tuple[Opened, Found]

PICTURE_SIDE = 8192  # a larger image's picture is shrunk to this, which viewers can open
_PREVIEW_SIDE = 4096  # for an image that is read in windows
_FOLDERS = "pictures", "geojson"
_UNFINISHED = "unfinished.txt"


class _Result(NamedTuple):
    """What the ranks tell each other of an image."""

    number: int
    name: str
    orientation: int
    found: Found


def _check_out(out: Path, files: dict[str, Path], overwrite: bool) -> None:
    advice = "add --overwrite, or choose another --out"
    check_output(out / "results.json", replaces=_is_prediction if overwrite else None, advice=advice)
    check_output(out / _UNFINISHED, replaces=lambda path: b"results.json" in path.read_bytes())
    for folder in ((out / name).resolve() for name in _FOLDERS):
        if inside := next((path for path in files.values() if path.resolve().is_relative_to(folder)), None):
            raise InputError(f"{inside}: is an input, and results are written to its folder; choose another --out")
        if folder.is_dir() and any(folder.iterdir()):
            if not overwrite:
                raise InputError(f"{folder}: is not empty; {advice}")
            if not (out / "results.json").is_file():
                raise InputError(f"{folder}: is not empty, and predict did not write it; choose another --out")


def _is_prediction(path: Path) -> bool:
    """By how its first row begins. Label Studio's export and other detectors' results are JSON lists too."""
    with path.open("rb") as file:
        return re.match(rb'\[\s*(\]|\{"image_id": \d+, "file_name": )', file.read(256)) is not None


def _picture_name(name: str, files: dict[str, Path], suffix: str) -> str:
    """With `suffix` added, and as many underscores as it takes to be no other file's."""
    picture = name if name.endswith(suffix) else name + suffix
    while picture != name and picture in files:
        picture = f"{picture.removesuffix(suffix)}_{suffix}"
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


def _write_behind[Item](write: Callable[[Item], None], items: Iterable[Item]) -> None:
    """`write` each item in a thread while the next is made. Even on an interruption, what was begun is finished."""
    with closing(prefetch(write, items)) as futures:
        for future in futures:
            future.result()


class _Prediction:
    """One rank's work. Whatever goes wrong with one file is put in `problems`, and the next is taken.

    The ranks share the images, or their tiles if there are fewer images than ranks, and the frames of each video.
    Each draws the images that it opened. All else is written by the first rank, in the order of one process.
    """

    def __init__(
        self,
        predictor: Predictor,
        files: dict[str, Path],
        out: Path,
        ranks: Ranks,
        *,
        pictures: bool,
        labels: LabelWriter | None,
    ) -> None:
        self.predictor, self.files, self.out, self.pictures, self.labels = predictor, files, out, pictures, labels
        self.images = [name for name in files if not is_video(name)]
        self.ranks = ranks
        self.by_image, self.by_tile = (ranks, ALONE) if len(self.images) >= ranks.count else (ALONE, ranks)
        self.last_id = len(self.images)  # frames are numbered after the images
        self.results = ResultsFile(out / "results.json")
        self.done = 0
        self.problems: list[str] = []

    def run(self) -> None:
        try:
            _write_behind(self._write_extras, self._recorded_images())
            for name in filter(is_video, self.files):
                with self._reporting(self.files[name], "not done"):
                    self._do_video(name)
                    self.done += 1
        finally:
            if self.labels:
                self.labels.close()
        self.problems = list(dict.fromkeys(chain.from_iterable(self.ranks.gather(self.problems, "the end"))))

    @contextmanager
    def _reporting(self, path: Path, what: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.problems.append(str(error))
        except Exception as error:  # each runtime has its own error for too little memory
            self.problems.append(f"{path}: {what}: {type(error).__name__}: {str(error).strip()}")

    def _open(self, numbered: tuple[int, str]) -> Opened | None:
        number, name = numbered
        path = self.files[name]
        with self._reporting(path, "not read"):
            orientation = inspect(path, whole=False).orientation
            return Opened(number, name, path, self.predictor.open(path), orientation=orientation)
        return None

    def _detected(self, numbered: Sequence[tuple[int, str]]) -> Iterator[_Detected]:
        futures = progress(prefetch(self._open, numbered), "Images", len(numbered))
        readable = filter(None, (future.result() for future in futures))
        for batch in self.predictor.batches(readable, lambda image: image.pixels):
            yield from self._detect_or_report(batch)

    def _recorded_images(self) -> Iterator[_Detected]:
        """Those that this rank has more to write about, each once its rows are on disk."""
        numbered = list(self.by_image.share(enumerate(self.images, 1)))
        opened: dict[int, Opened] = {}

        def own_results() -> Iterator[_Result | None]:
            numbers = (number for number, _ in numbered)
            for image, found in self._detected(numbered):
                while next(numbers) != image.number:
                    yield None  # an image that failed still has its turn
                opened[image.number] = image
                yield _Result(image.number, image.name, image.orientation, found)

        for number, name, orientation, found in filter(None, self.by_image.in_turn(own_results(), "the images")):
            image = opened.pop(number, None) or Opened(number, name, self.files[name], UNREAD, orientation)
            self._record([(image, found)])
            self.done += 1
            if self.by_tile.leads:
                yield image, found

    def _record(self, detected: Iterable[_Detected]) -> None:
        if self.ranks.leads:
            self.results.add(chain.from_iterable(self._rows(image, found) for image, found in detected))

    def _detect(self, batch: Sequence[Opened]) -> list[_Detected]:
        self.by_tile.gather(None, batch[0].name)  # in case some rank could not open an earlier image
        return list(zip(batch, self.predictor.detect([image.pixels for image in batch], self.by_tile), strict=True))

    def _detect_or_report(self, batch: Sequence[Opened]) -> list[_Detected]:
        """If a batch fails, each of its images is tried alone."""
        with self._reporting(batch[0].path, "not done") if len(batch) == 1 else suppress(Exception):
            return self._detect(batch)
        return [pair for image in batch for pair in self._detect_or_report([image])] if len(batch) > 1 else []

    def _do_video(self, name: str) -> None:
        """Three batches of frames are in hand: one is decoded, one is in the detector, and one is drawn and encoded."""
        from .video import VideoReader, VideoWriter  # PyAV is loaded only where it is needed

        path, annotated = self.files[name], self.out / "pictures" / _picture_name(name, self.files, ".mp4")

        def frames() -> Iterator[Opened]:
            for frame in progress(reader.frames(), name, reader.length):
                self.last_id += 1
                pixels = from_array(frame.pixels, self.predictor.decoding, path)
                yield Opened(self.last_id, name, path, pixels, frame=frame.number, time=frame.time)

        def write(batch: list[_Detected]) -> None:
            for image, found in batch:
                shown = self.predictor.confident(found)
                if self.labels:
                    self.labels.add(image, shown)
                if self.pictures and self.ranks.leads:
                    writer.add(draw_found(image.pixels, shown, self.predictor.classes), image.time)

        with (
            closing(VideoReader(path)) as reader,
            closing(VideoWriter(annotated, reader)) as writer,
            closing(read_ahead(self.predictor.batches(frames(), lambda image: image.pixels))) as batches,
        ):
            _write_behind(write, self._recorded_frames(batches, name))
            reader.check_whole()

    def _recorded_frames(self, batches: Iterator[list[Opened]], name: str) -> Iterator[list[_Detected]]:
        """Every rank decodes all the frames, and detects in its share of the batches."""
        waiting: deque[list[Opened]] = deque()

        def own_results() -> Iterator[list[Found]]:
            while group := list(islice(batches, self.ranks.count)):
                waiting.extend(group)
                for batch in self.ranks.share(group):
                    yield self.predictor.detect([image.pixels for image in batch])

        for results in self.ranks.in_turn(own_results(), name):
            detected = list(zip(waiting.popleft(), results, strict=True))
            self._record(detected)
            yield detected

    def _rows(self, image: Opened, found: Found) -> Iterator[dict]:
        names, ids = self.predictor.classes, list(self.predictor.model.classes.values())
        extras: dict[str, str | float] = {}
        if image.frame is not None:
            extras |= dict(frame=image.frame, time=round(image.time, 3))
        if image.orientation != 1:
            extras["exif"] = "applied" if self.predictor.decoding.exif else "ignored"
        for box, score, label in zip(found.xywh(), found.scores.tolist(), found.labels.tolist(), strict=True):
            yield dict(
                image_id=image.number,
                file_name=image.name,
                category_id=ids[label],
                category_name=names[label],
                bbox=box.tolist(),
                score=round(score, 6),
                **extras,
            )

    def _write_extras(self, result: _Detected) -> None:
        image, found = result
        shown = self.predictor.confident(found)
        if self.labels:
            with self._reporting(image.path, "its labels were not written"):
                pixels = self.predictor.open(image.path) if image.pixels is UNREAD else image.pixels
                self.labels.add(image._replace(pixels=pixels), shown)
        if image.pixels is UNREAD:
            return
        with self._reporting(image.path, "its GeoJSON was not written"):
            as_stored = image.orientation == 1 or not self.predictor.decoding.exif
            if as_stored and is_tiff(image.path) and (raster := RasterValues(image.path)).is_georeferenced:
                write_geojson(self.out / "geojson" / f"{image.name}.geojson", raster, found, self.predictor.classes)
        if not self.pictures:
            return
        with self._reporting(image.path, "its picture was not written"):
            side = PICTURE_SIDE if isinstance(image.pixels, np.ndarray) else _PREVIEW_SIDE
            picture = draw_found(image.pixels, shown, self.predictor.classes, max_side=side)
            with replacing(self.out / "pictures" / _picture_name(image.name, self.files, ".jpg")) as partial:
                partial.write_bytes(cv2.imencode(".jpg", picture)[1].data)


def predict_files(
    model: PathLike | Model,
    sources: Sequence[PathLike],
    out: PathLike,
    *,
    pictures: bool = True,
    label_format: str | None = None,
    overwrite: bool = False,
    ranks: Ranks = ALONE,
    **options: Any,
) -> tuple[int, list[str]]:
    """Returns how many images and videos were done, and why each other was not.

    The results of each image or frame are on disk before the next is started. `unfinished.txt` lies beside them until
    the end. `label_format` is "yolo", "coco" or "csv", and the `options` are `Predictor`'s.
    """
    out = Path(out).expanduser()
    writer = writer_for(label_format) if label_format and ranks.leads else None
    with ranks.agreeing("the inputs"):
        files = find_images(sources, videos=True, skip=[out / "pictures", *earlier_data_sets(out)])
        if ranks.leads:
            _check_out(out, files, overwrite)
        if writer:
            writer.check(out, overwrite=overwrite)
        predictor = Predictor(model, **options)
    if any(theirs != list(files) for theirs in ranks.gather(list(files), "the names")):
        raise InputError("the ranks found different files; every machine needs all the inputs, under the same names")
    labels = writer(out, predictor.model.classes) if writer else None
    work = _Prediction(predictor, files, out, ranks, pictures=pictures, labels=labels)
    total = f"{len(files)} {'files' if any(map(is_video, files)) else 'images'}"
    if ranks.leads:
        write_text(out / _UNFINISHED, f"predict has not finished: results.json may lack some of {total}.\n")
    try:
        with _sigterm_interrupts():
            work.run()
    except KeyboardInterrupt:
        work.problems.append(f"interrupted after {work.done} of {total}")
    except LostRank as error:
        work.problems.append(f"stopped after {work.done} of {total}, as {error}")
    else:
        if ranks.leads:
            (out / _UNFINISHED).unlink()
    if ranks.leads and not work.results.path.exists():
        work.results.add([])
    return work.done, work.problems
