"""Train configs over seeds and print their table. Equal first stages are trained once, and finished runs are kept."""

from pathlib import Path

from mmsrdet import cli
from mmsrdet.errors import run_command
from mmsrdet.reports.tables import FORMATS


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("configs", nargs="+", metavar="CONFIGS", help="files, and folders of them")
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/ablation"), help="default: %(default)s")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--baseline", metavar="NAME", help="the config that changes are from (default: the first)")
    parser.add_argument("--columns", nargs="+", default=[], metavar="NAME", help="such as AP AP_s AR_s")
    parser.add_argument("--format", choices=list(FORMATS), default="markdown")
    cli.add_config_options(parser)
    args = parser.parse_args()

    from mmsrdet.reports.comparison import benchmark_rows
    from mmsrdet.reports.results import results_of
    from mmsrdet.workflows.ablation import config_files, train_ablation

    files, seeds = config_files(args.configs), list(dict.fromkeys(args.seeds))
    name = Path(args.baseline).name.removesuffix(".py") if args.baseline else next(iter(files))
    if name not in files:
        parser.error(f"--baseline {args.baseline} is not among the configs: {', '.join(files)}")
    runs = train_ablation(files, args.work_dir, seeds, cli.config_options(args.cfg_options))
    results = results_of(runs)
    has_intervals = all(result.draws for result in results)
    rows = benchmark_rows(results, baseline=name if has_intervals else None, columns=args.columns)
    print(FORMATS[args.format](rows), end="")


if __name__ == "__main__":
    run_command(main)
