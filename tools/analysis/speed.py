"""Time finished runs in turn. Speed is against the first row.

Runtimes: stock is mmdet's inference_detector, torch is our predictor, onnx and int8 are fresh exports, and sahi is that
package on the stock model.
"""

from mmsrdet import cli
from mmsrdet.errors import run_command
from mmsrdet.reports.tables import FORMATS


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("runs", nargs="+", metavar="RUN")
    parser.add_argument(
        "--runtimes", nargs="+", choices=["stock", "torch", "onnx", "int8", "sahi"], default=["stock", "torch"]
    )
    parser.add_argument(
        "--images", nargs="+", default=[], metavar="DIR", help="default: the first run's validation images"
    )
    parser.add_argument("--size", nargs=2, type=cli.positive, metavar=("W", "H"), help="time collages of this size")
    parser.add_argument("--tile", type=cli.positive, metavar="PIXELS")
    parser.add_argument("--count", type=cli.positive, default=12, help="images (default: %(default)s)")
    parser.add_argument("--rounds", type=cli.positive, default=5, help="default: %(default)s")
    parser.add_argument("--score", action="store_true", help="add AP and AP_s on each run's validation images")
    parser.add_argument(
        "--command", type=cli.positive, metavar="N", help="also time predict, or mmdet's DetInferencer, on N images"
    )
    parser.add_argument("--format", choices=list(FORMATS), default="markdown")
    args = parser.parse_args()
    if "sahi" in args.runtimes and not args.tile:
        parser.error("the sahi runtime needs --tile")
    if args.command and args.tile and {"stock", "sahi"} & set(args.runtimes):
        parser.error("--command has no stock or sahi form with --tile")

    from mmsrdet.benchmarks.speed import Arm, measure, speed_rows
    from mmsrdet.reports.comparison import names_of
    from mmsrdet.runs.folder import RunFolder

    runs = names_of([RunFolder.open(path) for path in args.runs])
    arms = [Arm(name, run, runtime, args.tile) for name, run in runs.items() for runtime in args.runtimes]
    options = dict(images=args.images, size=args.size, count=args.count, rounds=args.rounds)
    measured = measure(arms, scored=args.score, command_images=args.command or 0, **options)
    print(FORMATS[args.format](speed_rows(arms, *measured)), end="")


if __name__ == "__main__":
    run_command(main)
