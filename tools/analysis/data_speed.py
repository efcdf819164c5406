"""Time the COCO scorer beside pycocotools, or the readers, on generated labels."""

from mmsrdet import cli
from mmsrdet.errors import run_command
from mmsrdet.reports.tables import FORMATS


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("what", choices=["scoring", "reading"])
    parser.add_argument("images", type=cli.positive, nargs="+", help="the sizes of data set to try")
    parser.add_argument("--format", choices=list(FORMATS), default="markdown")
    args = parser.parse_args()

    from mmsrdet.benchmarks.data_speed import reading_rows, scoring_rows

    if args.what == "scoring":
        for images in args.images:
            print(FORMATS[args.format](scoring_rows(images)))
    else:
        print(FORMATS[args.format](reading_rows(args.images)))


if __name__ == "__main__":
    run_command(main)
