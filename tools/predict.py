"""Detect objects in images and videos, and write DIR/results.json, pictures and, for georeferenced files, GeoJSON."""

from mmsrdet import cli
from mmsrdet.datasets.decoding import add_decoding, decoding_options
from mmsrdet.errors import raise_all, run_command


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("model", metavar="RUN|MODEL.onnx", help=f"an exported file, or {cli.RUN_HELP}")
    parser.add_argument("images", nargs="+", metavar="IMAGES|VIDEOS", help="files, and folders to search at any depth")
    parser.add_argument("--out", required=True, metavar="DIR")
    parser.add_argument("--tile", type=cli.positive, metavar="PIXELS", help="detect in tiles of at most this side")
    parser.add_argument("--sparse", action="store_true", help="skip tiles in which nothing is found at half the size")
    add_decoding(parser)
    parser.add_argument(
        "--score-thr",
        type=cli.fraction,
        metavar="X",
        help="the least score in all that is written (default: each class's best-F1 threshold in pictures and "
        "--format, and none in the results)",
    )
    parser.add_argument("--format", choices=["yolo", "coco", "csv"], help="also write a data set to label, or a table")
    parser.add_argument("--no-pictures", action="store_true", help="draw neither images nor videos")
    parser.add_argument("--device", help="such as cpu or cuda:0 (default: a GPU if there is one)")
    parser.add_argument(
        "--runtime", choices=["auto", "torch"], default="auto", help="auto takes ONNX Runtime on the CPU if it can"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results in DIR")
    args = parser.parse_args()

    from mmsrdet.inference.predict_files import predict_files
    from mmsrdet.inference.ranks import joined_ranks

    options = dict(score_thr=args.score_thr, tile=args.tile, sparse=args.sparse, **decoding_options(args))
    options |= dict(device=args.device, runtime=args.runtime)
    options |= dict(pictures=not args.no_pictures, label_format=args.format, overwrite=args.overwrite)
    with joined_ranks() as ranks:
        done, problems = predict_files(args.model, args.images, args.out, ranks=ranks, **options)
    if not ranks.leads:
        return
    print(f"Wrote the results to {args.out}, with {done} file{'s' * (done != 1)} done in full")
    raise_all("Not everything was done", problems)


if __name__ == "__main__":
    run_command(main)
