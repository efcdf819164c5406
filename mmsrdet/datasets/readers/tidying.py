"""The rules that hold for the labels of every format."""

from ..records import Box, Labels, Record
from .finding import composed
from .roles import words_of

_REGION_NAMES = ("dontcare", "donotcare", "ignore", "ignored", "ignoreregion", "ignoredregion", "ignoredregions")


def _make_regions(labels: Labels) -> None:
    """A class with a name such as DontCare is no class: its boxes are ignored regions."""
    names = {name for name in labels.classes if "".join(words_of(name)) in _REGION_NAMES}
    if not names:
        return
    labels.unscored_ids |= {labels.classes.pop(name) for name in names}
    for record in labels.records:
        for index, box in enumerate(record.boxes):
            if box.name in names:
                record.boxes[index] = box._replace(ignore=True)
                labels.note(f"boxes named {box.name!r}, taken as ignored regions", record, box)


def _merge_spellings(labels: Labels) -> None:
    """An accent may be stored apart from its letter in some files and with it in others."""
    twins = {
        name: composed(name) for name in labels.classes if composed(name) != name and composed(name) in labels.classes
    }
    for name in twins:
        del labels.classes[name]
    for record in labels.records if twins else ():
        record.boxes = [box._replace(name=twins.get(box.name, box.name)) for box in record.boxes]


def _drop_repeats(labels: Labels, record: Record) -> None:
    first: dict[tuple, Box] = {}
    for box in record.boxes:
        if first.setdefault((box.name, box.corners, box.ignore), box) is not box:
            labels.note("repeated boxes, dropped", record, box)
    record.boxes = list(first.values())


def _refuse_fractions(labels: Labels) -> None:
    """Fractions may be of a corner or of the centre, and the file does not say which."""
    places = [
        record.label_file + box.place
        for record in labels.records
        if not record.relative
        for box in record.boxes
        if max(box.corners) <= 2 and any(corner % 1 for corner in box.corners)
    ]
    if len(places) > 2 or 0 < len(places) == sum(len(record.boxes) for record in labels.records):
        labels.errors.append(
            f"{places[0]}: {len(places)} boxes are normalised to fractions of the image's size; "
            f"the {labels.format} format needs pixels"
        )


def tidy(labels: Labels) -> None:
    _merge_spellings(labels)
    _make_regions(labels)
    for record in labels.records:
        _drop_repeats(labels, record)
    _refuse_fractions(labels)
