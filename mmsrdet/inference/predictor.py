"""The Python API: load a run folder or an ONNX file, and call it on images."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import overload

import numpy as np
import PIL.Image

from ..datasets.cells import SURVEY_SIDE, TILE_SIDE
from ..datasets.decoding import PLAIN, Bands, Decoding
from ..datasets.images import from_array, open_image, read_image
from ..datasets.sizing import WHOLE_SIDE
from ..datasets.windows import Windowed, size_of
from ..errors import InputError
from ..evaluation.thresholds import by_label
from ..files import PathLike
from .devices import device_for_torch
from .found import Found, Model
from .image_files import is_video
from .pil_images import pixels_of_pil
from .prefetch import prefetch
from .ranks import ALONE, Ranks
from .tiling import Tiler, check_tile

Image = PathLike | np.ndarray | PIL.Image.Image

RUNTIMES = "auto", "torch"

_SMALL_TILE = 512  # in the network's pixels: what fixed caps are sure to have room for
_CONFIDENT = 0.3
_CROWD = 5  # fewer confident detections than this have not used up any cap


def open_model(path: PathLike, device: str | None = None, runtime: str = "auto") -> Model:
    """The options are `Predictor`'s."""
    if runtime not in RUNTIMES:
        raise InputError(f"the runtime {runtime!r} is not one of {', '.join(RUNTIMES)}")
    if Path(path).suffix.lower() == ".onnx":
        from .onnx_model import OnnxModel

        if runtime == "torch":
            raise InputError(f"{path}: an ONNX file cannot run in PyTorch; give its run folder")
        return OnnxModel(path, device)

    from ..runs.folder import RunFolder

    run = RunFolder.open(path)
    if runtime == "auto" and str(device or device_for_torch()) == "cpu":
        from .kept_graph import quickest_on_cpu

        return quickest_on_cpu(run)

    from .torch_model import TorchModel

    return TorchModel.of_run(run, device)


def load_image(image: PathLike | np.ndarray, decoding: Decoding = PLAIN) -> np.ndarray:
    """All of a file or an array, as (H, W, 3) 8-bit BGR."""
    return from_array(image, decoding) if isinstance(image, np.ndarray) else read_image(image, decoding)


def _count_sure(found: Found) -> int:
    return int((found.scores >= _CONFIDENT).sum())


class Predictor:
    """Detects objects in paths, PIL images or arrays.

    An array may have any depth. It is grey, BGR or BGRA as OpenCV reads it, or has more bands.

    Args:
        model: a run folder, one of its checkpoints or an exported `.onnx` file.
        score_thr: the least score of a detection. By default, all that the model gives are kept, as AP needs.
        tile: the longest side of a tile, in the image's pixels. By default, as the run was validated, and otherwise
            only for images that are too large to see whole.
        sparse: for images that are mostly empty ground. It skips each tile in which nothing is found at half the size.
        device: such as "cpu" or "cuda:0". By default a GPU, if the runtime has one.
        runtime: "torch" runs a run in PyTorch. By default it runs in ONNX Runtime on the CPU, if it can.
        bands: the three bands to use as red, green and blue, counted from 1. By default, as in training.
        exif: whether to turn a file or a PIL image as its EXIF orientation says. By default, as in training.
    """

    def __init__(
        self,
        model: PathLike | Model,
        *,
        score_thr: float | None = None,
        tile: int | None = None,
        sparse: bool = False,
        device: str | None = None,
        runtime: str = "auto",
        bands: Bands | None = None,
        exif: bool | None = None,
    ) -> None:
        if tile is not None:
            check_tile(tile)
        if score_thr is not None and not 0 <= score_thr <= 1:
            raise InputError(f"score_thr must be from 0 to 1, not {score_thr}")
        self.score_thr, self.sparse = score_thr, sparse
        self.model = open_model(model, device, runtime) if isinstance(model, str | os.PathLike) else model
        if sparse and not self.model.scale:
            raise InputError("sparse saves nothing with this model, which resizes every image to one size")
        self.tile = tile or self.model.tile
        trained = self.model.decoding
        self.decoding = replace(trained, bands=bands or trained.bands, exif=trained.exif if exif is None else exif)

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.model.classes)

    def confident(self, found: Found) -> Found:
        """The detections that pictures show: those from `score_thr`, or else from their class's best-F1 threshold."""
        if self.score_thr is not None:
            return found.above(self.score_thr)
        return found[found.scores >= by_label(self.model.thresholds, self.classes)[found.labels]]

    @overload
    def __call__(self, images: Image) -> Found: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, images: Iterable[Image]) -> list[Found]: ...
    def __call__(self, images: Image | Iterable[Image]) -> Found | list[Found]:
        """The detections in one image, or a list of those in each of many."""
        if isinstance(images, str | np.ndarray) or not isinstance(images, Iterable):
            return self.detect([self.open(images)])[0]
        return list(self.each(images))

    def each(self, images: Iterable[Image]) -> Iterator[Found]:
        """The same, one image at a time and in flat memory."""
        # The iterator may close a PIL image, or move it to its next frame, before another thread could read it.
        settled = map(self._without_pil, images)
        return self.each_opened(future.result() for future in prefetch(self.open, settled))

    def open(self, image: Image) -> Windowed:
        """The image as the model is to see it. A large TIFF file is decoded only as it is sliced."""
        image = self._without_pil(image)
        if isinstance(image, np.ndarray):
            return from_array(image, self.decoding)
        if not isinstance(image, str | os.PathLike):
            raise InputError(f"an image is a path, a PIL image or a NumPy array, not a {type(image).__name__}")
        if is_video(image):
            raise InputError(f"{image}: is a video; give the predictor its frames, or use the predict command")
        return open_image(image, self.decoding)

    def each_opened(self, images: Iterable[Windowed]) -> Iterator[Found]:
        for batch in self.batches(images, lambda image: image):
            yield from self.detect(batch)

    def batches[Item](self, items: Iterable[Item], pixels_of: Callable[[Item], Windowed]) -> Iterator[list[Item]]:
        """Neighbours of one size, as many as the model gains from seeing at once."""
        batch: list[Item] = []
        for item in items:
            image = pixels_of(item)
            if batch and image.shape != pixels_of(batch[0]).shape:
                yield batch
                batch = []
            batch.append(item)
            if len(batch) >= self._batch_size(*size_of(image)):
                yield batch
                batch = []
        if batch:
            yield batch

    def detect(self, batch: Sequence[Windowed], ranks: Ranks = ALONE) -> list[Found]:
        """The detections in opened images of one size. The `ranks` all have these images, and share their tiles."""
        results = self._detect_all(batch, ranks)
        return results if self.score_thr is None else [found.above(self.score_thr) for found in results]

    def _without_pil(self, image: Image) -> PathLike | np.ndarray:
        return pixels_of_pil(image, exif=self.decoding.exif) if isinstance(image, PIL.Image.Image) else image

    def _detect_all(self, batch: Sequence[Windowed], ranks: Ranks) -> list[Found]:
        width, height = size_of(batch[0])
        if tile := self._tile_for(width, height):
            return [self._in_tiles(image, tile, ranks) for image in batch]
        results = self.model([image[:, :] for image in batch])
        return [self._past_fixed_caps(image, found) for image, found in zip(batch, results, strict=True)]

    def _batch_size(self, width: int, height: int) -> int:
        # A model that resizes to one size may be given far more pixels than the image has.
        pixels = width * height * self.model.scale**2 if self.model.scale else max(width * height, 1 << 20)
        return int(np.clip(self.model.batch_pixels // pixels, 1, 32))

    def _tile_for(self, width: int, height: int) -> int | None:
        if self.tile:
            return self.tile if max(width, height) > self.tile else None
        if not (scale := self.model.scale):
            return TILE_SIDE if width * height >= SURVEY_SIDE**2 else None
        if width * height * scale**2 <= WHOLE_SIDE**2:
            return None
        return round((_SMALL_TILE if self.model.fixed_caps else TILE_SIDE) / scale)

    def _in_tiles(self, image: Windowed, tile: int, ranks: Ranks = ALONE) -> Found:
        return Tiler(self.model, tile, self._batch_size(tile, tile), self.sparse, ranks)(image)

    def _past_fixed_caps(self, image: Windowed, found: Found) -> Found:
        """`found`, unless small tiles show that the model's caps have cut it short.

        The size of image that the caps were made for is not known, so a result that they have not harmed is kept.
        """
        (width, height), scale = size_of(image), self.model.scale
        if self.tile or not self.model.fixed_caps or not scale:
            return found
        if width * height * scale**2 <= 1.5 * _SMALL_TILE**2 or _count_sure(found) < _CROWD:
            return found
        in_tiles = self._in_tiles(image, round(_SMALL_TILE / scale))
        return in_tiles if _count_sure(in_tiles) > 1.05 * _count_sure(found) + 2 else found
