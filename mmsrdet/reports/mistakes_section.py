"""The report's section on mistakes: why objects are missed, what false alarms are, and the confusion matrix."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..evaluation.diagnosis import FATES, KINDS, fates_of, kinds_of
from .errors_report import SIZES
from .outcome import Outcome
from .page import counted, element, folded, paragraph, percent, remark
from .tables import Html, html_table

_IN_MATRIX = 12  # of more classes, the others share a row and a column
_IN_WHOLE_MATRIX = 100


class Cause(NamedTuple):
    title: str
    meaning: str
    colour: str


# In the order of `FATES`. The report reads no proposals, so its last cause is wider than that of `diagnose`.
MISS_CAUSES = (
    Cause("found", "", "#3d9a57"),
    Cause("taken for another class", "a box of another class is on it", "#c0504d"),
    Cause("badly placed", "a box of its class overlaps it, but too little", "#4f81bd"),
    Cause("scored too low", "a box is on it, but under the threshold", "#f0b040"),
    Cause("not detected", "no box is on it, at any score", "#404040"),
)
_ALARM_CAUSES = {
    "Loc": "badly placed or repeated on an object of their class",
    "Oth": "on an object of another class",
    "BG": "on the background, or on an object that has no label",
}


def fates_by_size(outcome: Outcome) -> dict[str, np.ndarray]:
    """For "all" and each size that has objects, a count for each of `FATES`."""
    objects = ~outcome.truth.ignore
    fates, sizes = fates_of(outcome.matching, outcome.shown)[objects], np.sqrt(outcome.truth.area[objects])
    groups = {"all": fates} | {name: fates[(sizes >= low) & (sizes < high)] for name, (low, high) in SIZES.items()}
    return {name: np.bincount(own, minlength=len(FATES)) for name, own in groups.items() if len(own)}


def _swatch(cause: Cause) -> Html:
    return element("i", class_="swatch", style=f"background:{cause.colour}")


def _bar(counts: np.ndarray) -> Html:
    pairs = zip(MISS_CAUSES, counts, strict=True)
    parts = (element("i", style=f"flex:{count};background:{cause.colour}", title=cause.title) for cause, count in pairs)
    return element("span", *parts, class_="bar")


def _misses(outcome: Outcome) -> Iterator[str]:
    yield element("h3", "What became of the objects")
    head = [element("span", cause.title.capitalize(), _swatch(cause)) for cause in MISS_CAUSES]
    rows = [["Size", "Objects", "", *head]]
    for size, counts in fates_by_size(outcome).items():
        rows.append([size, f"{counts.sum():,}", _bar(counts), *map(percent, counts / counts.sum())])
    yield html_table(rows)
    yield remark(*(f"{cause.title.capitalize()}: {cause.meaning}. " for cause in MISS_CAUSES[1:]))


def _false_alarms(outcome: Outcome) -> Iterator[str]:
    if not outcome.false_alarm.any():
        return
    none_similar = np.zeros((len(outcome.classes),) * 2, bool)
    kinds = kinds_of(outcome.matching, none_similar)[outcome.false_alarm]
    counts = {cause: int((kinds == KINDS.index(kind)).sum()) for kind, cause in _ALARM_CAUSES.items()}
    yield element("h3", f"What the {counted(len(kinds), 'false alarm is', 'false alarms are')}")
    yield element("ul", *(element("li", f"{count:,} {cause}") for cause, count in counts.items() if count))


def confusions(outcome: Outcome) -> np.ndarray:
    """(classes, classes): how often an object of the row's class was taken for the column's."""
    matrix = outcome.confusion[:-1, :-1].copy()
    np.fill_diagonal(matrix, 0)
    return matrix


def most_confused(outcome: Outcome, count: int) -> tuple[np.ndarray, list[str]]:
    """The confusion matrix, with its names, of the `count` classes that are confused most.

    Any others are summed as one. Their confusions with each other fall on the diagonal, with their hits.
    """
    confused, classes = confusions(outcome), len(outcome.classes)
    if classes <= count:
        return outcome.confusion, outcome.classes
    worst = np.maximum(confused.max(0), confused.max(1))
    kept = np.lexsort((-outcome.by_class.mistakes, -worst))[:count]
    places = np.append(np.full(classes, count), count + 1)
    places[kept] = np.arange(count)
    matrix = np.zeros((count + 2, count + 2), int)
    np.add.at(matrix, (places[:, None], places), outcome.confusion)
    return matrix, [*(outcome.classes[label] for label in kept), f"{classes - count} other classes"]


def _matrix_table(matrix: np.ndarray, names: list[str], *, with_others: bool = False) -> Html:
    """A cell is shaded by its share of its row, or for a false alarm of its column.

    `with_others` says that the last name stands for several classes, whose cell is then neither right nor wrong.
    """
    shares = matrix / matrix.sum(1, keepdims=True).clip(1)
    shares[-1] = matrix[-1] / matrix.sum(0).clip(1)

    def cell(row: int, column: int) -> Html:
        if not matrix[row, column]:
            return element("td")
        colour = "61 154 87" if row == column else "224 72 60"
        if with_others and row == column == len(names) - 1:
            colour = "190 190 190"
        shade = f"background:rgb({colour}/{0.06 + 0.74 * shares[row, column]:.2f})"
        return element("td", f"{matrix[row, column]:,}", style=shade, title=percent(shares[row, column]))

    columns = (element("th", element("span", name), title=name) for name in [*names, "nothing"])
    rows = [element("tr", element("th", "Truth ↓  Detected as →"), *columns)]
    for row, name in enumerate([*names, "background"]):
        rows.append(element("tr", element("th", name), *(cell(row, column) for column in range(len(matrix)))))
    kind = "matrix turned" if len(names) > 6 else "matrix"
    return element("div", element("table", *rows, class_=kind), class_="table")


def _confusion(outcome: Outcome) -> Iterator[str]:
    classes = len(outcome.classes)
    yield element("h3", "Confusion matrix")
    yield paragraph(
        "Each row has the objects of one class, by what they were detected as. Green is right, and red is wrong. "
        "The last row has all other false alarms."
        + (classes > _IN_MATRIX)
        * " The classes that are most confused are shown."
    )
    yield _matrix_table(*most_confused(outcome, _IN_MATRIX), with_others=classes > _IN_MATRIX)
    if _IN_MATRIX < classes <= _IN_WHOLE_MATRIX:
        yield folded(f"All {classes} classes", [_matrix_table(outcome.confusion, outcome.classes)])


def mistakes_section(outcome: Outcome) -> Iterator[str]:
    yield from _misses(outcome)
    yield from _false_alarms(outcome)
    yield from _confusion(outcome)
