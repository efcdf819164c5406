"""The tables and figures of error diagnosis (Wang et al.'s Figures S1 and S2), for runs on the same data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from ..datasets.records import Labels
from ..errors import InputError
from ..evaluation.boxes import Detections, Truth
from ..evaluation.diagnosis import (
    FATES,
    KINDS,
    STRONG,
    VOC_GROUPS,
    VOC_SIMILAR,
    WEAK,
    fates_of,
    kinds_of,
    match_by_score,
    similarity,
)
from ..evaluation.results import read_results
from ..runs.folder import RunFolder
from .comparison import names_of, shared_truth
from .figures import new_figure, plain_text

SIZES = {"under 16 px": (0, 16), "16 to 32 px": (16, 32), "32 to 96 px": (32, 96), "over 96 px": (96, np.inf)}
_KIND_COLOURS = ("#e8e8e8", "#4f81bd", "#c0504d", "#9bbb59", "#8064a2")
_FATE_COLOURS = ("#e8e8e8", "#c0504d", "#4f81bd", "#f0b040", "#404040")


@dataclass
class Part:
    """One run on one group of classes or sizes. The detections' arrays are by descending score."""

    fates: np.ndarray  # a count for each of FATES
    kinds: np.ndarray
    strong: np.ndarray  # whether it matched an object
    weak: np.ndarray

    @property
    def objects(self) -> int:
        return int(self.fates.sum())

    @property
    def top_kinds(self) -> np.ndarray:
        """A count for each of `KINDS`, among as many best detections as there are objects."""
        return np.bincount(self.kinds[: self.objects], minlength=len(KINDS))


def parts_of(
    labels: Labels,
    found: Detections,
    proposals: Detections | None,
    groups: Mapping[str, Sequence[str]],
    score_thr: float,
) -> dict[str, Part]:
    """For all objects, each group and each size that has any. A detection that matched has its object's size."""
    names, truth, images = list(labels.classes), Truth.of(labels), len(labels.records)
    if unknown := [name for group in groups.values() for name in group if name not in names]:
        raise InputError(f"--group: there is no class {unknown[0]!r}; there are {', '.join(names)}")
    is_voc = not groups and all(name in names for group in VOC_SIMILAR for name in group)
    found = found[np.argsort(-found.scores, stable=True)]
    kinds = kinds_of(truth, found, images, similarity(names, VOC_SIMILAR if is_voc else list(groups.values())))
    fates = fates_of(truth, found, proposals, images, score_thr)
    strong, weak = (match_by_score(truth, found, images, least) for least in (STRONG, WEAK))
    sizes, own_sizes = np.sqrt(truth.area), np.sqrt(found.sides.prod(1).clip(0))
    for matches in (weak, strong):
        own_sizes[matches >= 0] = sizes[matches[matches >= 0]]
    chosen = {"all": (np.ones(len(truth), bool), np.ones(len(found), bool))}
    for name, group in (VOC_GROUPS if is_voc else groups).items():
        members = [names.index(member) for member in group]
        chosen[name] = np.isin(truth.label, members), np.isin(found.label, members)
    for name, (low, high) in SIZES.items():
        chosen[name] = (sizes >= low) & (sizes < high), (own_sizes >= low) & (own_sizes < high)
    parts = {}
    for name, (objects, detections) in chosen.items():
        counts, counted = np.bincount(fates[objects & (fates >= 0)], minlength=len(FATES)), detections & (kinds >= 0)
        if counts.any():
            parts[name] = Part(counts, kinds[counted], strong[counted] >= 0, weak[counted] >= 0)
    return parts


Diagnosis = dict[str, dict[str, Part]]  # by run, then by group


def diagnose(
    runs: Sequence[RunFolder], *, groups: Mapping[str, Sequence[str]] | None = None, score_thr: float = 0.3
) -> Diagnosis:
    """Runs each two-stage detector over its validation images, for the proposals."""
    if (labels := shared_truth(runs)) is None:
        raise InputError("error diagnosis needs runs that DetectionMetric scored, which keep their detections")
    if not Truth.of(labels).ignore.size or Truth.of(labels).ignore.all():
        raise InputError(f"{labels.source}: has no objects")
    parts_of(
        labels, read_results(runs[0].results, labels)[np.zeros(0, int)], None, groups or {}, 1
    )  # checks the groups
    from .proposals import proposals_of

    return {
        name: parts_of(labels, read_results(run.results, labels), proposals_of(run, labels), groups or {}, score_thr)
        for name, run in names_of(runs).items()
    }


def _rows(diagnosis: Diagnosis, headings: Sequence[str], attribute: str) -> list[list[str]]:
    return [["Objects", "Run", "Count", *headings]] + [
        [group, run, str(parts[group].objects), *map(str, getattr(parts[group], attribute))]
        for group in next(iter(diagnosis.values()))
        for run, parts in diagnosis.items()
    ]


def miss_rows(diagnosis: Diagnosis) -> list[list[str]]:
    return _rows(diagnosis, [fate.capitalize() for fate in FATES], "fates")


def kind_rows(diagnosis: Diagnosis) -> list[list[str]]:
    return _rows(diagnosis, KINDS, "top_kinds")


@plain_text
def miss_figure(diagnosis: Diagnosis) -> Figure:
    rows = miss_rows(diagnosis)[1:]
    counts = np.array([row[3:] for row in rows], float)
    shares = 100 * counts / counts.sum(1, keepdims=True)
    places = np.arange(len(rows)) + np.arange(len(rows)) // len(diagnosis) * 0.5
    figure = new_figure(8, 1.2 + 0.28 * places[-1] + 0.3)
    axes = figure.subplots()
    for fate, share, left, colour in zip(FATES, shares.T, (shares.cumsum(1) - shares).T, _FATE_COLOURS, strict=True):
        axes.barh(places, share, left=left, color=colour, label=fate)
    axes.set_yticks(places, [f"{run}: {group} ({count})" for group, run, count, *_ in rows], size=9)
    axes.set(xlim=(0, 100), xlabel="Share of objects (%)", ylim=(places[-1] + 0.7, -0.7))
    figure.legend(loc="outside upper center", ncols=len(FATES), frameon=False, fontsize=9)
    return figure


@plain_text
def trend_figure(diagnosis: Diagnosis, *, errors_only: bool) -> Figure:
    """Figure S1, the make-up of the best detections with their recall; or S2, that of the best false positives."""
    groups, first = list(next(iter(diagnosis.values()))), int(errors_only)
    figure = new_figure(max(2.6 * len(groups), 7) + 0.3, 2.2 * len(diagnosis) + 0.7)
    grid = figure.subplots(len(diagnosis), len(groups), squeeze=False, sharey=True)
    for panels, (run, parts) in zip(grid, diagnosis.items(), strict=True):
        panels[0].set_ylabel(f"{run} (%)")
        for axes, (group, part) in zip(panels, parts.items(), strict=True):
            kinds = part.kinds[part.kinds >= first][: 4 * part.objects]
            count = np.arange(1, len(kinds) + 1)
            shares = [100 * (kinds == kind).cumsum() / count for kind in range(first, len(KINDS))]
            axes.stackplot(count / part.objects, shares, colors=_KIND_COLOURS[first:], labels=KINDS[first:])
            for hits, style, least in () if errors_only else [(part.strong, "-", STRONG), (part.weak, "--", WEAK)]:
                recall = 100 * hits[: len(kinds)].cumsum() / part.objects
                axes.plot(count / part.objects, recall, style, color="red", label=f"recall at IoU {least}")
            axes.set(xlim=(0, 1 if errors_only else 2), ylim=(0, 100), title=f"{group} ({part.objects})")
    figure.supxlabel(f"Best {'false positives' if errors_only else 'detections'}, per object", size=10)
    figure.legend(
        *grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=7, frameon=False, fontsize=9
    )
    return figure
