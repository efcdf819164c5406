"""What a data set holds, what is wrong with it, and how well a recipe can reach its objects."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..datasets.checks import merged_problems
from ..datasets.records import Labels
from ..datasets.sizing import FAST_INPUTS, FPN_STRIDES, Sizing
from .figures import new_figure

KIND = "dataset_report"
_BINS = {"under 16 px": (0, 16), "16 to 32 px": (16, 32), "32 to 96 px": (32, 96), "over 96 px": (96, np.inf)}
_PLACES_SHOWN = 5
REACH = "the share of objects that the recipe has a well-placed candidate box for"


def reached(sizing: Sizing) -> dict[str, np.ndarray]:
    """For each recipe, with the one that we recommend first: (N,) whether it can reach each of `sizing.boxes`."""
    scales = sizing.pyramid_scales()
    levels = [sizing.best_overlaps(stride, [scale * stride for scale in scales]) for stride in FPN_STRIDES]
    return {
        # sr-fast gives every object its nearest cells, so one need only span a cell of the generator's map.
        "sr-fast": sizing.at_scale(sizing.scale_for(FAST_INPUTS["s"])).sides.min(1) >= FPN_STRIDES[0],
        "base": sizing.best_overlaps(16, sizing.anchor_sizes()) >= 0.5,
        "fpn": np.max(levels, axis=0) >= 0.5,
    }


def _sizing(labels: Labels) -> Sizing:
    return Sizing.of(labels.with_records(record for record in labels.records if record.width))


def _by_size(labels: Labels) -> dict[str, dict[str, Any]]:
    """For each bin of size in the files, its objects and the share of them that each recipe reaches."""
    sizing = _sizing(labels)
    sizes, recipes = sizing.sizes / sizing.scale, reached(sizing)
    bins = {}
    for name, (low, high) in (_BINS | {"all": (0, np.inf)}).items():
        inside = (sizes >= low) & (sizes < high)
        reach = {recipe: float(each[inside].mean()) if inside.any() else None for recipe, each in recipes.items()}
        bins[name] = dict(boxes=int(inside.sum()), anchor_reach=reach)
    return bins


def _counts(labels: Labels) -> Counter[str]:
    """A record has no size if its image is faulty, and then none of its boxes is clipped away."""
    boxes = (box for record in labels.records for box in (record.visible() if record.width else record.boxes))
    return Counter("" if box.ignore else box.name for box in boxes)


def _rare_classes(per_class: dict[str, int]) -> list[str]:
    """Those with under a twentieth of the commonest class's objects, or under a fifth if that is fewer than 50."""
    most = max(per_class.values(), default=0)
    return [name for name, count in per_class.items() if 0 < count < max(most / 20, min(most / 5, 50))]


def summarise(
    labels: Labels, validation: Labels | None = None, test: Labels | None = None, remarks: Sequence[str] = ()
) -> dict[str, Any]:
    """The report as JSON data. Counts are of the training split; errors and notes cover the others too."""
    counts, scored = _counts(labels), _counts(validation) if validation else Counter()
    per_class = {name: counts[name] for name in labels.classes}
    problems = merged_problems([part for part in (labels, validation, test) if part], list(labels.classes))
    return dict(
        source=labels.source,
        format=labels.format,
        images=len(labels.records),
        boxes=sum(per_class.values()),
        per_class=per_class,
        rare_classes=_rare_classes(per_class),
        background_images=sum(not _counts(Labels("", records=[record])).keys() - {""} for record in labels.records),
        ignored_regions=counts[""],
        validation_images=len(validation.records) if validation else None,
        validation_per_class={name: scored[name] for name in labels.classes} if validation else None,
        test_images=len(test.records) if test else None,
        by_size=_by_size(labels) if labels.has_objects else {},
        remarks=list(remarks),
        notes=problems.notes,
        errors=problems.errors,
    )


def overview(summary: dict[str, Any]) -> list[str]:
    """The counts, as sentences."""
    lines = [
        f"{summary['images']} images ({summary['background_images']} with no objects), {summary['boxes']} objects, "
        f"{summary['ignored_regions']} ignored regions, in the {summary['format']} format."
    ]
    for key, purpose in ("validation_images", "validation"), ("test_images", "testing"):
        if summary[key] is not None:
            lines.append(f"{summary[key]} more images for {purpose}.")
    if rare := summary["rare_classes"]:
        names = ", ".join(f"{name!r} ({summary['per_class'][name]})" for name in rare)
        lines.append(f"Rare classes, which will be learnt and scored poorly: {names}.")
    if unused := [name for name, count in summary["per_class"].items() if not count]:
        names = ", ".join(map(repr, unused[:_PLACES_SHOWN])) + (", ..." if len(unused) > _PLACES_SHOWN else "")
        lines.append(f"{len(unused)} classes have no objects to train on: {names}")
    return lines + summary["remarks"]


def reach_rows(summary: dict[str, Any]) -> list[list[str]]:
    """A table with its heading, or nothing if there are no objects."""
    rows = [
        [
            name,
            str(row["boxes"]),
            *("n/a" if share is None else f"{share:.0%}" for share in row["anchor_reach"].values()),
        ]
        for name, row in summary["by_size"].items()
    ]
    return [["Object size", "Objects", *summary["by_size"]["all"]["anchor_reach"]], *rows] if rows else []


def describe(summary: dict[str, Any]) -> str:
    """The summary for a terminal, but for its errors."""
    lines = [summary["source"], *overview(summary), ""]
    lines += [f"{count:>9}  {name!r}" for name, count in summary["per_class"].items() if count]
    if rows := reach_rows(summary):
        lines += ["", f"Reach is {REACH}."]
        lines += [name.ljust(12) + "".join(cell.rjust(9) for cell in cells) for name, *cells in rows]
    for kind, places in summary["notes"].items():
        lines += ["", f"{len(places)} {kind}:", *(f"  {place}" for place in places[:_PLACES_SHOWN])]
        if len(places) > _PLACES_SHOWN:
            lines.append("  ... (--json lists all)")
    return "\n".join(lines)


def sizes_figure(labels: Labels) -> Figure:
    """A histogram of the objects' sizes, and their widths against their heights. `labels` must have an object."""
    sizing = _sizing(labels)
    sizes, sides = sizing.sizes / sizing.scale, sizing.sides / sizing.scale
    figure = new_figure(11, 4.2)
    histogram, shapes = figure.subplots(1, 2, width_ratios=[3, 2])
    histogram.hist(sizes, np.geomspace(min(sizes.min(), 8), max(sizes.max(), 128) * 1.01, 40))
    for edge in (32, 96):
        histogram.axvline(edge, color="grey", linestyle=":")
    histogram.set(
        xlabel="object size, √(w·h), px", ylabel="objects", title=f"{(sizes < 32).mean():.0%} are under 32 px"
    )
    recipe, in_reach = next(iter(reached(sizing).items()))
    for chosen, colour, label in (in_reach, "C0", "reached"), (~in_reach, "C3", "not reached"):
        own = sides[chosen][:: len(sides) // 5000 + 1]
        shapes.scatter(*own.T, s=8, alpha=0.5, linewidths=0, color=colour, label=f"{label} by {recipe}")
    shapes.set(xlabel="width, px", ylabel="height, px")
    shapes.legend(markerscale=2)
    histogram.set_xscale("log", base=2)
    shapes.set_xscale("log", base=2)
    shapes.set_yscale("log", base=2)
    for axis in (histogram.xaxis, shapes.xaxis, shapes.yaxis):
        axis.set_major_formatter("{x:g}")
    return figure
