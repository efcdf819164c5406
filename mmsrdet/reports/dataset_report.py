"""What a data set holds, what is wrong with it, and how well anchors can cover it."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..datasets.records import Labels
from ..datasets.sizing import FPN_STRIDES, Sizing
from ..files import PathLike

_BINS = {"under 16 px": (0, 16), "16 to 32 px": (16, 32), "32 to 96 px": (32, 96), "over 96 px": (96, np.inf)}
_PLACES_SHOWN = 5


def _sizing(labels: Labels) -> Sizing:
    return Sizing.of(replace(labels, records=[record for record in labels.records if record.width]))


def _by_size(labels: Labels) -> dict[str, dict[str, Any]]:
    """For each bin of size in the files, its objects and the share with an anchor at IoU 0.5 or more."""
    sizing = _sizing(labels)
    scales = sizing.pyramid_scales()
    levels = [sizing.best_overlaps(stride, [scale * stride for scale in scales]) for stride in FPN_STRIDES]
    best = {"base": sizing.best_overlaps(16, sizing.anchor_sizes()), "fpn": np.max(levels, axis=0)}
    sizes = sizing.sizes / sizing.scale
    bins = {}
    for name, (low, high) in (_BINS | {"all": (0, np.inf)}).items():
        inside = (sizes >= low) & (sizes < high)
        reach = {recipe: float((iou[inside] >= 0.5).mean()) if inside.any() else None for recipe, iou in best.items()}
        bins[name] = dict(boxes=int(inside.sum()), anchor_reach=reach)
    return bins


def summarise(labels: Labels, validation: Labels | None = None) -> dict[str, Any]:
    """Counts are of what training would use. Problems and notes cover `validation` too."""
    each = [record.visible() if record.width else record.boxes for record in labels.records]
    counts = Counter(box.name for boxes in each for box in boxes if not box.ignore)
    parts = [labels, *([validation.with_classes(list(labels.classes))] if validation else [])]
    kinds = dict.fromkeys(kind for part in parts for kind in part.notes)
    return dict(
        source=labels.source,
        images=len(labels.records),
        boxes=counts.total(),
        per_class={name: counts[name] for name in labels.classes},
        background_images=sum(all(box.ignore for box in boxes) for boxes in each),
        ignored_regions=sum(box.ignore for boxes in each for box in boxes),
        validation_images=len(validation.records) if validation else None,
        by_size=_by_size(labels) if labels.has_objects else {},
        notes={kind: list(dict.fromkeys(p for part in parts for p in part.notes.get(kind, ()))) for kind in kinds},
        errors=list(dict.fromkeys(error for part in parts for error in part.errors)),
    )


def describe(summary: dict[str, Any]) -> str:
    """The summary for a terminal, but for its errors."""
    lines = [
        summary["source"],
        f"{summary['images']} images ({summary['background_images']} with no objects), {summary['boxes']} objects, "
        f"{summary['ignored_regions']} ignored regions",
    ]
    if summary["validation_images"] is not None:
        lines.append(f"{summary['validation_images']} more images for validation")
    lines += ["", *(f"{count:>9}  {name!r}" for name, count in summary["per_class"].items() if count)]
    if unused := sum(not count for count in summary["per_class"].values()):
        lines.append(f"{'':>9}  and {unused} classes with no objects")
    lines += ["", f"{'Object size':<12}{'objects':>9}   reached by anchors (IoU 0.5): base     fpn"]
    for name, row in summary["by_size"].items():
        base, fpn = ("n/a" if share is None else f"{share:.0%}" for share in row["anchor_reach"].values())
        lines.append(f"{name:<12}{row['boxes']:>9}{base:>37}{fpn:>8}")
    for kind, places in summary["notes"].items():
        lines += ["", f"{len(places)} {kind}:", *(f"  {place}" for place in places[:_PLACES_SHOWN])]
        lines += ["  ... (--json lists all)"] * (len(places) > _PLACES_SHOWN)
    return "\n".join(lines)


def draw_sizes(labels: Labels, path: PathLike) -> None:
    from matplotlib.figure import Figure

    sizing = _sizing(labels)
    sizes, sides = sizing.sizes / sizing.scale, sizing.sides / sizing.scale
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    histogram, shapes = figure.subplots(1, 2, width_ratios=[3, 2])
    histogram.hist(sizes, np.geomspace(min(sizes.min(), 8), max(sizes.max(), 128) * 1.01, 40))
    for edge in (32, 96):
        histogram.axvline(edge, color="grey", linestyle=":")
    histogram.set(xlabel="object size, √(w·h), px", ylabel="objects", title=f"{(sizes < 32).mean():.0%} are small")
    shapes.scatter(*sides[:: len(sides) // 5000 + 1].T, s=6, alpha=0.4, linewidths=0, label="objects")
    anchors = [(s * r**-0.5, s * r**0.5) for s in sizing.anchor_sizes() for r in sizing.ratios]
    shapes.scatter(*np.array(anchors).T / sizing.scale, marker="+", color="red", label="anchors of the base recipe")
    shapes.set(xlabel="width, px", ylabel="height, px")
    shapes.legend()
    for scale, axis in [(a.set_xscale, a.xaxis) for a in (histogram, shapes)] + [(shapes.set_yscale, shapes.yaxis)]:
        scale("log", base=2)
        axis.set_major_formatter("{x:g}")
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
