"""Check a data set and write a config that is sized for it."""

import shlex

from mmsrdet import cli
from mmsrdet.datasets.decoding import add_decoding, decoding_options
from mmsrdet.errors import run_command


def main() -> None:
    parser = cli.parser_for(__doc__)
    cli.add_data(parser)
    parser.add_argument(
        "--recipe", choices=["base", "fpn", "sr", "sr-fast", "light", "imitation"], help="needed unless --from is given"
    )
    parser.add_argument("--out", required=True, metavar="FILE.py")
    parser.add_argument(
        "--size", choices=["n", "s", "m"], help="of sr-fast, from fastest to most accurate (default: s)"
    )
    parser.add_argument("--backbone", metavar="NAME", help="for sr-fast: one of timm's convolutional networks")
    parser.add_argument("--minutes", type=float, metavar="M", help="train for about this long on this machine")
    parser.add_argument("--val", metavar="DATA", help="default: DATA's own validation split, or a fifth of its images")
    parser.add_argument("--from", dest="from_run", metavar="RUN", help=f"fine-tune the model of {cli.RUN_HELP}")
    parser.add_argument(
        "--teacher", metavar="RUN", help="the run or checkpoint that teaches, for --recipe sr-fast or imitation"
    )
    parser.add_argument(
        "--unlabelled", metavar="DIR", help="images with no labels, in which --teacher finds the objects to train on"
    )
    parser.add_argument("--seed", type=int, default=0, help="for the validation split, if one is made")
    add_decoding(parser)
    args = parser.parse_args()

    from mmsrdet.workflows.new_config import config_for_data
    from mmsrdet.workflows.recipe_types import Request

    request = Request(args.recipe, args.size, args.backbone)
    request = request.with_paths(teacher=args.teacher, unlabelled=args.unlabelled, from_run=args.from_run)
    reading = dict(val=args.val, images=args.images, seed=args.seed, **decoding_options(args))
    print(*config_for_data(args.data, request, args.out, minutes=args.minutes, **reading), sep="\n")
    print(f"\nWrote {args.out}. To train it:\n  mim train mmsrdet {shlex.quote(args.out)}")


if __name__ == "__main__":
    run_command(main)
