"""The tables and figures of error diagnosis (Wang et al.'s Figures S1 and S2), for runs on the same data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..errors import InputError
from ..evaluation.boxes import Detections
from ..evaluation.diagnosis import FATES, KINDS, STRONG, VOC_GROUPS, VOC_SIMILAR, WEAK, fates_of, kinds_of, similarity
from ..runs.folder import RunFolder
from .figures import legible, new_figure, plain_text
from .outcome import Outcome, outcomes_of
from .proposals import proposals_of

SIZES = {"under 16 px": (0, 16), "16 to 32 px": (16, 32), "32 to 96 px": (32, 96), "over 96 px": (96, np.inf)}
_KIND_COLOURS = ("#e8e8e8", "#4f81bd", "#c0504d", "#9bbb59", "#8064a2")
_FATE_COLOURS = ("#e8e8e8", "#c0504d", "#4f81bd", "#f0b040", "#404040")


@dataclass
class Breakdown:
    """One run on one group of classes or sizes. The detections' arrays are by descending score."""

    fates: np.ndarray  # a count for each of FATES
    kinds: np.ndarray
    strong: np.ndarray  # whether it matched an object at the strong criterion
    weak: np.ndarray  # and at the weak one

    @property
    def objects(self) -> int:
        return int(self.fates.sum())

    @property
    def top_kinds(self) -> np.ndarray:
        """A count for each of `KINDS`, among as many best detections as there are objects."""
        return np.bincount(self.kinds[: self.objects], minlength=len(KINDS))


Groups = Mapping[str, Sequence[str]]  # names of similar classes, by the name of their group
Diagnosis = dict[str, dict[str, Breakdown]]  # by run, then by group or size


class _Subset(NamedTuple):
    objects: np.ndarray  # a mask
    detections: np.ndarray  # a mask


def _check_groups(groups: Groups, classes: Sequence[str]) -> None:
    for group in groups.values():
        for name in group:
            if name not in classes:
                raise InputError(f"--group: there is no class {name!r}; there are {', '.join(classes)}")


def parts_of(outcome: Outcome, groups: Groups, proposals: Detections | None = None) -> dict[str, Breakdown]:
    """For all objects, each group and each size that has any. A detection that matched has its object's size."""
    names, matching = outcome.classes, outcome.matching
    truth, found = matching.truth, matching.found
    _check_groups(groups, names)
    is_voc = not groups and all(name in names for group in VOC_SIMILAR for name in group)
    kinds = kinds_of(matching, similarity(names, VOC_SIMILAR if is_voc else list(groups.values())))
    fates = fates_of(matching, outcome.shown, proposals)
    strong, weak = matching.match, matching.match_at(WEAK)

    object_sizes = np.sqrt(truth.area)
    detection_sizes = np.sqrt(found.sides.prod(1).clip(0))
    for matches in (weak, strong):
        detection_sizes[matches >= 0] = object_sizes[matches[matches >= 0]]
    subsets = {"all": _Subset(np.ones(len(truth), bool), np.ones(len(found), bool))}
    for name, group in (VOC_GROUPS if is_voc else groups).items():
        members = [names.index(member) for member in group]
        subsets[name] = _Subset(np.isin(truth.label, members), np.isin(found.label, members))
    for name, (low, high) in SIZES.items():
        subsets[name] = _Subset(*((sizes >= low) & (sizes < high) for sizes in (object_sizes, detection_sizes)))

    parts = {}
    for name, subset in subsets.items():
        counts = np.bincount(fates[subset.objects & (fates >= 0)], minlength=len(FATES))
        counted = subset.detections & (kinds >= 0)
        if counts.any():
            parts[name] = Breakdown(counts, kinds[counted], strong[counted] >= 0, weak[counted] >= 0)
    return parts


def diagnose(runs: Sequence[RunFolder], *, groups: Groups | None = None, score_thr: float | None = None) -> Diagnosis:
    """At each run's own thresholds, unless `score_thr` is given. Two-stage detectors are run for their proposals."""
    diagnosis = {}
    for name, outcome in outcomes_of(runs, "error diagnosis", score_thr).items():
        _check_groups(groups or {}, outcome.classes)
        diagnosis[name] = parts_of(outcome, groups or {}, proposals_of(outcome))
    return diagnosis


def _groups_of(diagnosis: Diagnosis) -> list[str]:
    """They depend on the labels alone, so every run has the same."""
    return list(next(iter(diagnosis.values())))


def _rows(diagnosis: Diagnosis, headings: Sequence[str], counts: Callable[[Breakdown], np.ndarray]) -> list[list[str]]:
    rows = [["Objects", "Run", "Count", *headings]]
    for group in _groups_of(diagnosis):
        for run, parts in diagnosis.items():
            rows.append([group, run, str(parts[group].objects), *map(str, counts(parts[group]))])
    return rows


def miss_rows(diagnosis: Diagnosis) -> list[list[str]]:
    return _rows(diagnosis, [fate.capitalize() for fate in FATES], lambda part: part.fates)


def kind_rows(diagnosis: Diagnosis) -> list[list[str]]:
    return _rows(diagnosis, KINDS, lambda part: part.top_kinds)


@plain_text
def miss_figure(diagnosis: Diagnosis) -> Figure:
    """A bar for each group and run, divided by what became of the objects."""
    groups = _groups_of(diagnosis)
    shown = legible([*groups, *diagnosis])
    bars = [(group, run, parts[group]) for group in groups for run, parts in diagnosis.items()]
    shares = np.array([100 * part.fates / part.objects for _, _, part in bars])
    starts = shares.cumsum(1) - shares
    numbers = np.arange(len(bars))
    places = numbers + 0.5 * (numbers // len(diagnosis))  # with a gap between groups

    figure = new_figure(8, 1.5 + 0.28 * places[-1])
    axes = figure.subplots()
    for fate, share, start, colour in zip(FATES, shares.T, starts.T, _FATE_COLOURS, strict=True):
        axes.barh(places, share, left=start, color=colour, label=fate)
    axes.set_yticks(places, [f"{shown[run]}: {shown[group]} ({part.objects})" for group, run, part in bars], size=9)
    axes.set(xlim=(0, 100), xlabel="Share of objects (%)", ylim=(places[-1] + 0.7, -0.7))
    figure.legend(loc="outside upper center", ncols=len(FATES), frameon=False, fontsize=9)
    return figure


def _plotted_counts(detections: int) -> np.ndarray:
    """From 1 to `detections`, with about as many steps as a panel has pixels."""
    return np.linspace(1, detections, min(detections, 400)).round().astype(int)


def _draw_make_up(axes: Axes, part: Breakdown, first_kind: int, per_object: int) -> None:
    """The share of each kind from `first_kind` on, among the best detections of those kinds."""
    kinds = part.kinds[part.kinds >= first_kind][: per_object * part.objects]
    count = _plotted_counts(len(kinds))
    shares = [100 * (kinds == kind).cumsum()[count - 1] / count for kind in range(first_kind, len(KINDS))]
    axes.stackplot(count / part.objects, shares, colors=_KIND_COLOURS[first_kind:], labels=KINDS[first_kind:])
    axes.set(xlim=(0, per_object), ylim=(0, 100))


def _draw_detections(axes: Axes, part: Breakdown) -> None:
    _draw_make_up(axes, part, first_kind=0, per_object=2)
    for hits, style, iou in [(part.strong, "-", STRONG), (part.weak, "--", WEAK)]:
        count = _plotted_counts(min(len(hits), 2 * part.objects))
        recall = 100 * hits.cumsum()[count - 1] / part.objects
        axes.plot(count / part.objects, recall, style, color="red", label=f"recall at IoU {iou}")


def _draw_false_positives(axes: Axes, part: Breakdown) -> None:
    _draw_make_up(axes, part, first_kind=1, per_object=1)


@plain_text
def _panels(diagnosis: Diagnosis, draw: Callable[[Axes, Breakdown], None], x_label: str) -> Figure:
    """A row of panels for each run, and a column for each group."""
    groups = _groups_of(diagnosis)
    shown = legible([*groups, *diagnosis])
    figure = new_figure(max(2.6 * len(groups), 7) + 0.3, 2.2 * len(diagnosis) + 0.7)
    grid = figure.subplots(len(diagnosis), len(groups), squeeze=False, sharey=True)
    for panels, (run, parts) in zip(grid, diagnosis.items(), strict=True):
        panels[0].set_ylabel(f"{shown[run]} (%)")
        for axes, (group, part) in zip(panels, parts.items(), strict=True):
            draw(axes, part)
            axes.set_title(f"{shown[group]} ({part.objects})")
    figure.supxlabel(x_label, size=10)
    handles, names = grid[0, 0].get_legend_handles_labels()
    figure.legend(handles, names, loc="outside upper center", ncols=len(names), frameon=False, fontsize=9)
    return figure


def detections_figure(diagnosis: Diagnosis) -> Figure:
    """Figure S1: the make-up of the best detections, with their recall."""
    return _panels(diagnosis, _draw_detections, "Best detections, per object")


def false_positives_figure(diagnosis: Diagnosis) -> Figure:
    """Figure S2: the make-up of the best false positives."""
    return _panels(diagnosis, _draw_false_positives, "Best false positives, per object")
