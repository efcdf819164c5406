"""Checking labels against their image files, and listing what is wrong."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from ..errors import InputError
from ..progress import progress
from .decoding import Bands
from .frames import settle_frame
from .images import inspect
from .records import Labels, Record

_CHUNK = 64


def _problem(record: Record, decode: bool) -> str | None:
    if record.no_image:
        return record.no_image
    try:
        header = inspect(record.path, whole=decode, bands=record.bands)
    except InputError as error:
        return str(error)
    stated, width, height = (record.width, record.height), header.width, header.height
    if not all(stated):
        record.width, record.height, record.size_stated = width, height, False
    elif stated != (width, height) and not (header.turned and stated == (height, width)):
        return f"{record.path}: the image is {width}×{height}, but {record.label_file} says {stated[0]}×{stated[1]}"
    record.orientation, record.thumbnail = header.orientation, header.thumbnail
    return None


def check_images(labels: Labels, *, bands: Bands | None = None, exif: bool | None = None, decode: bool = True) -> None:
    """Fill in what each record lacks, and add what is found to `labels`. Without `decode`, only headers are read."""
    for record in labels.records:
        record.bands = bands
    chunks = [labels.records[start : start + _CHUNK] for start in range(0, len(labels.records), _CHUNK)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(lambda chunk: [_problem(record, decode) for record in chunk], chunks)
        problems = [problem for chunk in progress(results, "Checking images", len(chunks)) for problem in chunk]
    labels.errors = list(dict.fromkeys(labels.errors + [problem for problem in problems if problem]))
    settle_frame(labels, exif)
    for record, problem in zip(labels.records, problems, strict=True):
        if problem:
            continue
        for box in record.boxes:
            x1, y1, x2, y2 = clipped = record.clipped(box)
            if x2 <= x1 or y2 <= y1:
                labels.note("boxes outside their image, dropped", record, box)
            elif max(abs(a - b) for a, b in zip(clipped, box.corners, strict=True)) > 0.01:
                labels.note("boxes past the border, clipped", record, box)


class Problems(NamedTuple):
    errors: list[str]
    notes: dict[str, list[str]]  # kind → places


def merged_problems(parts: Sequence[Labels], classes: Sequence[str]) -> Problems:
    """The errors and notes of several splits, for a model with these classes. Each is listed once."""
    parts = [labels.with_classes(classes) for labels in parts]
    notes: dict[str, list[str]] = {}
    for labels in parts:
        for kind, places in labels.notes.items():
            notes[kind] = list(dict.fromkeys([*notes.get(kind, ()), *places]))
    return Problems(list(dict.fromkeys(error for labels in parts for error in labels.errors)), notes)


def note_lines(notes: dict[str, list[str]]) -> list[str]:
    """One line for each kind."""
    return [f"{len(places)} {kind} (first: {places[0]})" for kind, places in notes.items()]
