"""Time finished runs in turn. Speed is against the first row.

Runtimes: stock is mmdet's inference_detector, torch is our predictor in PyTorch, auto is what predict does with a run,
onnx and int8 are fresh exports, openvino is the onnx file in that package, and sahi is that package on the stock model.
"""

from mmsrdet import cli
from mmsrdet.errors import run_command
from mmsrdet.reports.tables import FORMATS


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("runs", nargs="*", metavar="RUN")
    parser.add_argument(
        "--peer",
        nargs="+",
        action="append",
        default=[],
        metavar=("NAME", "FILE"),
        help="another detector: its name, MODEL.onnx, and perhaps RESULTS.json for --score and size=PIXELS",
    )
    parser.add_argument(
        "--runtimes",
        nargs="+",
        choices=["stock", "torch", "auto", "onnx", "int8", "openvino", "openvino-bf16", "sahi"],
        help="default: stock and auto, or onnx beside a peer",
    )
    parser.add_argument(
        "--images", nargs="+", default=[], metavar="DIR", help="default: the first run's validation images"
    )
    parser.add_argument("--size", nargs=2, type=cli.positive, metavar=("W", "H"), help="use collages of this size")
    parser.add_argument("--tile", type=cli.positive, metavar="PIXELS")
    parser.add_argument("--count", type=cli.positive, default=12, help="images (default: %(default)s)")
    parser.add_argument(
        "--rounds", type=cli.positive, default=30, help="at most; slow models get fewer (default: %(default)s)"
    )
    parser.add_argument("--score", action="store_true", help="add AP and AP_s on the validation images or collages")
    parser.add_argument(
        "--command", type=cli.positive, metavar="N", help="also time predict, or mmdet's DetInferencer, on N images"
    )
    parser.add_argument("--format", choices=list(FORMATS), default="markdown")
    args = parser.parse_args()
    runtimes = args.runtimes or (["onnx"] if args.peer else ["stock", "auto"])
    if not args.runs and not (args.peer and args.images and not args.score):
        parser.error("give a RUN; peers alone need --images, and cannot be scored")
    if args.command and args.peer:
        parser.error("--command has no form for a peer")
    if "sahi" in runtimes and not args.tile:
        parser.error("the sahi runtime needs --tile")
    if args.command and args.tile and {"stock", "sahi"} & set(runtimes):
        parser.error("--command has no stock or sahi form with --tile")

    from mmsrdet.benchmarks.peers import Peer
    from mmsrdet.benchmarks.runtimes import Arm, PeerArm, RunArm
    from mmsrdet.benchmarks.speed import speed_rows
    from mmsrdet.reports.run_sets import names_of
    from mmsrdet.runs.folder import RunFolder

    runs = [RunFolder.open(path) for path in args.runs]
    first = runs[0] if runs else None
    arms: list[Arm] = []
    for name, run in names_of(runs).items():
        arms += [RunArm(name, run, runtime, args.tile) for runtime in runtimes]
    for peer in map(Peer.parse, args.peer):
        arms.append(PeerArm(peer.name, peer, first, args.tile))
    rows = speed_rows(
        arms,
        args.images or runs[0],
        size=args.size,
        count=args.count,
        rounds=args.rounds,
        scored=args.score,
        command_images=args.command,
    )
    print(FORMATS[args.format](rows), end="")


if __name__ == "__main__":
    run_command(main)
