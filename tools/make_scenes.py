"""Write generated road scenes as a COCO data set."""

from pathlib import Path

from mmsrdet import cli
from mmsrdet.errors import InputError, run_command


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("out", type=Path, help="a new folder")
    parser.add_argument("--train", type=int, default=800, help="images (default: %(default)s)")
    parser.add_argument("--val", type=int, default=1000, help="images (default: %(default)s)")
    parser.add_argument("--size", type=int, nargs=2, default=(256, 160), metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if min(args.size) < 64:
        raise InputError("--size: each side must be at least 64")

    from mmsrdet.datasets.scenes import write_scenes

    write_scenes(args.out, train=args.train, val=args.val, size=tuple(args.size), seed=args.seed)


if __name__ == "__main__":
    run_command(main)
