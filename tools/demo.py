"""Generate road scenes, train sr-fast beside its peers, teach and export the small size, and write a report."""

from pathlib import Path

from mmsrdet import cli
from mmsrdet.errors import run_command


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/demo"), help="default: %(default)s")
    cli.add_config_options(parser)
    args = parser.parse_args()

    from mmsrdet.workflows.demo import run_demo

    run_demo(args.work_dir, cli.config_options(args.cfg_options))


if __name__ == "__main__":
    run_command(main)
