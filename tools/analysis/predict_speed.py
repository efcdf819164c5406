"""Time each feature of predict and export on a run, as a whole command and as a Python call.

The small input is 50 images of 400×300, and the large one is 4 of 2048×2048. Both are collages of validation images.
"""

from mmsrdet import cli
from mmsrdet.errors import run_command
from mmsrdet.reports.tables import FORMATS


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("run", metavar="RUN", help=cli.RUN_HELP)
    parser.add_argument("--format", choices=list(FORMATS), default="markdown")
    args = parser.parse_args()

    from mmsrdet.benchmarks.predict_speed import predict_speed_rows
    from mmsrdet.runs.folder import RunFolder

    print(FORMATS[args.format](predict_speed_rows(RunFolder.open(args.run))), end="")


if __name__ == "__main__":
    run_command(main)
