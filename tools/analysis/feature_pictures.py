"""Draw a run's RoI features beside their targets, and its imitation mask for several ψ."""

from pathlib import Path

from mmsrdet import cli
from mmsrdet.errors import run_command


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR")
    parser.add_argument("--count", type=cli.positive, default=4, help="objects (default: %(default)s)")
    parser.add_argument(
        "--psi", nargs="+", type=cli.fraction, default=[0.1, 0.3, 0.5, 0.9], help="default: %(default)s"
    )
    args = parser.parse_args()

    from mmsrdet.reports.figures import check_figure, save
    from mmsrdet.runs.folder import RunFolder

    run = RunFolder.open(args.run)
    mask = check_figure(args.out / "imitation_mask.png", "features")
    features = check_figure(args.out / "roi_features.png", "features")

    from mmsrdet.reports.feature_pictures import feature_figure, mask_figure

    print(save(mask_figure(run, args.psi), mask, "features"))
    if "roi_head" in run.config().model:
        print(save(feature_figure(run, args.count), features, "features"))


if __name__ == "__main__":
    run_command(main)
