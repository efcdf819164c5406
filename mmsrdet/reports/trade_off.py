"""Accuracy on small objects against latency."""

from collections.abc import Mapping

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

from ..benchmarks.speed import Cost
from ..runs.folder import RunFolder
from .comparison import heading_of, main_figures, points
from .figures import new_figure, plain_text


@plain_text
def trade_off_figure(arms: Mapping[str, list[RunFolder]], costs: Mapping[str, Cost]) -> Figure:
    key = main_figures(next(iter(arms.values()))[0])[-1]
    figure = new_figure(5.2, 3.8)
    axes = figure.subplots()
    for name, runs in arms.items():
        values, milliseconds = points(runs, key), 1000 * costs[name].latency
        axes.errorbar(milliseconds, values.mean(), values.std(ddof=1) if len(runs) > 1 else None, fmt="o")
        axes.annotate(
            name, (milliseconds, values.mean()), xytext=(0, 7), textcoords="offset points", ha="center", size=9
        )
    axes.set(xscale="log", xlabel="Latency (ms an image)", ylabel=heading_of(key))
    axes.xaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=ScalarFormatter(), minor_formatter=NullFormatter()
    )
    axes.margins(0.15)
    axes.grid(alpha=0.3)
    return figure
