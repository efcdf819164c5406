"""Export a run, or one of its checkpoints."""

from mmsrdet import cli
from mmsrdet.errors import run_command


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("run", metavar="RUN", help=cli.RUN_HELP)
    parser.add_argument(
        "--format",
        required=True,
        choices=["onnx", "mmdet"],
        help="one file for ONNX Runtime, or a folder for MMDetection",
    )
    parser.add_argument("--out", required=True, metavar="PATH")
    parser.add_argument(
        "--int8", action="store_true", help="quantise the layers that can bear it, for at most 0.5 of AP"
    )
    parser.add_argument(
        "--images", nargs="+", default=[], metavar="DIR", help="to check and calibrate on, if the run's data is gone"
    )
    args = parser.parse_args()
    if args.format != "onnx" and (args.int8 or args.images):
        parser.error("--int8 and --images go with --format onnx")

    from mmsrdet.runs.folder import RunFolder

    run = RunFolder.open(args.run)
    if args.format == "onnx":
        from mmsrdet.export.onnx_file import export_onnx

        print(*export_onnx(run, args.out, int8=args.int8, images=args.images), sep="\n")
    else:
        from mmsrdet.export.mmdet_files import export_mmdet

        export_mmdet(run, args.out)
    print(f"Wrote {args.out}")


if __name__ == "__main__":
    run_command(main)
