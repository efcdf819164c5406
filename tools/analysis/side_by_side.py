"""Draw runs' validation detections beside the truth."""

from mmsrdet import cli
from mmsrdet.errors import run_command
from mmsrdet.reports.options import THRESHOLD_HELP, ScoredOn


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("runs", nargs="+", metavar="RUN", help=cli.RUN_HELP)
    parser.add_argument("--out", required=True, metavar="DIR")
    parser.add_argument("--count", type=cli.positive, default=6, help="images (default: %(default)s)")
    parser.add_argument("--score-thr", type=cli.fraction, help=THRESHOLD_HELP)
    ScoredOn.add_arguments(parser)
    args = parser.parse_args()

    from mmsrdet.reports.side_by_side import draw_side_by_side
    from mmsrdet.reports.tested import open_runs

    runs = open_runs(args.runs, ScoredOn.from_arguments(args))
    print(*draw_side_by_side(runs, args.out, count=args.count, score_thr=args.score_thr), sep="\n")


if __name__ == "__main__":
    run_command(main)
