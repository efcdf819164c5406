"""Choosing the images with no labels that a run trains on. None of them may show a validation or test image."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError, raise_all
from .checks import check_images
from .decoding import Decoding
from .images import inspect
from .likeness import copies_in, near_duplicates_in
from .readers import open_data
from .readers.roles import role_of
from .records import Labels, Record
from .source import Source, labels_of

HELD_OUT = "unlabelled images that are or resemble validation or test images, left out"
LABELLED = "unlabelled images that are training images, which keep their labels"
PAST_THE_LIMIT = "unlabelled images past the limit of unlabelled.megapixels, not read"
_ENOUGH = 0.9  # of the limit: no more images are drawn to make up for those that were left out


class Known(NamedTuple):
    """The images of the labelled data."""

    training: list[Record]
    held_out: list[Record]

    @classmethod
    def of(cls, training: Sequence[Source], scored: Sequence[Source]) -> Known:
        """Held out is all of the `scored` splits, and of the data's other validation and test splits, but training."""
        trained_on = [record for source in training for record in labels_of(source).records]
        splits = [source.whole() for source in scored] + [one for source in training for one in _scored_splits(source)]
        held_out: dict[str, Record] = {}
        for source in dict.fromkeys(splits):
            with suppress(InputError):  # a test split may be named and not be at hand
                held_out |= {record.path: record for record in labels_of(source).records}
        for record in trained_on:
            held_out.pop(record.path, None)
        return cls(trained_on, list(held_out.values()))


def _scored_splits(source: Source) -> list[Source]:
    try:
        names = open_data(source.path).splits
    except InputError:  # a folder of several data sets
        return []
    return [replace(source.whole(), split=name) for name in names if role_of(name) in ("val", "test")]


def _draw(name: str) -> bytes:
    return hashlib.sha256(name.encode(errors="surrogateescape")).digest()


def _take(records: Iterator[Record], pixels: float) -> list[Record]:
    """The next records, until they have so many pixels."""
    taken = []
    for record in records:
        taken.append(record)
        with suppress(InputError):  # it is reported when all are checked
            header = inspect(record.path, whole=False)
            pixels -= header.width * header.height
        if pixels <= 0:
            break
    return taken


def _without(labels: Labels, records: list[Record], kind: str, pairs: Iterator[tuple[Record, Record]]) -> list[Record]:
    twins = {record.id: twin for record, twin in pairs}
    for record in records:
        if twin := twins.get(record.id):
            labels.note(kind, record, remark="" if twin.path == record.path else f" = {twin.path}")
    return [record for record in records if record.id not in twins]


def _same_files(records: Sequence[Record], known: Sequence[Record]) -> Iterator[tuple[Record, Record]]:
    by_path = {os.path.realpath(record.path): record for record in known}
    return ((record, twin) for record in records if (twin := by_path.get(os.path.realpath(record.path))))


def _sources_of_tiles(records: Sequence[Record], held_out: Sequence[Record]) -> Iterator[tuple[Record, Record]]:
    """Each image with a smaller one whose name goes on from its own, as `site_3_4.png` does from `site.tif`."""
    tiles: dict[str, Record] = {}
    for tile in held_out:
        stem = Path(tile.path).stem
        tiles |= {stem[:end]: tile for end, letter in enumerate(stem) if not letter.isalnum()}
    for record in records:
        tile = tiles.get(Path(record.path).stem, record)
        if tile.width * tile.height < record.width * record.height:
            yield record, tile


def choose_unlabelled(
    folder: str, files: Mapping[str, Path], known: Known, megapixels: float, decoding: Decoding
) -> Labels:
    """Checked records with no boxes, whose ids are their names in `files`. The notes say what was left out.

    Files are drawn evenly, by their names, until `megapixels` are reached. The others are never opened.
    """
    labels = Labels(folder)
    records = [Record(name, str(files[name])) for name in sorted(files, key=_draw)]
    records = _without(labels, records, HELD_OUT, _same_files(records, known.held_out))
    waiting = iter(_without(labels, records, LABELLED, _same_files(records, known.training)))
    wanted = lacking = megapixels * 1e6
    while lacking > (1 - _ENOUGH) * wanted and (records := _take(waiting, lacking)):
        drawn = Labels(folder, records=records)
        check_images(drawn, bands=decoding.bands, exif=decoding.exif)
        raise_all(f"The unlabelled images in {folder} cannot be used", drawn.errors)
        records = _without(labels, records, LABELLED, copies_in(records, known.training))
        records = _without(labels, records, HELD_OUT, _sources_of_tiles(records, known.held_out))
        records = _without(labels, records, HELD_OUT, near_duplicates_in(records, known.held_out, known.training))
        labels.records += records
        lacking -= sum(record.width * record.height for record in records)
    if not labels.records:
        raise InputError(
            f"{folder}: has no new images to train on. Of its {len(files)}, {len(labels.notes[LABELLED])} are "
            f"training images and {len(labels.notes[HELD_OUT])} are or resemble validation or test images"
        )
    if rest := [record.path for record in waiting]:
        labels.notes[PAST_THE_LIMIT] = rest
    labels.records.sort(key=lambda record: str(record.id))
    return labels
