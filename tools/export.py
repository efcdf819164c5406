"""Export a finished run."""

from mmsrdet import cli
from mmsrdet.errors import run_command


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--format", required=True, choices=["mmdet"], help="mmdet: a folder that needs no mmsrdet")
    parser.add_argument("--out", required=True, metavar="PATH")
    args = parser.parse_args()

    from mmsrdet.run_folder import RunFolder

    run = RunFolder.open(args.run)

    from mmsrdet.inference.export_mmdet import export_mmdet

    print(f"Wrote {export_mmdet(run, args.out)}")


if __name__ == "__main__":
    run_command(main)
