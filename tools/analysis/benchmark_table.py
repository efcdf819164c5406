"""Compare finished runs. Runs named alike but for an ending such as _seed1 share a row."""

from mmsrdet import cli
from mmsrdet.errors import run_command
from mmsrdet.reports.layouts import LAYOUTS
from mmsrdet.reports.tables import FORMATS


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("runs", nargs="+", metavar="RUN")
    parser.add_argument("--format", choices=list(FORMATS), default="markdown")
    parser.add_argument("--layout", choices=list(LAYOUTS), help="the columns of one of the papers' tables")
    parser.add_argument("--columns", nargs="+", default=[], metavar="NAME", help="such as AP AP_s AR_s")
    parser.add_argument("--per-class", metavar="NAME", help="add this figure, such as AP_s, for each class")
    parser.add_argument("--baseline", metavar="RUN", help="add each change from this run, with a bootstrap interval")
    parser.add_argument("--teacher", metavar="RUN", help="add the share of the gap from the baseline to this run")
    parser.add_argument("--published", action="store_true", help="add the papers' rows, marked as published")
    parser.add_argument("--speed", action="store_true", help="add parameters, FLOPs and latency, measured now")
    parser.add_argument(
        "--plot", type=cli.picture, metavar="FILE.png", help="--speed, and a plot of AP_s against latency"
    )
    args = parser.parse_args()

    from mmsrdet.reports.comparison import arms_of, benchmark_rows, with_references
    from mmsrdet.runs.folder import RunFolder

    baseline, teacher = (path and RunFolder.open(path) for path in (args.baseline, args.teacher))
    runs, cells = with_references([RunFolder.open(path) for path in args.runs], baseline, teacher), None
    options = dict(columns=args.columns, per_class=args.per_class, layout=args.layout, with_published=args.published)
    if args.speed or args.plot:
        from mmsrdet.benchmarks.speed import measure_runs
        from mmsrdet.reports.figures import save
        from mmsrdet.reports.trade_off import trade_off_figure

        benchmark_rows(runs, **options)  # for its errors, before the long work
        costs = measure_runs(arms_of(runs))
        cells = {name: cost.cells() for name, cost in costs.items()}
        if args.plot:
            save(trade_off_figure(arms_of(runs), costs), args.plot)
    print(
        FORMATS[args.format](benchmark_rows(runs, baseline=baseline, teacher=teacher, costs=cells, **options)), end=""
    )


if __name__ == "__main__":
    run_command(main)
