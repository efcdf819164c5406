"""Why runs miss objects, and what their false positives are, by class group and by size."""

from pathlib import Path

from mmsrdet import cli
from mmsrdet.errors import run_command
from mmsrdet.reports.tables import FORMATS


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("runs", nargs="+", metavar="RUN")
    parser.add_argument("--out", type=Path, metavar="DIR", help="draw the figures here")
    parser.add_argument(
        "--score-thr", type=cli.fraction, default=0.3, help="under it an object is missed (default: %(default)s)"
    )
    parser.add_argument(
        "--group",
        nargs="+",
        action="append",
        default=[],
        metavar=("NAME", "CLASS"),
        help="similar classes; VOC's groups are known",
    )
    parser.add_argument("--format", choices=list(FORMATS), default="markdown")
    args = parser.parse_args()

    from mmsrdet.reports.errors_report import diagnose, kind_rows, miss_figure, miss_rows, trend_figure
    from mmsrdet.reports.figures import save
    from mmsrdet.runs.folder import RunFolder

    runs, groups = [RunFolder.open(path) for path in args.runs], {name: rest or [name] for name, *rest in args.group}
    diagnosis = diagnose(runs, groups=groups, score_thr=args.score_thr)
    print(*(FORMATS[args.format](rows(diagnosis)) for rows in (miss_rows, kind_rows)), sep="\n", end="")
    if args.out:
        save(miss_figure(diagnosis), args.out / "misses.png")
        save(trend_figure(diagnosis, errors_only=False), args.out / "detections.png")
        save(trend_figure(diagnosis, errors_only=True), args.out / "false_positives.png")


if __name__ == "__main__":
    run_command(main)
