"""Images of any size that are filled with real ones, so that objects keep their size and density."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, cycle
from pathlib import Path

import cv2
import numpy as np

from ..datasets.cells import cell_at
from ..datasets.decoding import Decoding
from ..datasets.images import open_record
from ..datasets.records import Box, Labels, Record
from ..datasets.windows import Windowed, size_of
from ..inference.predictor import load_image

_MOST_LABELLED_PIXELS = 5e7


def _pasted(images: Iterator[Windowed], width: int, height: int) -> tuple[np.ndarray, list[tuple[int, int]]]:
    """A canvas, filled row by row until it is full or the images end, and the (left, top) of each image on it."""
    canvas, corners = np.zeros((height, width, 3), np.uint8), []
    left = top = bottom = 0
    while top < height and (image := next(images, None)) is not None:
        part_width, part_height = np.minimum(size_of(image), (width - left, height - top)).tolist()
        canvas[top : top + part_height, left : left + part_width] = image[:part_height, :part_width]
        corners.append((left, top))
        left, bottom = left + part_width, max(bottom, top + part_height)
        if left == width:
            left, top = 0, bottom
    return canvas, corners


def collages(paths: Sequence[Path], width: int, height: int, count: int) -> Iterator[np.ndarray]:
    """Each starts at another of the images, and repeats them if need be."""
    for number in range(count):
        start = number * len(paths) // count
        yield _pasted(map(load_image, chain(paths[start:], cycle(paths))), width, height)[0]


def _boxes_at(record: Record, left: int, top: int, width: int, height: int) -> Iterable[Box]:
    """An object of which the collage's edge leaves too little becomes an ignored region."""
    boxes = record.visible()
    shifted = np.reshape([box.corners for box in boxes], (-1, 4)) + np.tile((left, top), 2)
    cell = cell_at(np.array([0, 0, width, height]), shifted)
    for place, corners, cut in zip(cell.places, cell.boxes.tolist(), cell.cut.tolist(), strict=True):
        yield boxes[place]._replace(corners=tuple(corners), ignore=cut or boxes[place].ignore)


def labelled_collages(labels: Labels, decoding: Decoding, width: int, height: int, folder: Path) -> Labels:
    """Writes collages that show each image of `labels` once, or as many as fill 50 million pixels."""
    made, waiting = Labels(f"collages of {labels.source}", labels.classes), labels.records
    while waiting and len(made.records) * width * height < _MOST_LABELLED_PIXELS:
        pixels, corners = _pasted((open_record(record, decoding) for record in waiting), width, height)
        boxes = [_boxes_at(record, *corner, width, height) for record, corner in zip(waiting, corners, strict=False)]
        number = len(made.records) + 1
        cv2.imwrite(path := str(folder / f"{number}.png"), pixels)
        made.records.append(Record(number, path, width, height, boxes=list(chain.from_iterable(boxes))))
        waiting = waiting[len(corners) :]
    return made
