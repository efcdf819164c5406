"""Cut a data set of one labelled image, such as an orthomosaic, into a training and a validation image."""

import shlex

from mmsrdet import cli
from mmsrdet.errors import run_command


def main() -> None:
    parser = cli.parser_for(__doc__)
    cli.add_data(parser)
    parser.add_argument("--out", required=True, metavar="DIR", help="a new folder, for the two parts and their labels")
    args = parser.parse_args()

    from mmsrdet.workflows.split_image import split_image

    print("\n".join(split_image(args.data, args.out, images=args.images)))
    print(f"\nNext:\n  mim run mmsrdet new_config {shlex.quote(args.out)} --recipe sr-fast --out my.py")


if __name__ == "__main__":
    run_command(main)
