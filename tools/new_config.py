"""Check a data set and write a config that is sized for it."""

import argparse
import shlex

from mmsrdet import cli
from mmsrdet.datasets.decoding import add_decoding, decoding_options
from mmsrdet.errors import run_command


def minutes(text: str) -> float:
    if not 0 < float(text) < 1e6:
        raise argparse.ArgumentTypeError("must be above 0 and under a million")
    return float(text)


def main() -> None:
    parser = cli.parser_for(__doc__)
    cli.add_data(parser)
    parser.add_argument("--recipe", required=True, choices=["base", "fpn", "sr", "sr-fast", "light", "imitation"])
    parser.add_argument("--out", required=True, metavar="FILE.py")
    parser.add_argument(
        "--size", choices=["n", "s", "m"], help="of sr-fast, from fastest to most accurate (default: s)"
    )
    parser.add_argument("--backbone", metavar="NAME", help="for sr-fast: one of timm's convolutional networks")
    parser.add_argument("--minutes", type=minutes, metavar="M", help="train for about this long on this machine")
    parser.add_argument("--val", metavar="DATA", help="default: DATA's own validation split, or a fifth of its images")
    parser.add_argument("--teacher", metavar="RUN", help="the finished run that teaches, for --recipe imitation")
    parser.add_argument("--seed", type=int, default=0, help="for the validation split, if one is made")
    add_decoding(parser)
    args = parser.parse_args()

    from mmsrdet.datasets.splits import choose_splits
    from mmsrdet.workflows.new_config import check_request, new_config
    from mmsrdet.workflows.recipe_types import Request

    request = Request(args.recipe, args.size, args.backbone)
    out = check_request(request, args.out, args.teacher)
    splits = choose_splits(args.data, args.val, args.images, seed=args.seed, **decoding_options(args))
    print("\n".join(new_config(splits, request, out, teacher=args.teacher, minutes=args.minutes)))
    print(f"\nWrote {args.out}. To train it:\n  mim train mmsrdet {shlex.quote(args.out)}")


if __name__ == "__main__":
    run_command(main)
