"""Draw runs' validation detections beside the truth."""

from mmsrdet import cli
from mmsrdet.errors import run_command


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("runs", nargs="+", metavar="RUN")
    parser.add_argument("--out", required=True, metavar="DIR")
    parser.add_argument("--count", type=cli.positive, default=6, help="images (default: %(default)s)")
    parser.add_argument("--score-thr", type=cli.fraction, default=0.3, help="default: %(default)s")
    args = parser.parse_args()

    from mmsrdet.reports.side_by_side import draw_side_by_side
    from mmsrdet.runs.folder import RunFolder

    runs = [RunFolder.open(path) for path in args.runs]
    print(*draw_side_by_side(runs, args.out, count=args.count, score_thr=args.score_thr), sep="\n")


if __name__ == "__main__":
    run_command(main)
