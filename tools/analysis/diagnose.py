"""Why runs miss objects, and what their false positives are, by class group and by size."""

from pathlib import Path

from mmsrdet import cli
from mmsrdet.errors import run_command
from mmsrdet.reports.options import THRESHOLD_HELP, ScoredOn
from mmsrdet.reports.tables import FORMATS


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("runs", nargs="+", metavar="RUN", help=cli.RUN_HELP)
    parser.add_argument("--out", type=Path, metavar="DIR", help="draw the figures here")
    parser.add_argument("--score-thr", type=cli.fraction, help=THRESHOLD_HELP)
    parser.add_argument(
        "--group",
        nargs="+",
        action="append",
        default=[],
        metavar=("NAME", "CLASS"),
        help="similar classes; VOC's groups are known",
    )
    parser.add_argument("--format", choices=list(FORMATS), default="markdown")
    ScoredOn.add_arguments(parser)
    args = parser.parse_args()

    from mmsrdet.reports import errors_report
    from mmsrdet.reports.figures import check_figure, save
    from mmsrdet.reports.tested import open_runs

    figures = {
        "misses.png": errors_report.miss_figure,
        "detections.png": errors_report.detections_figure,
        "false_positives.png": errors_report.false_positives_figure,
    }
    paths = {check_figure(args.out / name, "diagnosis"): draw for name, draw in figures.items() if args.out}
    runs = open_runs(args.runs, ScoredOn.from_arguments(args))
    groups = {name: classes or [name] for name, *classes in args.group}
    diagnosis = errors_report.diagnose(runs, groups=groups, score_thr=args.score_thr)
    print(FORMATS[args.format](errors_report.miss_rows(diagnosis)))
    print(FORMATS[args.format](errors_report.kind_rows(diagnosis)), end="")
    for path, draw in paths.items():
        save(draw(diagnosis), path, "diagnosis")


if __name__ == "__main__":
    run_command(main)
