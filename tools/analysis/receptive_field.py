"""Receptive fields of backbones, and how far a target's differs from its input's (Noh et al., Equations 7 and 8)."""

from pathlib import Path

from mmsrdet import cli
from mmsrdet.errors import run_command
from mmsrdet.reports.tables import FORMATS


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("models", nargs="*", type=Path, metavar="CONFIG|RUN")
    parser.add_argument(
        "--field",
        nargs=2,
        type=cli.positive,
        action="append",
        default=[],
        metavar=("R", "D"),
        help="add this field and stride",
    )
    parser.add_argument("--plot", type=cli.picture, metavar="FILE.png", help="draw Figure 8")
    parser.add_argument("--format", choices=list(FORMATS), default="markdown")
    args = parser.parse_args()
    if not args.models and not args.field:
        parser.error("give a config, a run or --field R D")

    from mmsrdet.reports.figures import check_figure, save
    from mmsrdet.reports.receptive_field import Field, field_figure, field_rows

    if args.plot:
        check_figure(args.plot, "receptive fields")
    fields = {f"given, {size} at {stride}": Field(size, stride) for size, stride in args.field}
    names_clash = len({path.stem for path in args.models}) < len(args.models)
    for path in args.models:
        from mmsrdet.reports.trace_fields import fields_of  # which loads torch
        from mmsrdet.runs.config_files import read_config
        from mmsrdet.runs.folder import RunFolder

        cfg = RunFolder.open(path).config() if path.is_dir() else read_config(path)
        fields |= fields_of(str(path) if names_clash else path.name.removesuffix(".py"), cfg)
    print(FORMATS[args.format](field_rows(fields)), end="")
    if args.plot:
        save(field_figure(fields), args.plot, "receptive fields")


if __name__ == "__main__":
    run_command(main)
