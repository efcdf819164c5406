"""The table that compares detectors: a row for each, with its seeds averaged."""

import math
import re
from collections.abc import Mapping, Sequence
from statistics import mean, stdev

from ..errors import InputError
from ..progress import progress
from .costs import LATENCY, last_timed, latency_heading
from .intervals import Draws, change_cell
from .layouts import LAYOUTS, by_class, heading_of, protocol_of, published, shown_by_default
from .results import Result, by_row

Seeds = Sequence[Result]
Columns = dict[str, dict[str, str]]  # by heading, then by row

# Notes that say where a result is from. They are columns only if they are asked for.
_PROVENANCE = ("config", "data", "runtime", "timed")
_NUMBER = re.compile(r"\d+(\.\d+)?")


def values_of(seeds: Seeds, key: str) -> list[float]:
    """Each seed's figure in percent, or NaN."""
    values = []
    for result in seeds:
        figure = result.figures.get(key, math.nan)
        if isinstance(figure, str):
            raise InputError(f"{result.source}: {figure!r} is a summary of seeds, and cannot be reckoned with")
        values.append(figure)
    return values


def _figure_cell(seeds: Seeds, key: str) -> str:
    summary = seeds[0].figures.get(key)
    if len(seeds) == 1 and isinstance(summary, str):
        return summary
    values = values_of(seeds, key)
    if any(map(math.isnan, values)):
        return "n/a"
    if len(values) == 1:
        return f"{values[0]:.1f}"
    return f"{mean(values):.1f} ± {stdev(values):.1f}"


def _note_cell(seeds: Seeds, column: str) -> str:
    """The mean of numbers, to as many places as they have, or else the distinct texts."""
    texts = [result.notes[column] for result in seeds if column in result.notes]
    if texts and all(map(_NUMBER.fullmatch, texts)):
        places = max(len(text.partition(".")[2]) for text in texts)
        return f"{mean(map(float, texts)):.{places}f}"
    return ", ".join(dict.fromkeys(texts))


def _note_columns(results: Seeds) -> Columns:
    rows = by_row(results)
    columns: Columns = {}
    for column in dict.fromkeys(column for result in results for column in result.notes):
        if column == LATENCY:
            timed = last_timed(results)
            timed_rows = by_row(timed)
            columns[latency_heading(timed)] = {name: _note_cell(timed_rows.get(name, []), column) for name in rows}
        else:
            columns[column] = {name: _note_cell(seeds, column) for name, seeds in rows.items()}
    return columns


def _default_headings(keys: Mapping[str, str], layout: str | None) -> list[str]:
    if not layout:
        return [heading for heading, key in keys.items() if shown_by_default(key)] or list(keys)
    headings = [heading for heading, key in keys.items() if LAYOUTS[layout].shows(key)]
    if not headings:
        raise InputError(f"the {layout} layout needs runs that were scored by the {LAYOUTS[layout].protocol} protocol")
    return headings


def _paired_draws(rows: Mapping[str, Seeds], baseline: str) -> dict[str, list[Draws]]:
    draws: dict[str, list[Draws]] = {name: [] for name in rows}
    for result in progress([result for seeds in rows.values() for result in seeds], "Resampling"):
        if result.draws is None:
            raise InputError(f"{result.source}: has no saved detections or draws, which an interval needs")
        draws[result.name].append(result.draws())
    for name, seeds in draws.items():
        if any(seed.resamples != draws[baseline][0].resamples for seed in seeds):
            raise InputError(f"{name} and {baseline} were resampled differently, as by two versions of NumPy")
    return draws


def _changes(rows: Mapping[str, Seeds], baseline: str, key: str) -> dict[str, float]:
    means = {name: mean(values_of(seeds, key)) for name, seeds in rows.items()}
    return {name: own - means[baseline] for name, own in means.items() if name != baseline}


def _change_columns(rows: Mapping[str, Seeds], baseline: str, keys: Sequence[str]) -> Columns:
    draws = _paired_draws(rows, baseline)
    columns: Columns = {}
    for key in keys:
        changes = _changes(rows, baseline, key)
        cells = {name: change_cell(change, draws[name], draws[baseline], key) for name, change in changes.items()}
        columns[f"Δ{heading_of(key)} (95%)"] = cells
    return columns


def _gap_column(rows: Mapping[str, Seeds], student: str, teacher: str, key: str) -> Columns:
    changes = _changes(rows, student, key)
    gap = changes.pop(teacher, 0)
    cells = {name: f"{change / gap:.0%}" if gap > 0 else "n/a" for name, change in changes.items()}
    return {f"Gap closed ({heading_of(key)})": cells}


def _check_row(option: str, name: str | None, results: Seeds) -> None:
    if name is not None and name not in (rows := by_row(results)):
        raise InputError(f"{option} {name}: is neither a run folder nor a row; the rows are {', '.join(rows)}")


def benchmark_rows(
    results: Seeds,
    *,
    baseline: str | None = None,
    teacher: str | None = None,
    columns: Sequence[str] = (),
    per_class: str | None = None,
    layout: str | None = None,
    with_published: bool = False,
) -> list[list[str]]:
    """A heading, then a row for each name among the results, in percent.

    Args:
        baseline: adds each row's change from the row of this name, with an interval.
        teacher: adds the share of the gap from `baseline` to the row of this name that each row closes.
        columns: headings, such as "AP_s". The notes are all shown unless this names one of them.
        per_class: a heading whose figure is added for each class.
    """
    if teacher and not baseline:
        raise InputError("--teacher needs --baseline, the student that was trained alone")
    if layout == "tt100k-classes" and (baseline or columns or per_class):
        raise InputError("the tt100k-classes layout has no room for changes or other columns")
    _check_row("--baseline", baseline, results)
    _check_row("--teacher", teacher, results)
    rows, notes = by_row(results), _note_columns(results)
    keys = {heading_of(key): key for result in results for key in result.figures}
    for heading in filter(None, [*columns, per_class]):
        if heading not in keys and heading not in notes:
            known = [name for name in [*keys, *notes] if "/" not in name]
            raise InputError(f"no run has {heading!r}; they have {', '.join(known)}")

    defaults = _default_headings(keys, layout)
    headings = [heading for heading in columns if heading in keys] if columns else defaults
    if per_class:
        headings += [heading for heading in keys if heading.startswith(f"{per_class}/")]
    table: Columns = {
        heading: {name: _figure_cell(seeds, keys[heading]) for name, seeds in rows.items()} for heading in headings
    }
    if baseline:
        main = rows[baseline][0].main_figures
        compared = [key for key in main if heading_of(key) in headings] or main
        table |= _change_columns(rows, baseline, compared)
        if teacher:
            table |= _gap_column(rows, baseline, teacher, compared[0])
    if layout != "tt100k-classes":
        asked = [heading for heading in columns if heading in notes]
        for heading in asked or [heading for heading in notes if heading not in _PROVENANCE]:
            table.setdefault(heading, notes[heading])

    head = ["Run", *table]
    lines = [head, *([name, *(cells.get(name, "") for cells in table.values())] for name in rows)]
    if with_published:
        theirs = published(layout or protocol_of(results[0].main_figures[0]))
        lines += [[row.get(heading, "") for heading in head] for row in theirs]
    return by_class(lines) if layout == "tt100k-classes" else lines
