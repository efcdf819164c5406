"""Show what limits feature super-resolution: the proposals, or what each target has to teach."""

from mmsrdet import cli
from mmsrdet.errors import run_command
from mmsrdet.reports.tables import FORMATS


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("runs", nargs="+", metavar="RUN", help="stride-16 runs; the first one's backbone is probed")
    parser.add_argument("--images", type=cli.positive, default=400, help="from each split (default: %(default)s)")
    parser.add_argument("--format", choices=list(FORMATS), default="markdown")
    args = parser.parse_args()

    from mmsrdet.benchmarks.probe import feature_rows, proposal_rows
    from mmsrdet.runs.folder import RunFolder

    runs = [RunFolder.open(path) for path in args.runs]
    print(FORMATS[args.format](proposal_rows(runs, args.images)))
    print(FORMATS[args.format](feature_rows(runs[0], args.images)), end="")


if __name__ == "__main__":
    run_command(main)
