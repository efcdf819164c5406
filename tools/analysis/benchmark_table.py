"""Compare finished runs. Runs named alike but for an ending such as _seed1 share a row."""

from mmsrdet import cli
from mmsrdet.analysis.tables import FORMATS
from mmsrdet.errors import run_command


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("runs", nargs="+", metavar="RUN")
    parser.add_argument("--format", choices=list(FORMATS), default="markdown")
    parser.add_argument("--baseline", metavar="RUN", help="add each change from this run, with a bootstrap interval")
    parser.add_argument("--columns", nargs="+", default=[], metavar="NAME", help="such as AP AP_s AR_s")
    parser.add_argument("--per-class", metavar="NAME", help="add this figure, such as AP_s, for each class")
    args = parser.parse_args()

    from mmsrdet.analysis.benchmark import benchmark_rows
    from mmsrdet.run_folder import RunFolder

    runs, baseline = ([RunFolder.open(path) for path in args.runs], args.baseline and RunFolder.open(args.baseline))
    rows = benchmark_rows(runs, baseline=baseline, columns=args.columns, per_class=args.per_class)
    print(FORMATS[args.format](rows), end="")


if __name__ == "__main__":
    run_command(main)
