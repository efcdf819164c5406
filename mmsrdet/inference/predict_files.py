"""The `predict` command: from files and folders to `results.json` and pictures."""

import json
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from ..errors import InputError
from ..files import PathLike, replacing
from ..progress import progress
from .drawing import draw_found
from .found import Found
from .image_files import find_images
from .predictor import Predictor, ahead, load_image


def _check_out(out: Path, images: dict[str, Path], overwrite: bool) -> None:
    if (out / "metrics.json").exists():
        raise InputError(f"{out}: is a run folder, whose results.json would be lost; choose another --out")
    if (out / "results.json").exists() and not overwrite:
        raise InputError(f"{out}: already holds results.json; add --overwrite, or choose another --out")
    pictures = (out / "pictures").resolve()
    if inside := next((path for path in images.values() if path.resolve().is_relative_to(pictures)), None):
        raise InputError(f"{inside}: is an input, and pictures are written to its folder; choose another --out")
    if not overwrite and pictures.is_dir() and any(pictures.iterdir()):
        raise InputError(f"{pictures}: is not empty; add --overwrite, or choose another --out")


def _picture_name(name: str, images: dict[str, Path]) -> str:
    """With .jpg added, as often as it takes to be no other image's."""
    picture = name if name.endswith(".jpg") else f"{name}.jpg"
    while picture != name and picture in images:
        picture = f"{picture.removesuffix('.jpg')}_.jpg"
    return picture


def _rows(found: Found, number: int, name: str, classes: dict[str, int]) -> Iterator[str]:
    names, ids = list(classes), list(classes.values())
    xywh = np.hstack([found.boxes[:, :2], found.boxes[:, 2:] - found.boxes[:, :2]]).astype(float).round(3)
    for box, score, label in zip(xywh.tolist(), found.scores.tolist(), found.labels.tolist(), strict=True):
        row = dict(image_id=number, file_name=name, category_id=ids[label], category_name=names[label])
        yield json.dumps(row | dict(bbox=box, score=round(score, 6)))


def predict_files(
    model: PathLike,
    sources: Sequence[PathLike],
    out: PathLike,
    *,
    tile: int | None = None,
    device: str | None = None,
    draw_above: float | None = 0.3,
    overwrite: bool = False,
) -> tuple[int, list[str]]:
    """Returns how many images were done, and why each other was not. An interruption keeps what was found."""
    out = Path(out).expanduser()
    images = find_images(sources, skip=out / "pictures")
    _check_out(out, images, overwrite)
    out.mkdir(parents=True, exist_ok=True)
    predictor = Predictor(model, tile=tile, device=device)
    problems: list[str] = []
    waiting: deque[tuple[int, str]] = deque()

    def readable() -> Iterator[np.ndarray]:
        loaded = zip(enumerate(images, 1), ahead(load_image, images.values()), strict=True)
        for identity, future in progress(loaded, "Images", len(images)):
            try:
                pixels = future.result()
            except (InputError, OSError) as error:
                problems.append(str(error))
            else:
                waiting.append(identity)
                yield pixels

    def draw(job: tuple[str, np.ndarray, Found]) -> None:
        name, pixels, found = job
        if draw_above is not None:
            path = out / "pictures" / _picture_name(name, images)
            path.parent.mkdir(parents=True, exist_ok=True)
            fits, encoded = cv2.imencode(
                ".jpg", draw_found(pixels, found[found.scores >= draw_above], predictor.classes)
            )
            path.write_bytes(encoded.data) if fits else problems.append(f"{path}: too large for a JPEG file")

    done, separator = 0, ""
    with replacing(out / "results.json") as partial, partial.open("w") as file:

        def written() -> Iterator[tuple[str, np.ndarray, Found]]:
            nonlocal done, separator
            for pixels, found in predictor.with_pixels(readable()):
                number, name = waiting.popleft()
                if rows := ",\n".join(_rows(found, number, name, predictor.model.classes)):
                    file.write(f"{separator}\n{rows}")
                    separator = ","
                done += 1
                yield name, pixels, found

        file.write("[")
        try:
            for future in ahead(draw, written()):
                if error := future.exception():
                    problems.append(f"a picture was not written: {error}")
        except KeyboardInterrupt:
            problems.append(f"interrupted after {done} of {len(images)} images")
        except (RuntimeError, MemoryError) as error:  # such as too little memory for one image
            problems.append(f"stopped at {waiting[0][1] if waiting else 'the next image'}: {error!r}")
        file.write("\n]\n")
    return done, problems
