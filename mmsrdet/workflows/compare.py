"""`benchmark_table`: gathers run folders, peers and results files, times them, and makes their table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..benchmarks.peers import Peer, peer_result
from ..benchmarks.speed import measure_rows
from ..errors import InputError
from ..reports.comparison import benchmark_rows
from ..reports.costs import with_costs
from ..reports.figures import check_figure, save
from ..reports.options import VALIDATION, ScoredOn
from ..reports.result_files import append_results, check_note, is_results_file, read_results_file, with_earlier_rows
from ..reports.results import Result, Scorer, merged, results_of
from ..reports.run_sets import names_of, split_seed
from ..reports.tables import read_csv
from ..reports.tested import open_runs
from ..reports.trade_off import trade_off_figure
from ..runs.folder import RunFolder

_PLOT = "trade-off"


@dataclass
class Comparison:
    """The options of `benchmark_table`. `baseline` and `teacher` are run folders or the names of rows."""

    sources: list[str]  # run folders and results files
    peers: list[Peer] = field(default_factory=list)
    scored_on: ScoredOn = VALIDATION
    truth: str | None = None  # the run like which peers are scored, if not the first
    baseline: str | None = None
    teacher: str | None = None
    columns: list[str] = field(default_factory=list)
    per_class: str | None = None
    layout: str | None = None
    published: bool = False
    speed: bool = False
    runtime: str | None = None
    plot: str | None = None
    append: Path | None = None
    notes: Mapping[str, str] = field(default_factory=dict)


def _is_csv(source: str) -> bool:
    path = Path(source).expanduser()
    return path.suffix.lower() == ".csv" and not path.is_dir()


def _is_run(reference: str) -> bool:
    """Whether a baseline or a teacher is a run or a checkpoint, rather than the name of a row."""
    run = RunFolder(Path(reference).expanduser())
    return run.config_file.is_file() or run.recipe.is_file() or run.path.suffix == ".pth" or run.is_stage()


def _opened(request: Comparison) -> dict[str, RunFolder]:
    """Each run that the request names, by that name. One that is named twice is opened once, as it may be training."""
    named = [source for source in request.sources if not _is_csv(source)]
    named += [reference for reference in (request.baseline, request.teacher) if reference and _is_run(reference)]
    named += [request.truth] if request.truth else []
    places = {name: Path(name).expanduser().resolve() for name in named}
    distinct = {place: name for name, place in reversed(places.items())}
    runs = dict(zip(distinct, open_runs(list(distinct.values()), request.scored_on), strict=True))
    if request.scored_on != VALIDATION and not runs:
        raise InputError("--split and --data need a run to score; the rows of a results file have been scored already")
    return {name: runs[place] for name, place in places.items()}


def _runs(request: Comparison, opened: Mapping[str, RunFolder]) -> list[RunFolder]:
    """The listed runs, after the teacher and the baseline if those are runs that are not listed."""
    runs = [opened[source] for source in request.sources if source in opened]
    for reference in filter(None, (request.baseline, request.teacher)):
        if reference in opened and not any(opened[reference].path.samefile(run.path) for run in runs):
            runs.insert(0, opened[reference])
    return runs


def _row_name(reference: str | None, opened: Mapping[str, RunFolder], runs: Sequence[RunFolder]) -> str | None:
    if reference is None or reference not in opened:
        return reference
    wanted = opened[reference].path
    return next(split_seed(name).name for name, run in names_of(runs).items() if run.path.samefile(wanted))


def _runtime(request: Comparison) -> str:
    peers_are_timed = any(peer.onnx for peer in request.peers)
    if peers_are_timed and request.runtime == "torch":
        raise InputError("--runtime torch: a peer is timed in ONNX Runtime, so the runs beside it must be too")
    return request.runtime or ("onnx" if peers_are_timed else "torch")


def _annotated(results: Sequence[Result], notes: Mapping[str, str]) -> list[Result]:
    """The notes `run` and `seed` rename a result."""
    others = {column: text for column, text in notes.items() if column not in ("run", "seed")}
    return [
        replace(result.with_notes(others), name=notes.get("run", result.name), seed=notes.get("seed", result.seed))
        for result in results
    ]


def comparison_rows(request: Comparison) -> list[list[str]]:
    """The table. Any plot is drawn, and any results file is appended to, on the way."""
    files = [Path(source).expanduser() for source in request.sources if _is_csv(source)]
    if files and request == Comparison(request.sources[:1]) and not is_results_file(files[0]):
        return read_csv(files[0])  # a table that another tool printed
    for column in request.notes:
        check_note(column)
    if request.plot:
        check_figure(request.plot, _PLOT)
    runtime = _runtime(request)
    recorded = [result for path in files for result in read_results_file(path)]
    opened = _opened(request)
    runs = _runs(request, opened)
    reference = opened[request.truth] if request.truth else next(iter(runs), None)
    fresh = results_of(runs)
    if request.peers:
        if reference is None:
            raise InputError("--peer needs the labels of a run: list one, or name it with --truth RUN")
        scorer = Scorer(reference)
        fresh += [peer_result(peer, scorer) for peer in request.peers]
    if not recorded and not fresh:
        raise InputError("there is nothing to compare: give a run folder, a results file with rows, or a peer")
    baseline, teacher = _row_name(request.baseline, opened, runs), _row_name(request.teacher, opened, runs)

    def all_results() -> list[Result]:
        return merged([*recorded, *_annotated(fresh, request.notes)])

    def table(results: Sequence[Result]) -> list[list[str]]:
        return benchmark_rows(
            results,
            baseline=baseline,
            teacher=teacher,
            columns=request.columns,
            per_class=request.per_class,
            layout=request.layout,
            with_published=request.published,
        )

    if request.append:
        with_earlier_rows(request.append, all_results())
    if request.speed or request.runtime or (request.plot and fresh):
        if request.layout == "tt100k-classes":
            raise InputError("the tt100k-classes layout has no room for speed")
        table(all_results())  # for its errors, before the long work
        fresh = with_costs(fresh, measure_rows(runs, request.peers, runtime=runtime, images_of=reference))
    results = all_results()
    rows = table(results)
    if request.append:
        append_results(request.append, results)
    if request.plot:
        save(trade_off_figure(results), request.plot, _PLOT)
    return rows
