"""Whether a data set's boxes are on its images as EXIF orientations show them, or on the pixels as they are stored.

Labelling tools do either, and no format says which. A stated size tells where an orientation swaps width and height.
Otherwise the pixels do: in the right frame, boxes lie on edges.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import cv2
import numpy as np

from ..errors import InputError, raise_all
from ..progress import progress
from .decoding import Decoding
from .images import inspect, oriented, read_image
from .records import Labels, Record
from .windows import size_of

_IMAGES, _BOXES = 60, 20  # looked at, and in each
_SURE, _DOUBTFUL = 3.0, 1.5  # standard errors in favour of the stored pixels
_LEAST_SPREAD = 0.4


def _by_size(record: Record) -> bool | None:
    """Whether the stated size is the one that is shown; None if both frames have it."""
    if record.orientation <= 4 or not record.size_stated or record.width == record.height:
        return None
    return inspect(record.path, whole=False).width == record.width


def _contrast(pixels: np.ndarray, box: np.ndarray) -> float:
    """The logarithm of the mean step between the cells of a 10×10 grid over a box and a little of its surroundings."""
    margin = np.maximum(0.15 * (box[2:] - box[:2]), 1)
    x1, y1, x2, y2 = (box + np.r_[-margin, margin]).round().clip(0, np.tile(size_of(pixels), 2)).astype(int)
    if x2 <= x1 or y2 <= y1:
        return 0.0
    grid = cv2.resize(pixels[y1:y2, x1:x2], (10, 10), interpolation=cv2.INTER_AREA).astype(float)
    return float(np.log1p(sum(np.abs(np.diff(grid, axis=axis)).mean() for axis in (0, 1))))


def _lead_of_stored(record: Record) -> float:
    stored = read_image(record.path, Decoding(exif=False, bands=record.bands))
    boxes = np.array([box.corners for box in record.boxes if not box.ignore][:_BOXES])
    means = []
    for pixels in (stored, oriented(stored, record.orientation)):
        factors = np.tile(np.divide(size_of(pixels), (record.width, record.height)), 2) if record.relative else 1
        means.append(np.mean([_contrast(pixels, box) for box in boxes * factors]))
    return float(means[0] - means[1])


def _by_pixels(records: Sequence[Record]) -> float:
    """By how many standard errors the boxes fit the stored pixels better than the shown ones."""
    records = [record for record in records if any(not box.ignore for box in record.boxes)]
    chosen = records[:: len(records) // _IMAGES + 1]
    leads = np.array([_lead_of_stored(record) for record in progress(chosen, "Checking orientations")])
    return float(leads.mean() * len(leads) ** 0.5 / max(leads.std(), _LEAST_SPREAD)) if len(leads) else 0.0


def _put_on_stored_pixels(record: Record) -> None:
    record.apply_exif = False
    if record.orientation <= 4 or record.size_stated:
        return
    record.width, record.height = record.height, record.width
    if record.relative:
        x, y = record.width / record.height, record.height / record.width
        record.boxes = [
            box._replace(corners=(box.corners[0] * x, box.corners[1] * y, box.corners[2] * x, box.corners[3] * y))
            for box in record.boxes
        ]


def settle_frame(labels: Labels, exif: bool | None) -> None:
    """Set each record's frame, and `labels.exif` if anything decides it. The records have been checked.

    Args:
        exif: the user's word on it, if any.
    """
    tagged = [record for record in labels.records if record.orientation != 1]
    by_size = [_by_size(record) for record in tagged]
    known = [applied for applied in by_size if applied is not None]
    if exif is not None:
        option = "apply" if exif else "ignore"
        labels.errors += [
            f"{record.path}: {record.label_file} says {record.width}×{record.height}, which --exif {option} contradicts"
            for record, applied in zip(tagged, by_size, strict=True)
            if applied not in (None, exif)
        ]
    elif known:
        exif = 2 * sum(known) >= len(known)
    elif tagged:
        lead = _by_pixels(tagged)
        exif = False if lead >= _SURE else True if lead <= -_DOUBTFUL else None
        if _DOUBTFUL <= lead < _SURE:
            labels.errors.append(
                f"{tagged[0].path}: has an EXIF orientation, and the boxes seem to have been drawn without it; "
                "say which with --exif apply or --exif ignore (in a config, the data set's exif=True or False)"
            )
    labels.exif = exif
    for record, applied in zip(tagged, by_size, strict=True):
        if (exif if applied is None else applied) is False:
            _put_on_stored_pixels(record)
            labels.note("images labelled without their EXIF orientation, read as stored", record)


def check_result_frames(labels: Labels, frames: Mapping[int, str]) -> None:
    """Raise if `predict` saw an image in another frame than its labels are in.

    Args:
        frames: for places in `labels.records`, the "exif" of their results, which is "applied" or "ignored".
    """
    own = Labels(labels.source)
    for place in frames:
        record = replace(labels.records[place])
        try:
            header = inspect(record.path, whole=False)
        except InputError:  # scoring needs no images
            continue
        if not (record.width and record.height):
            record.width, record.height, record.size_stated = header.width, header.height, False
        record.id, record.orientation = place, header.orientation
        own.records.append(record)
    if labels.exif is None:
        settle_frame(own, None)
    problems = [
        f"{record.path}: its labels are on the {'turned' if record.apply_exif else 'stored'} pixels and its results "
        f"are not; run predict with --exif {'apply' if record.apply_exif else 'ignore'}"
        for record in own.records
        if record.apply_exif != (frames[int(record.id)] == "applied") and (own.exif, labels.exif) != (None, None)
    ]
    raise_all("The results are in another frame than the labels", problems)
