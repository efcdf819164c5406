"""The report's section on the images with the most mistakes. Boxes are (x1, y1, x2, y2).

Boxes and labels are SVG over the pixels, so they stay sharp, take any script, and each has a tooltip.
"""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ..datasets.images import open_record
from ..datasets.windows import Windowed, size_of, thumbnail
from ..evaluation.boxes import overlaps
from ..evaluation.matching import IOU
from .outcome import Outcome, RunOutcome
from .page import counted, data_url, element, folded, paragraph, percent
from .side_by_side import COLOURS
from .tables import Html, html_table

_PICTURED, _LISTED = 6, 100
_VIEW = np.array([560, 420])  # px on the page
_WINDOW_WIDTHS = (16, 64)  # the least and the most, in sides of the typical mistake
_LETTER, _LINE = 6.4, 12  # px of a label
_LABELLED = 300
_NAMED = 12  # of more mistakes than this, labels have only scores


class Mark(NamedTuple):
    """A miss's score is that of the best box of its class on it, or NaN."""

    kind: str  # its key in `COLOURS`
    box: np.ndarray
    name: str
    score: float

    @property
    def score_text(self) -> str:
        return "" if np.isnan(self.score) else f"{self.score:.2f}"


def marks_in(outcome: Outcome, image: int) -> list[Mark]:
    """The image's false alarms, misses and hits."""
    truth, found, pairs = outcome.truth, outcome.found, outcome.matching.pairs
    unshown = pairs.where(outcome.matching.same_class & (pairs.iou >= IOU) & ~outcome.shown[pairs.detection])
    best = np.full(len(truth), np.nan)
    np.fmax.at(best, unshown.box, found.scores[unshown.detection])
    kinds = [
        ("false alarm", found, found.scores, outcome.false_alarm),
        ("miss", truth, best, outcome.missed),
        ("hit", found, found.scores, outcome.hit),
    ]
    return [
        Mark(kind, part.boxes[place], outcome.classes[part.label[place]], scores[place])
        for kind, part, scores, chosen in kinds
        for place in np.flatnonzero(chosen & (part.image == image))
    ]


def window_on(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The part of an image of this width and height that has the most of these boxes, close enough to see them."""
    side = np.median(np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1).clip(16)))
    shape = _VIEW / _VIEW[0]
    extent = boxes[:, 2:].max(0) - boxes[:, :2].min(0) + 4 * side
    sides = np.minimum(np.clip((extent / shape).max(), *np.multiply(_WINDOW_WIDTHS, side)) * shape, size)
    if (sides > 0.75 * np.array(size)).all():
        return np.array([0, 0, *size])

    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    whole = (boxes[:, :2].min(0) + boxes[:, 2:].max(0)) / 2
    corners = (np.vstack([whole, centres[:: len(centres) // 200 + 1]]) - sides / 2).clip(0, size - sides)
    held = ((centres >= corners[:, None]) & (centres <= corners[:, None] + sides)).all(2).sum(1)
    corner = corners[held.argmax()]
    return np.concatenate([corner, corner + sides]).round().astype(int)


def _rectangle(mark: Mark) -> Html:
    x1, y1, x2, y2 = mark.box.round(1)
    title = element("title", f"{mark.kind}: {mark.name} {mark.score_text}")
    style = dict(stroke=COLOURS[mark.kind], class_=mark.kind.replace(" ", "-"))
    return element("rect", title, x=x1, y=y1, width=f"{x2 - x1:.1f}", height=f"{y2 - y1:.1f}", **style)


def _places(text: str, box: np.ndarray) -> list[np.ndarray]:
    """Where the view has room for a label: above the box, below it or inside it."""
    width = _LETTER * len(text)
    left = max(min(box[0], _VIEW[0] - width), 0)
    tops = box[1] - _LINE - 1, box[3] + 1, max(box[1], 0)
    return [np.array([left, top, left + width, top + _LINE]) for top in tops if 0 <= top <= _VIEW[1] - _LINE]


def _labels(mistakes: Sequence[Mark], *, with_names: bool) -> Iterator[Html]:
    """None hides another, or a small box. Where a name has no room, the score alone may."""
    boxes = np.array([mark.box for mark in mistakes]).reshape(-1, 4)
    taken = boxes[(boxes[:, 2:] - boxes[:, :2]).min(1) < 3 * _LINE]
    for mark in mistakes[:_LABELLED]:
        texts = [f"{mark.name} {mark.score_text}".strip()] * with_names + [mark.score_text]
        options = [(text, place) for text in filter(None, texts) for place in _places(text, mark.box)]
        for text, place in options:
            if not overlaps(place[None], taken).any():
                taken = np.vstack([taken, place])
                yield element("text", text, x=f"{place[0]:.1f}", y=f"{place[3] - 2:.1f}", stroke=COLOURS[mark.kind])
                break


def _drawing(image: Windowed, window: np.ndarray, marks: Sequence[Mark], *, several_classes: bool) -> Html:
    left, top, right, bottom = window.tolist()
    pixels = thumbnail(image[top:bottom, left:right], 2 * int(_VIEW[0]))
    zoom = (_VIEW / (right - left, bottom - top)).min()
    size = dict(width=round(zoom * (right - left)), height=round(zoom * (bottom - top)))
    photo = element("image", href=data_url(cv2.imencode(".jpg", pixels)[1].tobytes(), "jpeg"), **size)
    inside = [mark for mark in marks if (mark.box[:2] < window[2:]).all() and (mark.box[2:] > window[:2]).all()]
    placed = [mark._replace(box=zoom * (mark.box - (left, top, left, top))) for mark in inside]
    mistakes = [mark for mark in placed if mark.kind != "hit"]
    labels = _labels(mistakes, with_names=several_classes and len(mistakes) <= _NAMED)
    return element("svg", photo, *map(_rectangle, placed[::-1]), *labels, viewBox="0 0 {width} {height}".format(**size))


def _tally(marks: Sequence[Mark], kind: str, title: str) -> str:
    counts = Counter(mark.name for mark in marks if mark.kind == kind)
    parts = [f"{count} {name}" for name, count in counts.most_common(4)] + ["…"] * (len(counts) > 4)
    return f"{title}: {', '.join(parts)}. " if counts else ""


def _figure(outcome: RunOutcome, place: int, name: str) -> Html:
    image, marks = open_record(outcome.records[place], outcome.run.decoding()), marks_in(outcome, place)
    window = window_on(np.array([mark.box for mark in marks if mark.kind != "hit"]), size_of(image))
    counts = outcome.by_image.at(place)
    facts = f"F1 {percent(counts.f1)}, {counts.hits} of {counted(counts.objects, 'object')} found. "
    facts += _tally(marks, "miss", "Missed") + _tally(marks, "false alarm", "False alarms")
    if window.tolist() != [0, 0, *size_of(image)]:
        facts += "Shown from ({}, {}) to ({}, {}).".format(*window)
    drawing = _drawing(image, window, marks, several_classes=len(outcome.classes) > 1)
    return element("figure", drawing, element("figcaption", element("strong", name), facts))


def worst_images_section(outcome: RunOutcome) -> Iterator[str]:
    if not (worst := outcome.worst_images(_LISTED)):
        yield paragraph("No image has a mistake.")
        return
    paths = [record.path for record in outcome.records]
    folder = os.path.commonpath([os.path.dirname(path) for path in paths])
    names = {place: os.path.relpath(paths[place], folder) for place in worst}
    faulty = int((outcome.by_image.mistakes > 0).sum())
    yield paragraph(
        f"Of the {counted(len(paths), 'image')} in {folder}, {counted(faulty, 'has', 'have')} a mistake. "
        "These have the most. Look for wrong or missing labels too, as they count against the model."
    )
    key = [element("span", kind, style=f"border-color:{COLOURS[kind]}") for kind in ("hit", "miss", "false alarm")]
    scores = "The numbers are scores. On a miss it is that of a box under the threshold. Point at any box for more."
    yield element("p", *key, scores, class_="key remark")
    yield element("div", *(_figure(outcome, place, names[place]) for place in worst[:_PICTURED]), class_="images")
    rows = [["Image", "Objects", "Found", "Missed", "False alarms", "F1"]]
    for place in worst:
        own = outcome.by_image.at(place)
        rows.append([names[place], *map(str, (own.objects, own.hits, own.misses, own.false_alarms)), percent(own.f1)])
    yield folded(f"A list of the worst {counted(len(worst), 'image')}", [html_table(rows)])
