"""Check a data set and write a config that is sized for it."""

import shlex

from mmsrdet import cli
from mmsrdet.errors import run_command


def main() -> None:
    parser = cli.parser_for(__doc__)
    cli.add_data(parser)
    parser.add_argument("--recipe", required=True, choices=["base", "fpn", "sr", "sr-fast", "light", "imitation"])
    parser.add_argument("--out", required=True, metavar="FILE.py")
    parser.add_argument("--val", metavar="DATA", help="default: DATA's own validation split, or a fifth of its images")
    parser.add_argument("--teacher", metavar="RUN", help="the finished run that teaches, for --recipe imitation")
    parser.add_argument("--seed", type=int, default=0, help="for the validation split, if one is made")
    args = parser.parse_args()

    from mmsrdet.datasets.splits import choose_sources
    from mmsrdet.workflows.new_config import check_request, new_config

    check_request(args.recipe, args.out, args.teacher)
    train, val = choose_sources(args.data, args.val, args.images, seed=args.seed)
    new_config(train, val, args.recipe, args.out, teacher=args.teacher)
    print(f"Wrote {args.out}. To train it:\n  mim train mmsrdet {shlex.quote(args.out)}")


if __name__ == "__main__":
    run_command(main)
