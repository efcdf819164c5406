"""One self-contained HTML page on finished runs."""

import base64
import io
from collections.abc import Callable, Iterator, Sequence
from html import escape
from pathlib import Path

from matplotlib.figure import Figure

from ..benchmarks.speed import measure_runs
from ..errors import InputError
from ..files import PathLike, write_text
from ..progress import progress
from ..runs.folder import RunFolder
from .comparison import arms_of, benchmark_rows, heading_of, main_figures, names_of, shared_truth
from .errors_report import diagnose, kind_rows, miss_figure, miss_rows, trend_figure
from .feature_pictures import feature_figure, mask_figure
from .figures import encode
from .receptive_field import field_figure, field_rows, fields_of
from .side_by_side import side_by_side_figures
from .tables import html_table
from .trade_off import trade_off_figure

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


def _picture(figure: Figure, description: str, kind: str = "png") -> str:
    encode(figure, file := io.BytesIO(), kind)
    return (
        f'<img alt="{escape(description)}" src="data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}">'
    )


def _accuracy(runs: Sequence[RunFolder]) -> Iterator[str]:
    baseline = runs[0] if len(arms_of(runs)) > 1 and runs[0].truth.is_file() else None
    changes = " Changes are from the first run, with 95% paired bootstrap intervals over validation images."
    yield _text("In percent, at the last epoch." + changes * bool(baseline))
    yield html_table(benchmark_rows(runs, baseline=baseline))
    for figure in map(heading_of, main_figures(runs[0])):
        if len((rows := benchmark_rows(runs, columns=[figure], per_class=figure))[0]) > 3:
            yield html_table([list(column) for column in zip(*rows, strict=True)])


def _speed(runs: Sequence[RunFolder]) -> Iterator[str]:
    arms = arms_of(runs)
    costs = measure_runs(arms, count=6, rounds=3)
    yield _text("Through mmsrdet's PyTorch predictor, from decoded image to boxes, timed in turn.")
    yield html_table(
        [["Run", *next(iter(costs.values())).cells()], *([n, *c.cells().values()] for n, c in costs.items())]
    )
    if len(arms) > 1:
        yield _picture(trade_off_figure(arms, costs), "Accuracy against latency")


def _one_seed(runs: Sequence[RunFolder]) -> list[RunFolder]:
    return [own[0] for own in arms_of(runs).values()]


def _errors(runs: Sequence[RunFolder]) -> Iterator[str]:
    diagnosis = diagnose(_one_seed(runs), score_thr=SCORE_THR)
    yield _text(f"What became of each object, at a score of {SCORE_THR} and an IoU of 0.5.")
    yield _picture(miss_figure(diagnosis), "What became of the objects") + html_table(miss_rows(diagnosis))
    yield _text(
        "What the best detections are: correct (Cor), badly placed or repeated (Loc), on an object of a similar class "
        "(Sim) or of another (Oth), or on the background (BG). The table counts as many as there are objects."
    )
    yield _picture(trend_figure(diagnosis, errors_only=False), "The make-up of the best detections")
    yield _picture(trend_figure(diagnosis, errors_only=True), "The make-up of the best false positives")
    yield html_table(kind_rows(diagnosis))


def _detections(runs: Sequence[RunFolder]) -> Iterator[str]:
    yield _text(f"The first validation images with objects, at a score of {SCORE_THR}. The crops are of the smallest.")
    for name, figure in side_by_side_figures(_one_seed(runs), count=4, score_thr=SCORE_THR):
        yield _picture(figure, f"Detections in {name}", "jpeg")


def _fields(runs: Sequence[RunFolder]) -> Iterator[str]:
    each = [item for name, run in names_of(_one_seed(runs)).items() for item in fields_of(name, run.config()).items()]
    fields = {name: field for field, name in {field: name for name, field in reversed(each)}.items()}
    yield _text(
        "DRRF is the share of the image that a half-size RoI's feature sees, over the share that its target sees. "
        "At 1 they match. Maps that are alike are listed once."
    )
    fields = dict(sorted(fields.items(), key=lambda item: item[1]))
    yield html_table(field_rows(fields)) + _picture(field_figure(fields), "DRRF against RoI width")


def _features(runs: Sequence[RunFolder]) -> Iterator[str]:
    yield _text("RoI features on their three principal axes, with their distance from the matched target.")
    heads = {name: (run, run.config().model.get("roi_head")) for name, run in names_of(_one_seed(runs)).items()}
    two_stage = [name for name, (_, head) in heads.items() if head]
    for name in [name for name in two_stage if heads[name][1].get("generator")] or two_stage[:1]:
        yield f"<h3>{escape(name)}</h3>" + _picture(feature_figure(heads[name][0], 3), f"RoI features of {name}")
    yield _text(f"The cells that {runs[-1].path.name} would imitate under the fine-grained mask, for several ψ.")
    yield _picture(mask_figure(runs[-1]), "The imitation mask", "jpeg")


def _section(
    title: str, make: Callable[[Sequence[RunFolder]], Iterator[str]], runs: Sequence[RunFolder]
) -> tuple[str, str | None]:
    parts, problem = [f'<h2 id="{title.split()[0].lower()}">{title}</h2>'], None
    try:
        parts.extend(make(runs))
    except InputError as error:
        problem = f"{title}: left out. {error}"
        parts.append(_text(problem))
    return "\n".join(parts), problem


def write_report(runs: Sequence[RunFolder], out: PathLike, *, timed: bool = True) -> list[str]:
    """Write the page. A section that cannot be made, as when the images are gone, says why; so does the result."""
    out = Path(out).expanduser()
    if out.exists() and not out.read_bytes().startswith(_HEAD.encode()):
        raise InputError(f"{out}: exists and is not a report; choose another --out")
    shared_truth(runs)
    sections = {"Accuracy": _accuracy, "Speed": _speed, "Errors": _errors, "Detections": _detections}
    sections |= {"Receptive fields": _fields, "Features": _features}
    if not timed:
        del sections["Speed"]
    made = [_section(title, make, runs) for title, make in progress(sections.items(), "Sections")]
    links = "".join(f'<a href="#{title.split()[0].lower()}">{title}</a> ' for title in sections)
    write_text(out, "\n".join([_HEAD + _STYLE, f"<nav>{links}</nav>", *(html for html, _ in made), "</body></html>\n"]))
    return [problem for _, problem in made if problem]
