"""Time the training steps of several configs in turn.

An ARM is a config, followed within the same quotes by any stage=NAME and KEY=VALUE of its own:
  "configs/sr/sr_r18.py stage=sr model.cache_mb=0"
"""

import shlex
from pathlib import Path

from mmsrdet import cli
from mmsrdet.errors import run_command
from mmsrdet.reports.tables import FORMATS


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("arms", nargs="+", metavar="ARM")
    parser.add_argument("--steps", type=cli.positive, default=15, help="in a round (default: %(default)s)")
    parser.add_argument("--rounds", type=cli.positive, default=5, help="default: %(default)s")
    cli.add_config_options(parser)
    parser.add_argument("--format", choices=list(FORMATS), default="markdown")
    args = parser.parse_args()

    from mmsrdet.benchmarks.train_speed import Arm, train_speed_rows

    arms = []
    for config, *own in map(shlex.split, args.arms):
        options = cli.config_options([*args.cfg_options, *own])
        arms.append(Arm(" ".join([Path(config).stem, *own]), config, options.pop("stage", None), options))
    print(FORMATS[args.format](train_speed_rows(arms, steps=args.steps, rounds=args.rounds)), end="")


if __name__ == "__main__":
    run_command(main)
