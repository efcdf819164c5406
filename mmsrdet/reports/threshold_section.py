"""The report's section on thresholds: each class's figures and curves."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ..evaluation.thresholds import FEWEST_OBJECTS, STEPS, Counts, step_of
from .figures import legible, new_figure, plain_text
from .layouts import heading_of, main_figures
from .outcome import Outcome, RunOutcome
from .page import element, folded, paragraph, percent, picture, remark
from .tables import Html, html_table, percent_cell, rows_of_cells

_COLOURED = 10  # of more classes than this, only the weakest have colours and names
_WEAKEST = 5
_SMALL_CURVE = np.array([96, 32])  # px
_COMMON_THRESHOLDS = np.arange(1, 10) / 10
_PANELS = {
    "Precision against recall": ("recall", "precision"),
    "F1": ("threshold", "f1"),
    "Recall: the share of objects that are found": ("threshold", "recall"),
    "Precision: the share of detections that are right": ("threshold", "precision"),
}


def _series(curve: Counts, name: str) -> np.ndarray:
    """Precision ends with the last hit, where it would drop to nothing on a false alarm or two."""
    if name == "precision":
        return np.where(curve.hits > 0, curve.precision, np.nan)
    return STEPS if name == "threshold" else getattr(curve, name)


def weakest_first(outcome: Outcome) -> list[int]:
    """The classes that have objects, by F1. Rare ones come last, as their figures are mostly chance."""
    counts = outcome.by_class
    order = np.lexsort((counts.f1, counts.objects < FEWEST_OBJECTS))
    return order[counts.objects[order] > 0].tolist()


@plain_text
def curves_figure(outcome: Outcome) -> Figure:
    """A line for each class that has objects, with a dot at its threshold."""
    labels = weakest_first(outcome)
    coloured = sorted(labels) if len(labels) <= _COLOURED else labels[:_WEAKEST]
    names, steps = list(legible(outcome.classes).values()), step_of(outcome.thresholds)
    figure = new_figure(11, 6.6)
    lines = {}
    for axes, (title, (x_name, y_name)) in zip(figure.subplots(2, 2).flat, _PANELS.items(), strict=True):
        x, y = np.broadcast_arrays(_series(outcome.curves, x_name), _series(outcome.curves, y_name))
        if others := [label for label in labels if label not in coloured]:
            lines["other classes"], *_ = axes.plot(x[others].T, y[others].T, color="#c8c8c8", linewidth=0.6)
        for label in coloured:
            (lines[names[label] + " "],) = axes.plot(x[label], y[label], marker="o", markevery=[steps[label]])
        if len(labels) > 1:
            total = outcome.curves.total()
            (lines["all classes"],) = axes.plot(_series(total, x_name), _series(total, y_name), "k--", linewidth=1.2)
        axes.set(xlim=(0, 1), ylim=(0, 1.02), xlabel="Recall" if x_name == "recall" else "Score threshold")
        axes.set_title(title, size=11, loc="left")
        for axis in [axes.yaxis, axes.xaxis] if x_name == "recall" else [axes.yaxis]:
            axis.set_major_formatter(PercentFormatter(1))
        axes.grid(alpha=0.3)
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=min(len(lines), 5), frameon=False)
    return figure


def _small_curve(x: np.ndarray, y: np.ndarray, step: int) -> Html:
    """A curve in a table's cell, from 0 to 1 each way, with a dot at `step`."""
    points = np.column_stack([x, 1 - y]) * _SMALL_CURVE
    known = ~np.isnan(points).any(1)
    line = element("polyline", points=" ".join(f"{x:.1f},{y:.1f}" for x, y in points[::20][known[::20]]))
    dot = [element("circle", cx=f"{points[step, 0]:.1f}", cy=f"{points[step, 1]:.1f}", r=2.5)] if known[step] else []
    width, height = _SMALL_CURVE.tolist()
    return element("svg", line, *dot, width=width, height=height, class_="curve")


def _count_cells(counts: Counts) -> dict[str, str]:
    return {
        "Recall": percent(counts.recall),
        "Precision": percent(counts.precision),
        "F1": percent(counts.f1),
        "Missed": f"{counts.misses:,}",
        "False alarms": f"{counts.false_alarms:,}",
    }


def class_rows(outcome: RunOutcome) -> list[list[str]]:
    """All classes together and then each, the weakest first if they are many. Those get small curves of their own."""
    metrics, labels = outcome.run.metrics(), weakest_first(outcome)
    key, is_many = main_figures(metrics, str(outcome.run.path))[0], len(labels) > _COLOURED
    labels += np.flatnonzero(outcome.by_class.objects == 0).tolist()

    def cells(name: str, threshold: str, counts: Counts, figure: float | None) -> dict[str, str]:
        own = {"Class": name, "Objects": f"{counts.objects:,}", "Threshold": threshold, **_count_cells(counts)}
        return own | {heading_of(key): percent_cell(figure)}

    rows = [cells("All classes", "", outcome.by_class.total(), metrics[key])] if len(labels) > 1 else []
    for label in labels if is_many else sorted(labels):
        name, counts, threshold = outcome.classes[label], outcome.by_class.at(label), outcome.thresholds[label]
        shown_as = f"{name} (rare)" if counts.objects < FEWEST_OBJECTS else name
        rows.append(cells(shown_as, f"{threshold:.3f}", counts, metrics.get(f"{key}/{name}")))
        if is_many:
            curve, step = outcome.curves.at(label), int(step_of(threshold))
            rows[-1]["Precision against recall"] = _small_curve(curve.recall, _series(curve, "precision"), step)
            rows[-1]["F1 against threshold"] = _small_curve(STEPS, curve.f1, step)
    return rows_of_cells([dict.fromkeys(rows[-1], "") | row for row in rows])


def common_threshold_rows(outcome: Outcome) -> list[list[str]]:
    """The figures of all objects at one threshold, and the recall of the class that fares worst there."""
    labels = weakest_first(outcome)
    labels = [label for label in labels if outcome.by_class.objects[label] >= FEWEST_OBJECTS] or labels
    total, recall = outcome.curves.total(), outcome.curves.recall
    rows = []
    for step in step_of(_COMMON_THRESHOLDS):
        rows.append({"Threshold": f"{STEPS[step]:.1f}", **_count_cells(total.at(step))})
        if len(labels) > 1:
            worst = labels[recall[labels, step].argmin()]
            rows[-1]["Lowest recall"] = f"{outcome.classes[worst]}: {percent(recall[worst, step])}"
    return rows_of_cells(rows)


def threshold_section(outcome: RunOutcome) -> Iterator[str]:
    yield paragraph(
        "A detection is kept if its score reaches its class's threshold. A lower threshold finds more objects "
        "(recall), and a higher one makes more of the detections right (precision). F1 is high only if both are."
    )
    head, *rows = class_rows(outcome)
    is_many = len(weakest_first(outcome)) > _COLOURED
    if is_many:
        yield html_table([head, *rows[: 1 + _COLOURED]])
        yield folded(
            f"These are the {_COLOURED} weakest. All {len(outcome.classes)} classes", [html_table([head, *rows])]
        )
    else:
        yield html_table([head, *rows])
    if (outcome.by_class.objects < FEWEST_OBJECTS).any():
        yield remark(f"A rare class has under {FEWEST_OBJECTS} objects here, so its figures are mostly chance.")
    yield picture(curves_figure(outcome), "Precision, recall and F1 of each class")
    yield remark("The dots are at the thresholds." + is_many * f" The {_WEAKEST} weakest classes have colours.")
    yield folded("What one threshold for all classes would give", [html_table(common_threshold_rows(outcome))])
