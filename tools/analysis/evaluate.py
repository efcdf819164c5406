"""Score detections against labels."""

import argparse
import sys

from mmsrdet import cli
from mmsrdet.errors import run_command
from mmsrdet.outputs import check_output, scores_of

PROTOCOLS = ["coco", "voc", "tt100k", "kitti", "visdrone", "dota", "aitod"]


def size_bin(text: str) -> tuple[str, tuple[float, float]]:
    name, _, edges = text.partition("=")
    low, high = map(float, edges.split(":"))
    if not (name.isalnum() and name not in ("all", "50", "75") and 0 <= low < high):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=LOW:HIGH")
    return name, (low, min(high, 1e5))


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("--protocol", required=True, choices=PROTOCOLS)
    parser.add_argument("truth", metavar="TRUTH", help="a data set in any format")
    parser.add_argument("results", metavar="RESULTS", help="COCO results, TT100K's JSON or a folder of KITTI files")
    parser.add_argument("--split", help="default: the validation images; `all` for data with no splits")
    parser.add_argument("--score-thr", type=float, help="drop lower scores (default: 0.5 for tt100k, else none)")
    parser.add_argument("--max-detections", type=cli.positive, help="coco: the cap (default: none; COCO's own is 100)")
    parser.add_argument(
        "--bins", type=size_bin, nargs="+", metavar="NAME=LOW:HIGH", help="coco, voc, visdrone, dota: sizes in px"
    )
    parser.add_argument("--json", metavar="FILE", help="also write the figures here")
    parser.add_argument("--exif", choices=["apply", "ignore"], help="whether the labels follow EXIF orientations")
    args = parser.parse_args()
    out = args.json and check_output(args.json, replaces=scores_of(args.protocol), inputs=[args.truth, args.results])

    from mmsrdet.evaluation.from_files import evaluate_files
    from mmsrdet.evaluation.protocols import format_metrics
    from mmsrdet.files import write_json

    given = dict(max_detections=args.max_detections, bins=dict(args.bins or ()))
    options = {key: value for key, value in given.items() if value}
    metrics = evaluate_files(
        args.protocol,
        args.truth,
        args.results,
        split=args.split,
        score_thr=args.score_thr,
        exif=args.exif and args.exif == "apply",
        say=lambda line: print(line, file=sys.stderr),
        **options,
    )
    print(format_metrics(metrics))
    if out:
        write_json(out, metrics, indent=1)


if __name__ == "__main__":
    run_command(main)
