"""The `dataset_report` command: read a data set, print its summary, and write its page."""

import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..datasets.decoding import Bands
from ..datasets.records import Labels
from ..datasets.source import COPIES, labels_of
from ..datasets.splits import choose_splits, source_for
from ..errors import InputError, raise_all
from ..files import PathLike, replacing, write_json, write_text
from ..outputs import check_output, json_with, marked
from ..reports.dataset_page import dataset_page
from ..reports.dataset_report import KIND, describe, sizes_figure, summarise
from ..reports.figures import encode


class Outputs(NamedTuple):
    page: Path
    picture: Path
    json: Path | None = None


def _is_sizes_picture(path: Path) -> bool:
    """Version 0.2 put no mark in it."""
    return marked(KIND)(path) or (path.name.endswith("_sizes.png") and b"Matplotlib" in path.read_bytes()[:200])


def _is_among_images(path: Path, parts: list[Labels]) -> bool:
    """In YOLO data, an image with no label file is trained on as background."""
    folders = {os.path.dirname(record.path) for part in parts if part.format == "yolo" for record in part.records}
    return any(path.resolve().parent == Path(folder).resolve() for folder in folders)


def _checked(outputs: Outputs, data: PathLike) -> Outputs:
    places = [path.expanduser().resolve() for path in outputs if path]
    if len(set(places)) < len(places):
        raise InputError(f"{max(places, key=places.count)}: is named for two outputs; give each its own file")
    json = outputs.json and check_output(
        outputs.json, replaces=json_with("images", "boxes", "per_class"), inputs=[data]
    )
    page = check_output(outputs.page, replaces=marked(KIND), advice="name another with --html")
    picture = check_output(outputs.picture, replaces=_is_sizes_picture, advice="name another with --picture")
    return Outputs(page, picture, json)


def report_data(
    data: PathLike,
    outputs: Outputs,
    *,
    images: PathLike | None = None,
    split: str | None = None,
    bands: Bands | None = None,
    exif: bool | None = None,
) -> None:
    """Raises the data's errors only once everything is written. Data with no validation split is counted whole."""
    outputs = _checked(outputs, data)
    validation: Labels | None = None
    test: Labels | None = None
    remarks: list[str] = []
    if split:
        labels = replace(source_for(data, "train", images, split=split), bands=bands, exif=exif).read()
    else:
        splits = choose_splits(data, images=images, bands=bands, exif=exif)
        labels, remarks = labels_of(splits.train.whole()), splits.remarks
        validation = None if splits.val.holdout else labels_of(splits.val)
        test = labels_of(splits.test) if splits.test else None
        if splits.copied:
            labels, copied = labels.with_records(labels.records), labels_of(splits.copied)
            labels.notes[COPIES] = copied.notes[COPIES]
            labels.noted += [note for note in copied.noted if note.kind == COPIES]
    summary = summarise(labels, validation, test, remarks)
    print(describe(summary))
    if outputs.json:
        write_json(outputs.json, summary, indent=1)
    parts = [part for part in (labels, validation, test) if part]
    if _is_among_images(outputs.picture, parts):
        print(f"\n{outputs.picture} is not written, as it would be read as one of the images. The page has the sizes.")
    elif labels.has_objects:
        with replacing(outputs.picture) as partial:
            encode(sizes_figure(labels), partial, outputs.picture.suffix[1:].lower(), KIND)
        print(f"\nObject sizes: {outputs.picture}")
    write_text(outputs.page, dataset_page(parts, summary))
    print(f"Samples, classes and problems, with pictures: {outputs.page}")
    raise_all("The data cannot be used", summary["errors"])
