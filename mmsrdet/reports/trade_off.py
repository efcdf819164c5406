"""Accuracy on small objects against latency."""

from collections.abc import Sequence
from statistics import mean

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

from ..errors import InputError
from .comparison import values_of
from .costs import LATENCY, last_timed, latency_heading
from .figures import legible, new_figure, plain_text
from .layouts import heading_of
from .results import Result, by_row

_MARKERS = "osD^vPX"


@plain_text
def trade_off_figure(results: Sequence[Result]) -> Figure:
    """A point for each row that was timed, with a bar of one standard deviation over its seeds."""
    timed = last_timed(results)
    if not timed:
        raise InputError("--plot: no row has a latency")
    key = timed[0].main_figures[-1]
    rows = by_row(results)
    figure = new_figure(6.8, 3.8)
    axes = figure.subplots()
    points = {}
    for number, (name, timed_seeds) in enumerate(by_row(timed).items()):
        values = values_of(rows[name], key)
        latency = mean(float(result.notes[LATENCY]) for result in timed_seeds)
        spread = float(np.std(values, ddof=1)) if len(values) > 1 else None
        drawn = axes.errorbar(latency, mean(values), spread, fmt=_MARKERS[number % len(_MARKERS)])
        points[name] = drawn.lines[0]
    # A legend, as names beside the points would run into each other.
    figure.legend(points.values(), legible(points).values(), loc="outside right center", frameon=False, fontsize=9)
    axes.set(xscale="log", xlabel=latency_heading(timed), ylabel=heading_of(key))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5, 7)))
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.margins(0.15)
    axes.grid(alpha=0.3)
    return figure
