"""Write one HTML page on runs: how good they are, at which thresholds, where they fail and how fast they run."""

import sys

from mmsrdet import cli
from mmsrdet.errors import run_command
from mmsrdet.reports.options import THRESHOLD_HELP, ScoredOn


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("runs", nargs="+", metavar="RUN", help=f"{cli.RUN_HELP}. Changes are from the first")
    parser.add_argument("--out", default="report.html", metavar="FILE.html", help="default: %(default)s")
    parser.add_argument("--score-thr", type=cli.fraction, help=THRESHOLD_HELP)
    parser.add_argument("--no-speed", action="store_true", help="leave out the timing, as on a busy machine")
    ScoredOn.add_arguments(parser)
    args = parser.parse_args()

    from mmsrdet.benchmarks.quick_costs import quick_costs
    from mmsrdet.reports.report import check_report, write_report
    from mmsrdet.reports.tested import open_runs

    out = check_report(args.out)
    runs = open_runs(args.runs, ScoredOn.from_arguments(args))
    for problem in write_report(runs, out, timer=None if args.no_speed else quick_costs, score_thr=args.score_thr):
        print(problem, file=sys.stderr)
    print(args.out)


if __name__ == "__main__":
    run_command(main)
