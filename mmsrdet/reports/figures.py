"""What the pictures share."""

from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from ..errors import InputError
from ..files import PathLike, replacing
from ..inference.lettering import legible_names
from ..outputs import check_output, mark, marked

# Users' names stay text: no $...$ becomes a formula.
plain_text = matplotlib.rc_context({"text.parse_math": False})


class NotApplicable(InputError):
    """A figure has no meaning for this kind of model."""


def legible(names: Iterable[str]) -> dict[str, str]:
    """For each of a user's names, the text by which a figure can show it, whatever its script."""
    distinct = list(dict.fromkeys(names))
    pairs = zip(distinct, legible_names(distinct), strict=True)
    return {name: name if name.isascii() and name.isprintable() else shown for name, shown in pairs}


def new_figure(width: float, height: float) -> Figure:
    """In inches, of which each is 100 px."""
    return Figure(figsize=(width, height), dpi=100, layout="constrained")


def outline(axes: Axes, boxes: np.ndarray, colour: str, *, linewidth: float, dashed: bool = False) -> None:
    """Draws (N, 4) boxes, given as (x1, y1, x2, y2)."""
    corners = boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]
    style = "--" if dashed else "-"
    axes.add_collection(PolyCollection(list(corners), facecolors="none", edgecolors=colour, lw=linewidth, ls=style))


def encode(figure: Figure, file: Path | IO[bytes], format: str, kind: str) -> None:
    """Writes the figure with the mark of its `kind`, by which a later one of that kind may replace it."""
    options: dict[str, Any] = dict(metadata={"Creator": mark(kind)})
    if format in ("jpg", "jpeg"):
        options = dict(pil_kwargs={"comment": mark(kind)})
    figure.savefig(file, format=format, **options)


def check_figure(path: PathLike, kind: str) -> Path:
    """Raise if `path` holds anything but an earlier figure of this kind."""
    return check_output(path, replaces=marked(kind))


def save(figure: Figure, path: PathLike, kind: str) -> Path:
    path = check_figure(path, kind)
    with replacing(path) as partial:
        encode(figure, partial, path.suffix.removeprefix(".").lower(), kind)
    return path
