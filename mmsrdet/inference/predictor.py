"""The Python API: load a run folder or an ONNX file, and call it on images."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar, overload

import numpy as np

from ..datasets.images import check_size, inspect, read_image, to_bgr8
from ..datasets.sizing import TILE_SIDE, WHOLE_SIDE
from ..errors import InputError
from ..files import PathLike
from ..progress import progress
from .found import Found, Model
from .tiling import check_tile, detect_in_tiles

Image = PathLike | np.ndarray
T = TypeVar("T")


def open_model(path: PathLike, device: str | None = None) -> Model:
    if Path(path).suffix.lower() == ".onnx":
        from .onnx_model import OnnxModel

        return OnnxModel(path, device)
    from ..runs.folder import RunFolder

    run = RunFolder.open(path)

    from .torch_model import TorchModel

    return TorchModel.of_run(run, device)


def load_image(image: Image) -> np.ndarray:
    if isinstance(image, np.ndarray):
        check_size("the array", *(*image.shape, 1, 1)[1::-1])
        return to_bgr8(image)
    if not isinstance(image, str | os.PathLike):
        raise InputError(f"an image is a path or a NumPy array, not a {type(image).__name__}")
    inspect(image, whole=False)
    return read_image(image)


def ahead(function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[Future[T]]:
    """`function` of each item, run in a thread one item before it is asked for."""
    with ThreadPoolExecutor(1) as pool:
        waiting: deque[Future[T]] = deque()
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > 1:
                yield waiting.popleft()
        yield from waiting


class Predictor:
    """Detects objects in paths, or in arrays as OpenCV reads them: grey, BGR or BGRA, with 8 or 16 bits.

    Args:
        model: a finished run folder or an exported `.onnx` file.
        tile: the side of the tiles, in the image's pixels. By default, as the run was validated.
        device: such as "cpu" or "cuda:0". By default a GPU, if the runtime has one.
    """

    def __init__(self, model: PathLike | Model, *, tile: int | None = None, device: str | None = None) -> None:
        if tile is not None:
            check_tile(tile)
        self.model = open_model(model, device) if isinstance(model, str | os.PathLike) else model
        self.tile = tile or self.model.tile

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.model.classes)

    @overload
    def __call__(self, images: Image) -> Found: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, images: Iterable[Image]) -> list[Found]: ...
    def __call__(self, images: Image | Iterable[Image]) -> Found | list[Found]:
        """The detections in one image, or a list of those in each of many."""
        if isinstance(images, str | np.ndarray) or not isinstance(images, Iterable):
            return self._detect([load_image(images)])[0]
        return list(self.each(images))

    def each(self, images: Iterable[Image]) -> Iterator[Found]:
        """The same, one image at a time and in flat memory."""
        return (found for _, found in self.with_pixels(future.result() for future in ahead(load_image, images)))

    def with_pixels(self, images: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, Found]]:
        """Each 8-bit BGR image and its detections. Neighbours of one size share a batch."""
        batch: list[np.ndarray] = []
        for image in images:
            if batch and image.shape != batch[0].shape:
                yield from zip(batch, self._detect(batch), strict=True)
                batch = []
            batch.append(image)
            if len(batch) >= self._batch_size(image):
                yield from zip(batch, self._detect(batch), strict=True)
                batch = []
        if batch:
            yield from zip(batch, self._detect(batch), strict=True)

    def _batch_size(self, image: np.ndarray) -> int:
        # A model that resizes to one size may be given far more pixels than the image has.
        pixels = image[..., 0].size * self.model.scale**2 if self.model.scale else max(image[..., 0].size, 1 << 20)
        return int(np.clip(self.model.batch_pixels // pixels, 1, 32))

    def _detect(self, images: Sequence[np.ndarray]) -> list[Found]:
        tile, scale = self.tile, self.model.scale
        if not tile and scale and images[0][..., 0].size * scale**2 > WHOLE_SIDE**2:
            tile = round(TILE_SIDE / scale)
        if tile and max(images[0].shape[:2]) > tile:
            return [detect_in_tiles(self._in_batches, image, tile) for image in images]
        return self.model(images)

    def _in_batches(self, tiles: Sequence[np.ndarray]) -> list[Found]:
        size = self._batch_size(tiles[0])
        starts = progress(range(0, len(tiles), size), "Tiles")
        return [found for start in starts for found in self.model(tiles[start : start + size])]
