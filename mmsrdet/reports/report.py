"""One self-contained HTML page on finished runs."""

import base64
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from html import escape
from pathlib import Path

from matplotlib.figure import Figure

from ..errors import InputError
from ..files import PathLike, write_text
from ..outputs import check_output
from ..progress import progress
from ..runs.folder import RunFolder
from .comparison import benchmark_rows
from .costs import Cost, with_costs
from .errors_report import detections_figure, diagnose, false_positives_figure, kind_rows, miss_figure, miss_rows
from .feature_pictures import feature_figure, mask_figure
from .figures import NotApplicable, encode
from .layouts import heading_of
from .receptive_field import Field, field_figure, field_rows
from .results import by_row, results_of
from .run_sets import first_seeds, shared_truth
from .side_by_side import SideBySide
from .tables import html_table, rows_of_cells
from .trace_fields import fields_of
from .trade_off import trade_off_figure

Runs = Sequence[RunFolder]
Section = Callable[[Runs], Iterator[str]]  # gives HTML
Timer = Callable[[Runs], Mapping[str, Cost]]  # gives each row's cost, by its name

_HEAD = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><title>mmsrdet report</title>
<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">
"""
_STYLE = """<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1200px; margin: 2em auto; padding: 0 1em; color: #222; }
h2 { margin-top: 2em; border-bottom: 1px solid #ccc; } nav a { margin-right: 1em; } p { max-width: 52em; }
img { display: block; max-width: 100%; margin: 1em 0; } .table { overflow-x: auto; margin: 1em 0; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .2em .8em; text-align: right; white-space: nowrap; border-bottom: 1px solid #e4e4e4; }
th:first-child, td:first-child { text-align: left; }
</style></head><body><h1>mmsrdet report</h1>
"""
SCORE_THR = 0.3


def _text(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _picture(figure: Figure, description: str, format: str = "png") -> str:
    file = io.BytesIO()
    encode(figure, file, format, "report")
    content = base64.b64encode(file.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/{format};base64,{content}">'


def _accuracy(runs: Runs) -> Iterator[str]:
    results = results_of(runs)
    yield _text("Figures are in percent, at the last epoch.")
    baseline = None
    if len(by_row(results)) > 1 and all(result.draws for result in results):
        baseline = results[0].name
        yield _text("Changes are from the first run, with 95% paired bootstrap intervals over validation images.")
    yield html_table(benchmark_rows(results, baseline=baseline))
    for heading in map(heading_of, results[0].main_figures):
        rows = benchmark_rows(results, columns=[heading], per_class=heading)
        _, _, *classes = rows[0]
        if len(classes) > 1:
            yield html_table(list(zip(*rows, strict=True)))


def _speed(timer: Timer, runs: Runs) -> Iterator[str]:
    costs = timer(runs)
    yield _text("The runs were timed in turn in mmsrdet's PyTorch predictor, from decoded image to boxes.")
    yield html_table(rows_of_cells([{"Run": name, **cost.cells()} for name, cost in costs.items()]))
    if len(costs) > 1:
        yield _picture(trade_off_figure(with_costs(results_of(runs), costs)), "Accuracy against latency")


def _errors(runs: Runs) -> Iterator[str]:
    diagnosis = diagnose(list(first_seeds(runs).values()), score_thr=SCORE_THR)
    yield _text(f"What became of each object, at a score of {SCORE_THR} and an IoU of 0.5.")
    yield _picture(miss_figure(diagnosis), "What became of the objects")
    yield html_table(miss_rows(diagnosis))
    yield _text(
        "What the best detections are: correct (Cor), badly placed or repeated (Loc), on an object of a similar class "
        "(Sim) or of another (Oth), or on the background (BG). The table counts as many as there are objects."
    )
    yield _picture(detections_figure(diagnosis), "The make-up of the best detections")
    yield _picture(false_positives_figure(diagnosis), "The make-up of the best false positives")
    yield html_table(kind_rows(diagnosis))


def _detections(runs: Runs) -> Iterator[str]:
    yield _text(f"The first validation images with objects, at a score of {SCORE_THR}. The crops are of the smallest.")
    pictures = SideBySide(list(first_seeds(runs).values()), count=4, score_thr=SCORE_THR)
    for name, figure in zip(pictures.names, pictures.figures(), strict=True):
        yield _picture(figure, f"Detections in {name}", "jpeg")


def _fields(runs: Runs) -> Iterator[str]:
    first_names: dict[Field, str] = {}
    for run_name, run in first_seeds(runs).items():
        try:
            for name, field in fields_of(run_name, run.config()).items():
                first_names.setdefault(field, name)
        except NotApplicable as reason:
            yield _text(str(reason))
    if not first_names:
        return
    fields = {first_names[field]: field for field in sorted(first_names)}
    yield _text(
        "DRRF is the share of the image that a half-size RoI's feature sees, over the share that its target sees. "
        "At 1 they match. Maps that are alike are listed once."
    )
    yield html_table(field_rows(fields))
    yield _picture(field_figure(fields), "DRRF against RoI width")


def _features(runs: Runs) -> Iterator[str]:
    yield _text("RoI features on their three principal axes, with their distance from the matched target.")
    named = first_seeds(runs)
    heads = {name: head for name, run in named.items() if (head := run.config().model.get("roi_head"))}
    with_generator = [name for name, head in heads.items() if head.get("generator")]
    for name in with_generator or list(heads)[:1]:
        yield f"<h3>{escape(name)}</h3>"
        try:
            yield _picture(feature_figure(named[name], 3), f"RoI features of {name}")
        except NotApplicable as reason:
            yield _text(str(reason))
    yield _text(f"The cells that {runs[-1].path.name} would imitate under the fine-grained mask, for several ψ.")
    yield _picture(mask_figure(runs[-1]), "The imitation mask", "jpeg")


def _is_report(path: Path) -> bool:
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(len(_HEAD)) == _HEAD


def check_report(out: PathLike) -> Path:
    """Raise if `out` holds anything but an earlier report."""
    return check_output(out, replaces=_is_report)


def write_report(runs: Runs, out: PathLike, *, timer: Timer | None = None) -> list[str]:
    """Write the page, which has a section on speed if there is a `timer`.

    A section that cannot be made, as when the images are gone, says why. Those reasons are returned.
    """
    out = check_report(out)
    shared_truth(runs)
    sections: dict[str, Section] = {"Accuracy": _accuracy}
    if timer:
        sections["Speed"] = partial(_speed, timer)
    sections |= {"Errors": _errors, "Detections": _detections, "Receptive fields": _fields, "Features": _features}

    links, body, problems = [], [], []
    for title, section in progress(sections.items(), "Sections"):
        anchor = title.split()[0].lower()
        links.append(f'<a href="#{anchor}">{title}</a> ')
        body.append(f'<h2 id="{anchor}">{title}</h2>')
        try:
            body.extend(section(runs))
        except InputError as error:
            problems.append(f"{title}: left out. {error}")
            body.append(_text(problems[-1]))
    write_text(out, "\n".join([_HEAD + _STYLE, f"<nav>{''.join(links)}</nav>", *body, "</body></html>\n"]))
    return problems
