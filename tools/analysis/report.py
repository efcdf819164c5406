"""Write one self-contained HTML page that compares finished runs. Changes are from the first."""

import sys
from functools import partial

from mmsrdet import cli
from mmsrdet.errors import run_command


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("runs", nargs="+", metavar="RUN")
    parser.add_argument("--out", default="report.html", metavar="FILE.html", help="default: %(default)s")
    parser.add_argument("--no-speed", action="store_true", help="leave out the timing, as on a busy machine")
    args = parser.parse_args()

    from mmsrdet.runs.folder import RunFolder

    runs = [RunFolder.open(path) for path in args.runs]

    from mmsrdet.benchmarks.speed import measure_rows
    from mmsrdet.reports.report import write_report

    timer = None if args.no_speed else partial(measure_rows, count=6, rounds=3)
    for problem in write_report(runs, args.out, timer=timer):
        print(problem, file=sys.stderr)
    print(args.out)


if __name__ == "__main__":
    run_command(main)
