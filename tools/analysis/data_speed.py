"""Time the COCO scorer beside pycocotools, or the readers, on generated labels."""

from mmsrdet import cli
from mmsrdet.errors import run_command


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("what", choices=["scoring", "reading"])
    parser.add_argument("images", type=cli.positive, nargs="+", help="the sizes of data set to try")
    args = parser.parse_args()

    from mmsrdet.benchmarks.data_speed import reading_rows, scoring_rows
    from mmsrdet.reports.tables import FORMATS

    for rows in map(scoring_rows, args.images) if args.what == "scoring" else [reading_rows(args.images)]:
        print(FORMATS["markdown"](rows))


if __name__ == "__main__":
    run_command(main)
