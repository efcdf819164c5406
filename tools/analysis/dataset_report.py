"""Count a data set's objects, list its problems, and write a page that shows both."""

from pathlib import Path

from mmsrdet import cli
from mmsrdet.datasets.decoding import add_decoding, decoding_options
from mmsrdet.errors import run_command


def main() -> None:
    parser = cli.parser_for(__doc__)
    cli.add_data(parser)
    parser.add_argument("--split", help="default: the training split, with validation and test checked too")
    parser.add_argument("--json", metavar="FILE", help="also write the figures and all problems here")
    parser.add_argument("--html", metavar="FILE.html", help="the page (default: beside --json, or under work_dirs/)")
    parser.add_argument("--picture", type=cli.picture, metavar="FILE.png", help="the sizes (default: likewise)")
    add_decoding(parser)
    args = parser.parse_args()

    from mmsrdet.workflows.report_data import Outputs, report_data

    named = Path(args.json or Path("work_dirs", Path(args.data).resolve().name))
    outputs = Outputs(
        page=Path(args.html or named.with_name(f"{named.stem}.html")),
        picture=Path(args.picture or named.with_name(f"{named.stem}_sizes.png")),
        json=args.json and Path(args.json),
    )
    report_data(args.data, outputs, images=args.images, split=args.split, **decoding_options(args))


if __name__ == "__main__":
    run_command(main)
