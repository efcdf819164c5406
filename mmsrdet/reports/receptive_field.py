"""Receptive fields, and Noh et al.'s discrepancy between relative ones (DRRF)."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from .figures import legible, new_figure, plain_text


class Field(NamedTuple):
    """R and D: the width in pixels that one cell of a map sees, and the map's stride."""

    size: float
    stride: float


def drrf(field: Field, w: float | np.ndarray, target_size: float | None = None) -> float | np.ndarray:
    """For a RoI `w` cells wide: the share of the image that F½ sees, over the share that its target sees.

    The target's own field is R (Equation 7) unless `target_size` says otherwise; 2R gives Equation 8.
    """
    size, stride = field
    return 2 * (size + (w / 2 - 1) * stride) / ((target_size or size) + (w - 1) * stride)


def field_rows(fields: Mapping[str, Field]) -> list[list[str]]:
    rows = [["Map", "Receptive field R", "Stride D", "DRRF at w = 1", "With the SR target"]]
    for name, field in fields.items():
        naive, matched = drrf(field, 1), drrf(field, 1, 2 * field.size)
        rows.append([name, f"{field.size:g}", f"{field.stride:g}", f"{naive:.2f}", f"{matched:.2f}"])
    return rows


@plain_text
def field_figure(fields: Mapping[str, Field]) -> Figure:
    """Figure 8, with Equation 8 beside it."""
    figure = new_figure(6.5, 4)
    axes = figure.subplots()
    w = np.geomspace(1, 200, 200)
    lines = []
    for field in fields.values():
        lines += axes.plot(w, drrf(field, w))
        axes.plot(w, drrf(field, w, 2 * field.size), "--", color=lines[-1].get_color())
    shown = legible(fields)
    axes.legend(lines, [f" {shown[name]} (R = {field.size:g})" for name, field in fields.items()], fontsize=8)
    axes.set(xlabel="RoI width w (cells)", ylabel="DRRF", title="Solid: the backbone as target. Dashed: the SR target")
    axes.grid(alpha=0.3)
    return figure
