"""Which figures a table shows and what it calls them; the papers' layouts, and the figures published in them.

A key names a figure as `metrics.json` does ("coco/bbox_mAP_s"), and a heading as a table does ("AP_s").
"""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from .tables import read_csv

# Each protocol's overall figure, then its figure for small objects.
MAIN_FIGURES = {
    "coco": ["coco/bbox_mAP", "coco/bbox_mAP_s"],
    "voc": ["voc/mAP", "voc/mAP_s"],
    "tt100k": ["tt100k/overall_f1", "tt100k/small_f1"],
    "kitti": ["kitti/mAP11"],
    "visdrone": ["visdrone/bbox_mAP", "visdrone/bbox_mAP_s"],
    "dota": ["dota/mAP", "dota/mAP_s"],
    "aitod": ["aitod/bbox_mAP", "aitod/bbox_mAP_t"],
}
_SHOWN_BY_DEFAULT = re.compile(
    r"(coco|visdrone|aitod)/bbox_mAP(?!_75)[^/]*|(voc|dota)/mAP[^/]*|tt100k/[^/]*|kitti/.*AP11"
)
_PREFIX = re.compile(r"^(\w+/bbox_m(?=AP)|\w+/(bbox_)?)")


class Layout(NamedTuple):
    protocol: str
    headings: str  # a pattern for the columns, which keep the scorer's order

    def shows(self, key: str) -> bool:
        return protocol_of(key) == self.protocol and bool(re.fullmatch(self.headings, heading_of(key), re.DOTALL))


LAYOUTS = {
    "tt100k": Layout("tt100k", r"\w+_(recall|accuracy|f1)"),  # Noh et al., Tables 6 to 9
    "tt100k-classes": Layout("tt100k", r"overall_\w+/.*"),  # Table 14
    "voc": Layout("voc", r"mAP(_\w+|/.*)?"),  # Tables 10 and 13
    "coco": Layout("coco", r"A[PR](_\w+)?"),  # Tables 11 and 12
    "kitti": Layout("kitti", r".*AP11"),  # Wang et al.
}


def heading_of(key: str) -> str:
    return _PREFIX.sub("", key)


def protocol_of(key: str) -> str:
    return key.partition("/")[0]


def shown_by_default(key: str) -> bool:
    return bool(_SHOWN_BY_DEFAULT.fullmatch(key))


def main_figures(keys: Collection[str], source: str) -> list[str]:
    """Of these keys, the first protocol's overall figure and, if it is there, its figure for small objects."""
    for main in MAIN_FIGURES.values():
        if main[0] in keys:
            return [key for key in main if key in keys]
    raise InputError(f"{source}: has no figure of the protocols {', '.join(MAIN_FIGURES)}")


def published(layout: str) -> list[dict[str, str]]:
    """Rows by heading. "Run" names the model and says where its figures were published."""
    head, *rows = read_csv(Path(__file__).with_name("published") / f"{layout}.csv")
    return [dict(zip(head, row, strict=True)) for row in rows]


def by_class(rows: list[list[str]]) -> list[list[str]]:
    """Table 14's shape: a column for each class, and a row for each run's recall, accuracy and F1."""
    head, *body = rows
    classes = list(dict.fromkeys(heading.partition("/")[2] for heading in head[1:]))
    table = [["Run", "", *classes]]
    for row in body:
        cells = dict(zip(head, row, strict=True))
        for letter, figure in dict(R="recall", A="accuracy", F="f1").items():
            table.append([cells["Run"], letter, *(cells[f"overall_{figure}/{name}"] for name in classes)])
    return table
