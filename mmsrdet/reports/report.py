"""One self-contained HTML page on scored runs: first what a decision needs, and then the papers' figures."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from statistics import mean

from ..errors import InputError
from ..files import PathLike, read_text, write_text
from ..outputs import check_output
from ..progress import progress
from ..runs.folder import RunFolder
from . import paper_sections, summary
from .comparison import benchmark_rows, values_of
from .costs import Cost, with_costs
from .layouts import heading_of, protocol_of
from .mistakes_section import mistakes_section
from .outcome import RunOutcome, outcomes_of
from .page import element, folded, image, paragraph, picture
from .results import by_row, results_of
from .run_sets import first_seeds
from .tables import Html, html_table, rows_of_cells
from .threshold_section import threshold_section
from .trade_off import trade_off_figure
from .worst_images import worst_images_section

Runs = Sequence[RunFolder]
Section = Callable[[], Iterable[str]]  # gives HTML
Timer = Callable[[Runs], Mapping[str, Cost]]  # gives each row's cost, by its name

_RESAMPLED_IMAGES = 300  # at most, under the protocols that match afresh for each draw
_HEAD = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><title>mmsrdet report</title>
<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">
"""


class _Report:
    """Runs whose names differ only in the seed are one row. Tables give its mean, and all else its first seed."""

    def __init__(self, runs: Runs, score_thr: float | None, shown: str | None) -> None:
        self.score_thr, self.shown = score_thr, shown
        self.results, self.runs = results_of(runs), first_seeds(runs)
        self.rows = by_row(self.results)
        self.several = len(self.runs) > 1
        self.costs: Mapping[str, Cost] = {}
        self.problems: list[str] = []

    @cached_property
    def outcomes(self) -> dict[str, RunOutcome]:
        each = outcomes_of(list(self.runs.values()), "judging its detections", self.score_thr)
        return dict(zip(self.runs, each.values(), strict=True))

    def guarded(self, title: str, section: Section) -> list[str]:
        """As much of the section as can be made, and then why the rest cannot."""
        parts: list[str] = []
        try:
            parts.extend(section())
        except InputError as error:
            self.problems.append(f"{title}: left out. {error}")
            parts.append(paragraph(self.problems[-1]))
        return parts

    def _switched(self, part: Callable[[str], Iterable[str]]) -> Iterator[str]:
        """The part of each run, by its name. The page shows that of the run which is chosen at its top."""
        for number, name in enumerate(self.runs):
            first, *others = self.rows[name]
            title = f"Run: {name}, seed {first.seed}" if others else f"Run: {name}"
            heading = [element("p", title, class_="name")] if len(self.results) > 1 else []
            yield element("div", *heading, *part(name), class_=f"run run{number}")

    def of_each_run(self, section: Callable[[RunOutcome], Iterable[str]]) -> Section:
        return lambda: self._switched(lambda name: section(self.outcomes[name]))

    def switch(self) -> Html:
        """Radio buttons, with one run chosen, and the rules by which they hide the others."""
        best = next(iter(self.runs))
        with suppress(InputError):  # as for runs that were scored by a metric that we do not know
            key = self.results[0].main_figures[0]
            best = max(self.runs, key=lambda name: mean(values_of(self.rows[name], key)))
        parts: list[str] = ["Details of:"]
        for number, name in enumerate(self.runs):
            button = f'<input type="radio" name="run" id="run{number}"{" checked" * (name == (self.shown or best))}>'
            rule = f"body:has(#run{number}:checked) .run:not(.run{number}) {{ display: none; }}"
            parts += [element("label", Html(button), name), element("style", Html(rule))]
        return element("div", *parts)

    def summary(self) -> Iterator[str]:
        first = next(iter(self.outcomes.values()))
        yield summary.about_the_images(first)
        if len(self.results) > 1:
            yield html_table(summary.overview_rows(self.results, self.outcomes, self.costs))
        yield from self._switched(
            lambda name: [summary.cards(self.outcomes[name], self.rows[name][0], self.costs.get(name))]
        )
        yield summary.small_print(first)

    def speed(self, timer: Timer) -> Iterator[str]:
        self.costs = costs = dict(zip(self.runs, timer([*self.runs.values()]).values(), strict=True))
        conditions = next(iter(costs.values())).conditions
        yield paragraph(f"The time from a decoded image to its boxes, on this machine. {conditions}")
        cells = [{"Run": name, "Runtime": summary.runtime_of(cost), **cost.cells()} for name, cost in costs.items()]
        yield html_table(rows_of_cells(cells))
        if self.several:
            yield picture(trade_off_figure(with_costs(self.results, costs)), "Accuracy against latency")

    def _images(self) -> int:
        return len(next(iter(self.outcomes.values())).labels.records)

    def accuracy(self) -> Iterator[str]:
        results, baseline = self.results, None
        yield paragraph(
            "AP is the area under the curve of precision against recall, in percent, so it needs no threshold. "
            "COCO's is the mean over IoUs from 0.5 to 0.95, and AP_50 is that at 0.5. The endings s, m and l are for "
            "small, medium and large objects. A run's figures are of its last epoch, unless its name says otherwise."
        )
        if self.several and all(result.draws for result in results):
            if protocol_of(results[0].main_figures[0]) == "coco" or self._images() <= _RESAMPLED_IMAGES:
                baseline = results[0].name
                yield paragraph("Changes are from the first run, with 95% paired bootstrap intervals over the images.")
            else:
                yield paragraph("Intervals take minutes under this protocol. benchmark_table --baseline makes them.")
        yield html_table(benchmark_rows(results, baseline=baseline))
        for heading in map(heading_of, results[0].main_figures):
            rows = benchmark_rows(results, columns=[heading], per_class=heading)
            _, _, *classes = rows[0]
            if len(classes) > 1:
                yield folded(f"{heading} by class", [html_table(list(zip(*rows, strict=True)))])

    def training(self) -> Iterator[str]:
        def curves(name: str) -> list[str]:
            file = self.runs[name].whole_run().curves
            return [image(file.read_bytes(), "png", "Loss and AP")] if file.is_file() else [paragraph("It kept none.")]

        yield paragraph("If the validation figure is still rising steeply near the end, try a longer run.")
        yield from self._switched(curves)

    def papers(self) -> Iterator[str]:
        sections: dict[str, Section] = {
            "Detections beside the truth": lambda: paper_sections.side_by_side_section(self.outcomes),
            "Kinds of detections": lambda: paper_sections.kinds_section(self.outcomes),
            "Receptive fields": lambda: paper_sections.fields_section(self.runs),
            "Features": lambda: paper_sections.features_section(self.runs),
        }
        yield paragraph("These show how the methods work. None of them is needed to choose a model or a threshold.")
        for title, section in sections.items():
            yield element("h3", title)
            yield from self.guarded(title, section)


def _anchor(title: str) -> str:
    return title.lower().replace(" ", "-")


def _page(report: _Report, sections: Mapping[str, Sequence[str]]) -> str:
    style = element("style", Html(read_text(Path(__file__).with_name("report.css"))))
    subject = f"{len(report.runs)} runs" if report.several else next(iter(report.runs))
    links = element("div", *(element("a", title, href=f"#{_anchor(title)}") for title in sections))
    body = [element("h1", f"Report on {subject}"), element("nav", links, report.switch() if report.several else "")]
    for title, parts in sections.items():
        heading = "" if title == "Summary" else element("h2", title)
        body.append(element("section", heading, *parts, id=_anchor(title)))
    return "\n".join([f"{_HEAD}{style}</head><body>", *body, "</body></html>\n"])


def _is_report(path: Path) -> bool:
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(len(_HEAD)) == _HEAD


def check_report(out: PathLike) -> Path:
    """Raise if `out` holds anything but an earlier report."""
    return check_output(out, replaces=_is_report)


def write_report(
    runs: Runs, out: PathLike, *, timer: Timer | None = None, score_thr: float | None = None, shown: str | None = None
) -> list[str]:
    """Write the page, which has a section on speed if there is a `timer`.

    A section that cannot be made, as when the images are gone, says why. Those reasons are returned.

    Args:
        score_thr: one threshold for all classes, in place of those that each run chose on validation.
        shown: the row whose details the page opens with. By default it is the most accurate.
    """
    out = check_report(out)
    report = _Report(runs, score_thr, shown)
    sections: dict[str, Section] = {
        "Summary": report.summary,
        "Thresholds": report.of_each_run(threshold_section),
        "Mistakes": report.of_each_run(mistakes_section),
        "Worst images": report.of_each_run(worst_images_section),
    }
    if timer:
        sections["Speed"] = partial(report.speed, timer)
    sections["Accuracy"] = report.accuracy
    if any(run.whole_run().curves.is_file() for run in runs):
        sections["Training"] = report.training
    sections["Figures from the papers"] = report.papers

    speed_first = sorted(sections, key=lambda title: title != "Speed")  # as the summary has its figures
    made = {title: report.guarded(title, sections[title]) for title in progress(speed_first, "Sections")}
    write_text(out, _page(report, {title: made[title] for title in sections}))
    return report.problems
