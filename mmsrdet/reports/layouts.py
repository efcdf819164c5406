"""The papers' table layouts, and the figures that they published in them."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

from ..files import read_text


class Layout(NamedTuple):
    protocol: str
    headings: str  # a pattern for the columns, which keep the scorer's order


LAYOUTS = {
    "tt100k": Layout("tt100k", r"\w+_(recall|accuracy|f1)"),  # Noh et al., Tables 6 to 9
    "tt100k-classes": Layout("tt100k", r"overall_\w+/.*"),  # Table 14
    "voc": Layout("voc", r"mAP(_\w+|/.*)?"),  # Tables 10 and 13
    "coco": Layout("coco", r"A[PR](_\w+)?"),  # Tables 11 and 12
    "kitti": Layout("kitti", r".*AP11"),  # Wang et al.
}


def in_layout(layout: str, heading: str, key: str) -> bool:
    protocol, pattern = LAYOUTS[layout]
    return key.startswith(f"{protocol}/") and bool(re.fullmatch(pattern, heading, re.DOTALL))


def published(layout: str) -> list[dict[str, str]]:
    """Rows by heading. "Run" names the model and says where its figures were published."""
    return list(csv.DictReader(read_text(Path(__file__).with_name("published") / f"{layout}.csv").splitlines()))


def by_class(rows: list[list[str]]) -> list[list[str]]:
    """Table 14's shape: a column for each class, and a row for each run's recall, accuracy and F1."""
    head, *body = rows
    classes = list(dict.fromkeys(heading.partition("/")[2] for heading in head[1:]))
    return [["Run", "", *classes]] + [
        [row[0], letter, *(row[head.index(f"overall_{figure}/{name}")] for name in classes)]
        for row in body
        for letter, figure in dict(R="recall", A="accuracy", F="f1").items()
    ]
