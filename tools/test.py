"""Score a checkpoint on a config's test split."""

from pathlib import Path

from mmsrdet import cli
from mmsrdet.errors import run_command


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("config")
    parser.add_argument("checkpoint", help=f"any checkpoint file, or {cli.RUN_HELP}")
    parser.add_argument("--work-dir", help="where metrics.json and results.json go (default: under work_dirs/tests)")
    cli.add_config_options(parser)
    cli.add_launcher(parser)
    args = parser.parse_args()
    launcher = cli.launcher_of(args)

    from mmsrdet.engine.config import load_config

    cfg = load_config(args.config, cli.config_options(args.cfg_options))

    from mmengine.dist import is_main_process

    from mmsrdet.engine.testing import score_checkpoint
    from mmsrdet.evaluation.protocols import format_metrics

    work_dir = args.work_dir or Path("work_dirs", "tests", Path(args.config).stem)
    metrics = score_checkpoint(cfg, args.checkpoint, work_dir, launcher=launcher)
    if is_main_process():
        print(format_metrics(metrics))


if __name__ == "__main__":
    run_command(main)
