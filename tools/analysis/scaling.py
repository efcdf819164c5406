"""Time and peak memory of training and validation, at ten times the usual boxes, image area and data set size."""

from mmsrdet import cli
from mmsrdet.errors import run_command
from mmsrdet.reports.tables import FORMATS


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("config", help="one that takes its data from data_root")
    cli.add_config_options(parser)
    parser.add_argument("--format", choices=list(FORMATS), default="markdown")
    args = parser.parse_args()

    from mmsrdet.benchmarks.scaling import scaling_rows

    print(FORMATS[args.format](scaling_rows(args.config, cli.config_options(args.cfg_options))), end="")


if __name__ == "__main__":
    run_command(main)
