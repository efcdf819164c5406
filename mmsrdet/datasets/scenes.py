"""Generated road scenes. Their signs run from 8 to 100 px, and three classes differ only in their digits."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..files import PathLike, filling, write_json
from ..outputs import check_new_folder
from ..progress import progress

CLASSES = ("limit_30", "limit_5", "limit_100", "no_entry", "warning")
SIGN_SIDES = (8, 100)
_RED, _WHITE, _BLACK = (200, 30, 35), (245, 245, 240), (20, 20, 20)
_FINE = 4  # signs are placed on a grid this much finer than the pixels


@cache
def _sign(name: str) -> np.ndarray:
    """The sign as BGRA, filling a 256 px square. Any name not in CLASSES is lettered on a blue plate."""
    image = Image.new("RGBA", (256, 256))
    draw = ImageDraw.Draw(image)

    def letter(text: str, y: int, colour: tuple[int, int, int]) -> None:
        draw.text((128, y), text, colour, ImageFont.load_default(130 if len(text) < 3 else 100), "mm", stroke_width=4)

    if name.startswith("limit_"):
        draw.ellipse((0, 0, 255, 255), _WHITE, _RED, 30)
        letter(name.removeprefix("limit_"), 128, _BLACK)
    elif name == "no_entry":
        draw.ellipse((0, 0, 255, 255), _RED)
        draw.rectangle((40, 104, 215, 151), _WHITE)
    elif name == "warning":
        draw.polygon([(128, 0), (255, 255), (0, 255)], _WHITE, _RED, 28)
        letter("!", 165, _BLACK)
    else:
        draw.rounded_rectangle((0, 0, 255, 255), 30, (30, 80, 170))
        letter(name, 128, _WHITE)
    return np.asarray(image)[..., [2, 1, 0, 3]].astype(np.float32)


def _street(rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    def colour(*base: int, spread: int = 25) -> list[float]:
        return np.clip(np.array(base) + rng.integers(-spread, spread, 3), 0, 255).tolist()

    horizon, middle = int(height * rng.uniform(0.4, 0.65)), int(width * rng.uniform(0.3, 0.7))
    image = np.empty((height, width, 3), np.uint8)
    image[:horizon] = np.linspace(colour(220, 165, 120), colour(225, 215, 205), horizon)[:, None]
    image[horizon:] = colour(70, 125, 90)
    for _ in range(rng.integers(4, 10)):
        x, wide, tall = (int(v) for v in rng.integers([-20, 15, 10], [width, 60, int(horizon * 0.8)]))
        cv2.rectangle(image, (x, horizon - tall), (x + wide, horizon), colour(130, 130, 145, spread=45), -1)
        window = colour(190, 190, 180, spread=60)
        for y in range(horizon - tall + 4, horizon - 6, 9):
            for left in range(x + 3, x + wide - 4, 8):
                cv2.rectangle(image, (left, y), (left + 3, y + 4), window, -1)
    for _ in range(rng.integers(3, 9)):
        centre = int(rng.integers(width)), horizon - int(rng.integers(0, 14))
        cv2.circle(image, centre, int(rng.integers(5, 18)), colour(45, 105, 50), -1, cv2.LINE_AA)
    road = np.array([(middle - 4, horizon), (middle + 4, horizon), (width * 9 // 10, height), (width // 10, height)])
    cv2.fillPoly(image, [road], colour(90, 90, 90, spread=8), cv2.LINE_AA)
    cv2.line(image, (middle, horizon), (width // 2, height), colour(225, 225, 225), 1, cv2.LINE_AA)
    for _ in range(rng.integers(0, 4)):  # tail lights: red and round, but not signs
        centre = int(rng.integers(width)), int(rng.integers(horizon, height))
        cv2.circle(image, centre, int(rng.integers(2, 7)), colour(40, 40, 200), -1, cv2.LINE_AA)
    return image.astype(np.float32)


def _paste(image: np.ndarray, sign: np.ndarray, box: np.ndarray) -> None:
    """Draw `sign` into `box`, which is (x, y, w, h) on the fine grid."""
    x, y, w, h = box.tolist()
    left, top, right, bottom = x // _FINE, y // _FINE, -(-(x + w) // _FINE), -(-(y + h) // _FINE)
    fine = np.zeros(((bottom - top) * _FINE, (right - left) * _FINE, 4), np.float32)
    fine[y % _FINE :, x % _FINE :][:h, :w] = cv2.resize(sign, (w, h), interpolation=cv2.INTER_AREA)
    patch = cv2.resize(fine, (right - left, bottom - top), interpolation=cv2.INTER_AREA)
    image[top:bottom, left:right] = image[top:bottom, left:right] * (1 - patch[..., 3:] / 255) + patch[..., :3]


def draw_scene(rng: np.random.Generator, width: int, height: int) -> tuple[np.ndarray, list[tuple[int, list[float]]]]:
    """A BGR image, and the class index and (x, y, w, h) of each sign."""
    image = _street(rng, width, height)
    placed: list[np.ndarray] = []
    signs = []
    for _ in range(rng.integers(6, 13)):
        low, high = SIGN_SIDES
        side = min(low * (high / low) ** rng.uniform() ** 1.4, width - 1, height - 1)
        size = np.round(np.array([side * rng.uniform(0.88, 1), side]) * _FINE).astype(int)
        box = np.concatenate([rng.integers(np.array([width, height]) * _FINE - size), size])
        if any(((box[:2] < other[:2] + other[2:]) & (other[:2] < box[:2] + box[2:])).all() for other in placed):
            continue
        placed.append(box)
        label = int(rng.integers(len(CLASSES) + 1))
        name = CLASSES[label] if label < len(CLASSES) else str(rng.choice(["P", "30", "H"]))
        light = np.float32(rng.uniform(0.7, 1.0))
        _paste(image, _sign(name) * np.array([light, light, light, 1], np.float32), box)
        if label < len(CLASSES):
            signs.append((label, (box / _FINE).tolist()))
    image = cv2.GaussianBlur(image, (3, 3), rng.uniform(0.2, 0.6))
    noise = rng.standard_normal(image.shape, np.float32) * rng.uniform(1, 5)
    return np.clip(image + noise, 0, 255).astype(np.uint8), signs


def write_scenes(folder: PathLike, *, train: int, val: int, size: tuple[int, int] = (256, 160), seed: int = 0) -> None:
    """Write `train.json`, `val.json` and `images/` as COCO, into a new or empty folder.

    An image depends only on the seed, its split and its number.
    """
    with filling(check_new_folder(folder, advice="move it away, or choose another place")) as partial:
        _write_splits(partial, {"train": train, "val": val}, size, seed)


def _write_splits(folder: Path, counts: dict[str, int], size: tuple[int, int], seed: int) -> None:
    (folder / "images").mkdir()
    for stream, (split, count) in enumerate(counts.items()):
        images: list[dict] = []
        annotations: list[dict] = []
        for number in progress(range(1, count + 1), f"Drawing {split} scenes"):
            image, signs = draw_scene(np.random.default_rng([seed, stream, number]), *size)
            name = f"{split}_{number:06}.jpg"
            cv2.imencode(".jpg", image)[1].tofile(folder / "images" / name)
            images.append(dict(id=number, file_name=name, width=size[0], height=size[1]))
            for label, box in signs:
                annotation = dict(image_id=number, category_id=label + 1, bbox=box, area=box[2] * box[3], iscrowd=0)
                annotations.append(dict(id=len(annotations) + 1, **annotation))
        categories = [dict(id=index + 1, name=name) for index, name in enumerate(CLASSES)]
        write_json(folder / f"{split}.json", dict(images=images, annotations=annotations, categories=categories))
