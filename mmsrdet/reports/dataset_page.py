"""One self-contained HTML page on a data set: labelled samples, crops of each class, and pictures of its problems."""

import base64
import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from html import escape
from typing import Any

import cv2
import numpy as np

from ..datasets.images import open_record
from ..datasets.records import Box, Corners, Labels, Note, Record
from ..datasets.windows import Windowed, size_of, thumbnail
from ..errors import MAX_LISTED, InputError
from ..inference.drawing import class_colour, draw_boxes, legible_names
from ..outputs import mark
from ..progress import progress
from .dataset_report import KIND, REACH, overview, reach_rows, sizes_figure
from .figures import encode
from .tables import html_table

_SAMPLES, _CROPS, _PICTURED, _CLASSES = 6, 10, 6, 100  # in all, of a class, of a kind of problem, with crops
_SAMPLE_SIDE, _CROP_SIDE, _PROBLEM_SIDE = 900, 104, 180
_SURVEY_WINDOW = 2000  # a sample shows this much of a larger image
_GREY, _RED, _OUTSIDE = (190, 190, 190), (40, 40, 255), 235
_HEAD = f"""<!DOCTYPE html>
<!-- {mark(KIND)} -->
<html lang="en"><head><meta charset="utf-8"><title>Data set report</title>
<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; max-width: 1200px; margin: 2em auto; padding: 0 1em; color: #222; }}
h2 {{ margin-top: 2em; border-bottom: 1px solid #ccc; }} h3 {{ margin: 1.2em 0 .4em; }} nav a {{ margin-right: 1em; }}
h3 small, figcaption {{ color: #555; font-size: 12px; font-weight: normal; }} .error {{ color: #b00020; }}
p, li, h3, figcaption {{ overflow-wrap: anywhere; }} img {{ display: block; max-width: 100%; }}
.row {{ display: flex; flex-wrap: wrap; gap: 10px; }} figure {{ margin: 0; max-width: 100%; }}
figcaption {{ width: 0; min-width: 100%; }} .table {{ overflow-x: auto; margin: 1em 0; }}
table {{ border-collapse: collapse; }} th:first-child, td:first-child {{ text-align: left; }}
th, td {{ padding: .2em .8em; text-align: right; border-bottom: 1px solid #e4e4e4; }}
</style></head><body><h1>Data set report</h1>
"""


def _spread[T](items: Sequence[T], count: int) -> list[T]:
    """At most `count`, evenly spaced, with the first and the last."""
    places = np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)
    return [items[place] for place in places]


def _image(data: bytes, format: str, description: str) -> str:
    return f'<img alt="{escape(description)}" src="data:image/{format};base64,{base64.b64encode(data).decode()}">'


def _figure(pixels: np.ndarray, caption: str, title: str = "") -> str:
    options = [cv2.IMWRITE_JPEG_QUALITY, 90, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    image = _image(cv2.imencode(".jpg", pixels, options)[1].tobytes(), "jpeg", title or caption)
    return f'<figure title="{escape(title or caption)}">{image}<figcaption>{escape(caption)}</figcaption></figure>'


def _row(figures: Sequence[str]) -> str:
    return f'<div class="row">{"".join(figures)}</div>'


def _list(lines: Sequence[str]) -> str:
    more = [f"... and {len(lines) - MAX_LISTED} more"] if len(lines) > MAX_LISTED else []
    return f"<ul>{''.join(f'<li>{escape(line)}</li>' for line in [*lines[:MAX_LISTED], *more])}</ul>"


def _opened(record: Record) -> Windowed | None:
    """None for a faulty image, which the errors name."""
    try:
        return open_record(record)
    except InputError:
        return None


def _close_up(image: Windowed, corners: Corners, colour: tuple[int, ...], side: int) -> np.ndarray:
    """A square of `side` px around a box. What lies outside the image is light grey."""
    x1, y1, x2, y2 = corners
    width, height = size_of(image)
    if x1 >= width or y1 >= height or x2 <= 0 or y2 <= 0:  # show where it is from the image
        x1, y1, x2, y2 = min(x1, 0), min(y1, 0), max(x2, width), max(y2, height)
    extent = max(1.5 * max(x2 - x1, y2 - y1), 24)
    origin, scale = np.array([x1 + x2 - extent, y1 + y2 - extent]) / 2, side / extent
    left, top = np.floor(origin).clip(0).astype(int).tolist()
    right, bottom = np.minimum(np.ceil(origin + extent), (width, height)).astype(int).tolist()
    if max(right - left, bottom - top) > 2 * _SURVEY_WINDOW:  # so much of a survey image may not fit in memory
        whole = thumbnail(image, _SURVEY_WINDOW)
        return _close_up(whole, tuple(np.multiply(corners, whole.shape[1] / width)), colour, side)
    window = thumbnail(image[top:bottom, left:right], 2 * side)
    zoom, shift = scale * (right - left) / window.shape[1], ((left, top) - origin) * scale
    transform = np.column_stack([zoom * np.eye(2), shift + (zoom - 1) / 2])
    picture = cv2.warpAffine(window, transform, (side, side), flags=cv2.INTER_NEAREST, borderValue=(_OUTSIDE,) * 3)
    start, end = ((np.reshape(corners, (2, 2)) - origin) * scale).round().astype(int).tolist()
    return cv2.rectangle(picture, start, end, colour, 1)


def _sample(record: Record, image: Windowed, classes: list[str]) -> str:
    boxes = record.visible()
    corners, caption = np.array([box.corners for box in boxes]).reshape(-1, 4), _name(record)
    if max(size_of(image)) > 2 * _SURVEY_WINDOW and boxes:
        left, top = (corners[len(boxes) // 2, :2] - _SURVEY_WINDOW / 2).clip(0).astype(int).tolist()
        image = image[top : top + _SURVEY_WINDOW, left : left + _SURVEY_WINDOW]
        corners = corners - (left, top, left, top)
        inside = (corners[:, 2:] > 0).all(1) & (corners[:, :2] < size_of(image)).all(1)
        boxes, corners = [box for box, kept in zip(boxes, inside, strict=True) if kept], corners[inside]
        caption += f", from ({left}, {top})"
    numbers = [len(classes) if box.ignore else classes.index(box.name) for box in boxes]
    colours = [_GREY if box.ignore else class_colour(number) for box, number in zip(boxes, numbers, strict=True)]
    picture = draw_boxes(image, corners, numbers, [*classes, "ignored"], colours=colours, max_side=_SAMPLE_SIDE)
    return _figure(picture, caption)


def _name(record: Record) -> str:
    return "/".join(record.path.replace("\\", "/").split("/")[-2:])


def _samples(labels: Labels) -> Iterator[str]:
    """From the image with the fewest objects to the most crowded."""
    records = [record for record in labels.records if record.thumbnail is not None and record.visible()]
    chosen = _spread(sorted(records, key=lambda record: len(record.boxes)), _SAMPLES)
    yield "<p>Training images, from the fewest objects to the most. Grey boxes are ignored regions.</p>"
    yield _row([_sample(record, open_record(record), list(labels.classes)) for record in chosen])


def _classes(labels: Labels, summary: dict[str, Any]) -> Iterator[str]:
    objects: dict[str, list[tuple[Record, Box]]] = defaultdict(list)
    for record in labels.records:
        for box in record.visible() if record.thumbnail is not None else ():
            if not box.ignore:
                objects[box.name].append((record, box))
    yield "<p>Objects of each class, from the smallest to the largest.</p>"
    names = sorted(objects, key=lambda name: -len(objects[name]))
    wanted: dict[str, list[tuple[str, int, Record, Box]]] = defaultdict(list)  # by image, so that each is decoded once
    for name in names[:_CLASSES]:
        by_size = sorted(objects[name], key=lambda pair: np.prod(_sides(pair[1])))
        for place, (record, box) in enumerate(_spread(by_size, _CROPS)):
            wanted[record.path].append((name, place, record, box))
    crops: dict[str, dict[int, str]] = defaultdict(dict)
    for own in progress(wanted.values(), "Cutting out objects"):
        image = open_record(own[0][2])
        for name, place, record, box in own:
            picture = _close_up(image, box.corners, class_colour(list(labels.classes).index(name)), _CROP_SIDE)
            crops[name][place] = _figure(picture, "{:.0f}×{:.0f} px".format(*_sides(box)), _name(record))
    drawn_as = dict(zip(labels.classes, legible_names(list(labels.classes)), strict=True))
    for name in names:
        facts = [f"{summary['per_class'][name]} for training"]
        if drawn_as[name] != name:  # the reader's browser may lack the script too
            facts.insert(0, escape(drawn_as[name]))
        if summary["validation_per_class"]:
            facts.append(f"{summary['validation_per_class'][name]} for validation")
        rare = ' <span class="error">rare</span>' if name in summary["rare_classes"] else ""
        yield f"<h3>{escape(name)} <small>{', '.join(facts)}{rare}</small></h3>"
        yield _row([crop for _, crop in sorted(crops[name].items())])


def _sides(box: Box) -> tuple[float, float]:
    x1, y1, x2, y2 = box.corners
    return x2 - x1, y2 - y1


def _problem_figure(note: Note) -> str:
    if (image := _opened(note.record)) is None:
        return ""
    if note.box and any(note.box.corners):
        return _figure(
            _close_up(image, note.box.corners, _RED, _PROBLEM_SIDE), f"{_name(note.record)}: {note.box.name}"
        )
    return _figure(thumbnail(image, _PROBLEM_SIDE), _name(note.record))


def _problems(parts: Sequence[Labels], summary: dict[str, Any]) -> Iterator[str]:
    if not summary["errors"] and not summary["notes"]:
        yield "<p>None was found.</p>"
    if errors := summary["errors"]:
        yield f'<h3 class="error">Errors, which stop training: {len(errors)}</h3>'
        yield _list(errors)
        named = {error.partition(": ")[0].rstrip("0123456789").removesuffix(":") for error in errors}
        records = [record for labels in parts for record in labels.records]
        own_files = {record.label_file for record in records} - {labels.source for labels in parts}
        faulty = [record for record in records if record.path in named or record.label_file in named & own_files]
        unsized = [Record(record.id, record.path, bands=record.bands) for record in _spread(faulty, _PICTURED)]
        yield _row([_problem_figure(Note("", record, None)) for record in unsized])
    for kind, places in summary["notes"].items():
        noted = [note for labels in parts for note in labels.noted if note.kind == kind]
        yield f"<h3>{escape(kind[0].upper() + kind[1:])}: {len(places)}</h3>"
        yield _row(list(map(_problem_figure, _spread(noted, _PICTURED))))
        yield f"<details><summary>Where</summary>{_list(places)}</details>"


def _sizes(labels: Labels, summary: dict[str, Any]) -> Iterator[str]:
    encode(sizes_figure(labels), file := io.BytesIO(), "png", KIND)
    yield _image(file.getvalue(), "png", "The sizes and shapes of the objects")
    yield f"<p>Reach is {REACH}. We recommend the first recipe.</p>"
    yield html_table(reach_rows(summary))


def dataset_page(parts: Sequence[Labels], summary: dict[str, Any]) -> str:
    """The page, for the training split, which is the first of `parts`, and the problems of them all."""
    sections = {"Problems": _problems(parts, summary)}
    if (labels := parts[0]).has_objects:
        sections |= {
            "Samples": _samples(labels),
            "Classes": _classes(labels, summary),
            "Sizes": _sizes(labels, summary),
        }
    lines = [
        _HEAD,
        f"<p>{escape(summary['source'])}</p>",
        _list(overview(summary)),
        f"<nav>{''.join(f'<a href=#{title}>{title}</a>' for title in sections)}</nav>",
    ]
    for title, section in sections.items():
        lines += [f'<h2 id="{title}">{title}</h2>', *section]
    return "\n".join([*lines, "</body></html>\n"])
