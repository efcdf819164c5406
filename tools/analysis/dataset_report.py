"""Count a data set's objects, draw their sizes and list its problems."""

from dataclasses import replace
from pathlib import Path

from mmsrdet import cli
from mmsrdet.errors import raise_all, run_command


def main() -> None:
    parser = cli.parser_for(__doc__)
    cli.add_data(parser)
    parser.add_argument("--split", help="default: the training split, with the validation split checked too")
    parser.add_argument("--json", metavar="FILE", help="also write the report here")
    parser.add_argument("--picture", metavar="FILE.png", help="default: beside --json, or under work_dirs/")
    args = parser.parse_args()
    cli.refuse_to_overwrite(args.json, args.data)

    from mmsrdet.datasets.splits import source_for
    from mmsrdet.files import write_json
    from mmsrdet.reports.dataset_report import describe, draw_sizes, summarise

    train, val = (source_for(args.data, role, args.images) for role in ("train", "val"))
    labels = replace(train, split=args.split or train.split).read()
    summary = summarise(labels, val.read() if val != train and not args.split else None)
    print(describe(summary))
    if args.json:
        write_json(args.json, summary, indent=1)
    if labels.has_objects:
        named = Path(args.json or Path("work_dirs", Path(args.data).resolve().name))
        picture = args.picture or named.with_name(f"{named.stem}_sizes.png")
        draw_sizes(labels, picture)
        print(f"\nObject sizes: {picture}")
    raise_all("The data cannot be used", summary["errors"])


if __name__ == "__main__":
    run_command(main)
