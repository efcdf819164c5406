"""What the pictures share."""

import warnings
from pathlib import Path
from typing import IO

import matplotlib
from matplotlib.figure import Figure

from ..files import PathLike, replacing

# Users' names stay text: no $...$ becomes a formula.
plain_text = matplotlib.rc_context({"text.parse_math": False})


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def encode(figure: Figure, file: Path | IO[bytes], kind: str | None = None) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(file, format=kind, dpi=100)


def save(figure: Figure, path: PathLike) -> Path:
    with replacing(path) as partial:
        encode(figure, partial)
    return Path(path)
